/* The regular expressions that cut text into words. They share a few alternatives, each written out
 * as code, so a new one is usually a row in patterns.c. Its entry in PATTERNS in
 * tests/python/tokenizer_support.py has it compared with `tokenizers`. */
#ifndef SB_TEXT_TOKENIZER_PATTERNS_H
#define SB_TEXT_TOKENIZER_PATTERNS_H

#include "text/tokenizer/pieces.h"

/* The values enter the vocabulary's hash. */
typedef enum {
    SB_PATTERN_GPT2,
    SB_PATTERN_LLAMA3,
    SB_PATTERN_QWEN2,
    SB_PATTERN_TEKKEN,
    SB_PATTERN_QWEN35,
    SB_PATTERN_GPT4O,
    SB_PATTERN_KIMI,
    SB_PATTERN_DEEPSEEK_NUMBERS, /* DeepSeek V3 applies these three in turn */
    SB_PATTERN_DEEPSEEK_CJK,
    SB_PATTERN_DEEPSEEK_WORDS,
} sb_pattern;

/* Finds the pattern that has this source, or a known spelling of the same. */
sb_status sb_pattern_find(sb_string source, sb_pattern *out, sb_error *error);

/* Whether it matches at every position of every text. */
bool sb_pattern_covers_text(sb_pattern pattern);

/* The end of the match that starts at `start`, which is before `end`, or else the start of the next
 * match. Cutting a whole text takes linear time. */
const char *sb_pattern_match(sb_pattern pattern, const char *start, const char *end);

#endif
