/* Rewrites text before it is cut into words. Zeroed, it changes nothing. The enum's values
 * enter the vocabulary's hash. */
#ifndef SB_TEXT_TOKENIZER_NORMALIZER_H
#define SB_TEXT_TOKENIZER_NORMALIZER_H

#include "text/spans.h"
#include "text/tokenizer/character_map.h"

typedef struct {
    enum {
        SB_NORMALIZE_NFC,
        SB_NORMALIZE_PREPEND,
        SB_NORMALIZE_REPLACE,
        SB_NORMALIZE_NFD,
        SB_NORMALIZE_LOWER_CASE,
        SB_NORMALIZE_CLEAN, /* drops controls, and makes all white space U+0020 */
        SB_NORMALIZE_SPACE_IDEOGRAPHS,
        SB_NORMALIZE_DROP_ACCENTS,
        SB_NORMALIZE_MAP,
        SB_NORMALIZE_REPLACE_SPACES, /* two or more U+0020 in a row become `to` */
        SB_NORMALIZE_STRIP_LEFT,
        SB_NORMALIZE_STRIP_RIGHT,
    } kind;
    sb_literal from, to; /* a prefix is `to` */
} sb_normalizer_step;

typedef struct {
    sb_normalizer_step steps[8];
    size_t count;
    sb_character_map map;
} sb_normalizer;

sb_status sb_normalizer_add(sb_normalizer *normalizer, sb_normalizer_step step, sb_error *error);

typedef struct {
    bool cleans, spaces_ideographs, strips_accents, lowers_case;
} sb_bert_options;

/* Adds the steps of BertNormalizer. */
sb_status sb_normalizer_add_bert(sb_normalizer *normalizer, sb_bert_options options,
                                 sb_error *error);

/* Adds the step for what the caller has put into `map.compiled`. */
sb_status sb_normalizer_add_map(sb_normalizer *normalizer, sb_error *error);

/* Points *text at the result, which may lie in one of the caller's two buffers. `spans` are offsets
 * into the text, which move with it. No step reaches across a span's edge. */
sb_status sb_normalizer_apply(const sb_normalizer *normalizer, sb_string *text, sb_spans *spans,
                              sb_buffer scratch[2], sb_error *error);

void sb_normalizer_hash(const sb_normalizer *normalizer, sb_hasher *hasher);
void sb_normalizer_free(sb_normalizer *normalizer);

#endif
