/* What the two halves of the GGUF reader share. */
#ifndef SB_TEXT_FILES_GGUF_READER_H
#define SB_TEXT_FILES_GGUF_READER_H

#include "format/gguf.h"
#include "text/files/files.h"

#define SB_TOKENIZER_KEY(name) "tokenizer.ggml." name

enum {
    SB_GGUF_NORMAL = 1,
    SB_GGUF_UNKNOWN,
    SB_GGUF_CONTROL,
    SB_GGUF_USER_DEFINED,
    SB_GGUF_UNUSED,
    SB_GGUF_BYTE
};

typedef struct {
    sb_text *text;
    const sb_gguf *gguf;
    const sb_gguf_value *tokens, *types;
    sb_error *error;

    /* What the kind of vocabulary implies where the file says nothing. */
    sb_token unknown, bos, eos, separator;
    bool adds_bos, adds_separator;
    bool has_one_separator; /* between the texts of a pair, whatever the file says */
    bool needs_bos;         /* whatever the file says */
} sb_gguf_reader;

static inline int64_t sb_gguf_token_type(const sb_gguf_reader *in, size_t id) {
    return in->types ? sb_gguf_integer_at(in->types, id) : SB_GGUF_NORMAL;
}

/* Reads the pieces, the added tokens and the model, and sets the steps. */
sb_status sb_gguf_read_vocabulary(sb_gguf_reader *in);

#endif
