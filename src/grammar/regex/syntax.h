/* The tree of a regular expression. */
#ifndef SB_GRAMMAR_REGEX_SYNTAX_H
#define SB_GRAMMAR_REGEX_SYNTAX_H

#include "grammar/dfa.h"

typedef enum {
    SB_REGEX_SET,
    SB_REGEX_SEQUENCE,
    SB_REGEX_CHOICE,
    SB_REGEX_REPEAT,
    SB_REGEX_BOUNDARY,
    SB_REGEX_FOLLOWED_BY,
    SB_REGEX_NOT_FOLLOWED_BY,
} sb_regex_kind;

/* What may be on one side of a position in the text. */
typedef enum {
    SB_SIDE_EDGE, /* the start or the end */
    SB_SIDE_OTHER,
    SB_SIDE_NEWLINE,
    SB_SIDE_WORD,
    SB_SIDE_BEYOND_ASCII,
    SB_SIDE_COUNT,
} sb_side;

/* A set of positions: one bit for each pair of sides. */
typedef uint32_t sb_boundary;

#define SB_SIDE(name) (1u << SB_SIDE_##name)
#define SB_ANY_SIDE ((1u << SB_SIDE_COUNT) - 1)

/* The positions that have one of the sides in `before` and one of those in `after`. */
static inline sb_boundary sb_boundary_between(unsigned before, unsigned after) {
    sb_boundary boundary = 0;
    for (sb_side side = 0; side < SB_SIDE_COUNT; side++)
        if (before >> side & 1)
            boundary |= after << side * SB_SIDE_COUNT;
    return boundary;
}

/* The sides that may follow `before`. */
static inline unsigned sb_boundary_after(sb_boundary boundary, sb_side before) {
    return boundary >> before * SB_SIDE_COUNT & SB_ANY_SIDE;
}

#define SB_REGEX_UNBOUNDED UINT32_MAX

typedef struct sb_regex {
    sb_regex_kind kind;
    sb_charset set;
    sb_boundary boundary;
    uint32_t min, max;
    struct sb_regex *last_child, *previous; /* children are compiled from last to first */
} sb_regex;

/* NULL on failure. */
sb_regex *sb_regex_parse(sb_effort *effort, sb_arena *arena, sb_string pattern);

/* *last is how far up the answer stays the same. */
sb_side sb_regex_side_of(uint32_t character, uint32_t *last);

/* Engines disagree outside ASCII, so a class is what all of them match or, for a negated set, what
 * any of them does. Under Python's flag "a" there is no doubt. */
typedef enum { SB_MATCHED_BY_ALL, SB_MATCHED_BY_ANY, SB_MATCHED_IN_ASCII } sb_reading;

/* What \d, \s, \w or a capital of those stands for. False for another letter. */
bool sb_regex_add_shorthand(sb_effort *effort, sb_range_list *list, uint32_t letter,
                            sb_reading reading);

/* What [:name:] stands for. False for an unknown name. */
bool sb_regex_add_posix_class(sb_effort *effort, sb_range_list *list, sb_string name);

/* Adds the other cases of the letters in `range`. False if it has cased letters beyond ASCII. */
bool sb_regex_add_other_case(sb_effort *effort, sb_range_list *list, sb_range range,
                             sb_reading reading);

/* What \p{name} stands for, or \P{name} if `inverted`. False for an unknown name. */
bool sb_regex_add_property(sb_effort *effort, sb_range_list *list, sb_string name, bool inverted);

#endif
