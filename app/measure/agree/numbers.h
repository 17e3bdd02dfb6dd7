/* Numbers in a text, as people and LaTeX write them. */
#ifndef SB_MEASURE_AGREE_NUMBERS_H
#define SB_MEASURE_AGREE_NUMBERS_H

#include "files/pattern.h"
#include "json/json.h"

/* What numbers_find() searches with. */
sb_status numbers_compile(pattern **out, sb_error *error);

typedef struct {
    size_t count;
    pattern_match last;
} found_numbers;

sb_status numbers_find(const pattern *compiled, const char *text, size_t length, found_numbers *out,
                       sb_error *error);

/* A string that is the same for all spellings of a value, as "-1234.5" or "1/3". Digits stay text,
 * so that numbers too long for a double still compare exactly. NULL without memory. */
json_t *numbers_spell(const char *text, pattern_match number);

#endif
