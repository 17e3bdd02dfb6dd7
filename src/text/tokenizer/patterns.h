/* The regular expressions that cut text into words, each written out as code. A new one needs a
 * source and a matcher in patterns.c, and an entry in PATTERNS in
 * tests/python/tokenizer_support.py, which has it compared with `tokenizers`. */
#ifndef SB_TEXT_TOKENIZER_PATTERNS_H
#define SB_TEXT_TOKENIZER_PATTERNS_H

#include "text/tokenizer/pieces.h"

/* The values enter the vocabulary's hash. */
typedef enum {
    SB_PATTERN_GPT2,
    SB_PATTERN_LLAMA3,
    SB_PATTERN_QWEN2,
    SB_PATTERN_TEKKEN,
} sb_pattern;

/* Finds the pattern that has exactly this source. */
sb_status sb_pattern_find(sb_string source, sb_pattern *out, sb_error *error);

/* The end of the word that starts at `start`, which is before `end`. Every pattern matches at
 * every position, and cutting a whole text takes linear time. */
const char *sb_pattern_match(sb_pattern pattern, const char *start, const char *end);

#endif
