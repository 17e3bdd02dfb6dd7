/* The JSON numerals between two bounds, as an automaton that compares digit by digit. */
#ifndef SB_GRAMMAR_SCHEMA_NUMERALS_H
#define SB_GRAMMAR_SCHEMA_NUMERALS_H

#include "grammar/dfa.h"

enum { SB_DECIMAL_PLACES = 360 }; /* any double fits on either side of the point */

typedef struct {
    bool present, negative, exclusive;
    /* Digits before the point (at least one), and after it (up to the last that is not 0). */
    uint16_t lengths[2];
    uint8_t digits[2][SB_DECIMAL_PLACES];
    /* The power of ten of the first digit that is not 0, and how many digits run to the last. */
    int16_t power;
    uint16_t significant;
} sb_decimal_bound;

typedef struct {
    sb_decimal_bound bounds[2]; /* lower, upper */
    bool integers;
    /* The value times 10^places is a multiple of `multiple`. With no places and a multiple of 1,
     * any fraction will do. */
    uint32_t multiple, places;
} sb_numeral_rules;

/* Reads what printf or sb_decimal_append() wrote into a zeroed bound. */
void sb_decimal_bound_parse(const char *text, sb_decimal_bound *bound);

sb_dfa sb_numerals_compile(sb_effort *effort, const sb_numeral_rules *rules);

#endif
