/* Rewrites text before it is cut into words. Zeroed, it changes nothing. The enum's values
 * enter the vocabulary's hash. */
#ifndef SB_TEXT_TOKENIZER_NORMALIZER_H
#define SB_TEXT_TOKENIZER_NORMALIZER_H

#include "text/spans.h"
#include "text/tokenizer/pieces.h"

typedef struct {
    enum { SB_NORMALIZE_NFC, SB_NORMALIZE_PREPEND, SB_NORMALIZE_REPLACE } kind;
    sb_literal from, to; /* a prefix is `to` */
} sb_normalizer_step;

typedef struct {
    sb_normalizer_step steps[8];
    size_t count;
} sb_normalizer;

sb_status sb_normalizer_add(sb_normalizer *normalizer, sb_normalizer_step step, sb_error *error);

/* Points *text at the result, which may lie in one of the caller's two buffers. `spans` are offsets
 * into the text, which move with it. No step reaches across a span's edge. */
sb_status sb_normalizer_apply(const sb_normalizer *normalizer, sb_string *text, sb_spans *spans,
                              sb_buffer scratch[2], sb_error *error);

void sb_normalizer_hash(const sb_normalizer *normalizer, sb_hasher *hasher);

#endif
