/* The steps that a GGUF file with a byte-level vocabulary implies by tokenizer.ggml.pre. */
#ifndef SB_TEXT_FILES_GGUF_FAMILIES_H
#define SB_TEXT_FILES_GGUF_FAMILIES_H

#include "text/tokenizer/patterns.h"

typedef struct {
    const char *names; /* each followed by a space */
    sb_pattern pattern;
    bool splits_digits, nfc, ignore_merges, adds_bos;
} sb_gguf_family;

/* A name whose pattern is not written here is SB_ERR_UNSUPPORTED. */
sb_status sb_gguf_family_find(sb_string name, const sb_gguf_family **out, sb_error *error);

#endif
