/* The stages of a tokenizer, in the order in which a text meets them. A reader in text/files/
 * starts it, fills them in, and finishes. From then on any thread may use it. */
#ifndef SB_TEXT_TOKENIZER_TOKENIZER_H
#define SB_TEXT_TOKENIZER_TOKENIZER_H

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/frame.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/wordpiece.h"

/* The values enter the vocabulary's hash. */
typedef enum { SB_PIECES_BPE, SB_PIECES_WORDPIECE, SB_PIECES_UNIGRAM } sb_tokenizer_model;

typedef struct {
    sb_added_tokens added;
    sb_normalizer normalizer;
    sb_pretokenizer pretokenizer;
    sb_piece_table pieces;
    sb_tokenizer_model model; /* which of the next three turns a word into pieces */
    sb_bpe bpe;
    sb_wordpiece wordpiece;
    sb_unigram unigram;
    sb_frames frames;
    sb_token_list before, after; /* the sides of the single frame, once finished */
    sb_decoder decoder;

    /* For each id, whether it is an added token that literal text must not become. They follow from
     * the tokens and the templates, and so are not hashed. */
    bool *markers;
    bool has_normalized_markers;
} sb_tokenizer;

/* It must not move afterwards. Free it even if it is never finished. */
void sb_tokenizer_start(sb_tokenizer *tokenizer);

/* The id of an added token or a piece, or SB_NO_TOKEN. */
sb_token sb_tokenizer_find(const sb_tokenizer *tokenizer, sb_string content);

sb_status sb_tokenizer_finish(sb_tokenizer *tokenizer, sb_error *error);

typedef struct {
    sb_spans spans;   /* no marker is made of a byte of a literal one */
    const char *base; /* of their offsets */
    size_t limit;     /* more tokens than this are SB_ERR_LIMIT */
    bool lowercase;   /* before the normalizer */
} sb_encoding_rules;

/* Appends the tokens of `text`, which must be UTF-8, without those that go around it. */
sb_status sb_tokenizer_encode(const sb_tokenizer *tokenizer, sb_string text,
                              const sb_encoding_rules *rules, sb_token_list *tokens,
                              sb_error *error);

void sb_tokenizer_hash(const sb_tokenizer *tokenizer, sb_hasher *hasher);
void sb_tokenizer_free(sb_tokenizer *tokenizer);

#endif
