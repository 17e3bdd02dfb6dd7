/* Numbers in a text, as people and LaTeX write them. */
#ifndef SB_MEASURE_AGREE_NUMBERS_H
#define SB_MEASURE_AGREE_NUMBERS_H

#include "files/pattern.h"
#include "json/json.h"

extern const char number_pattern[];

/* A string that is the same for all spellings of a value, as "-1234.5" or "1/3". Digits stay text,
 * so that numbers too long for a double still compare exactly. NULL without memory. */
json_t *numbers_spell(const char *text, pattern_match number);

#endif
