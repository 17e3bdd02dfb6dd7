/* What Python knows of characters, from tables of one fixed Unicode version. */
#ifndef SB_TEXT_JINJA_CHARACTERS_H
#define SB_TEXT_JINJA_CHARACTERS_H

#include "text/jinja/value.h"

enum {
    CHARACTER_PRINTABLE = 1 << 0,
    CHARACTER_SPACE = 1 << 1,
    CHARACTER_LOWER = 1 << 2,
    CHARACTER_UPPER = 1 << 3,
    CHARACTER_CASED = 1 << 4,
    CHARACTER_CASE_IGNORABLE = 1 << 5,
    CHARACTER_ALPHA = 1 << 6,
    CHARACTER_DIGIT = 1 << 7,
};

typedef enum { CASE_LOWER, CASE_UPPER, CASE_TITLE } letter_case;

/* Every `stride`th character from `first` to `last` moves by `shift`. */
typedef struct {
    int32_t first, last, stride, shift;
} case_run;

typedef struct {
    int32_t code_point;
    const char *text;
} case_exception;

typedef struct {
    const case_run *runs;
    size_t run_count;
    const case_exception *exceptions;
    size_t exception_count;
} case_map;

/* The first code point of each run of equal flags, times 256, plus the flags. */
extern const uint32_t sb_jinja_character_runs[];
extern const size_t sb_jinja_character_run_count;
extern const case_map sb_jinja_case_maps[3];

bool sb_jinja_character_is(int32_t code_point, unsigned flags);

/* Writes the character at *at in another case, and moves on. */
void sb_jinja_write_in_case(renderer *r, value text, size_t *at, letter_case wanted);

value sb_jinja_change_case(renderer *r, value text, letter_case first, letter_case rest);

enum { STRIP_LEFT = 1, STRIP_RIGHT = 2, STRIP_BOTH = 3 };

/* Removes the characters in the string `set`, or white space if that is not given. */
value sb_jinja_strip(renderer *r, value text, value set, unsigned sides);

static inline value strip_space(renderer *r, value text, unsigned sides) {
    return sb_jinja_strip(r, text, (value){0}, sides);
}

static inline bool is_ascii_digit(char c) {
    return c >= '0' && c <= '9';
}

/* The offset of `part` from `start` on, or SIZE_MAX. */
size_t sb_jinja_search(renderer *r, value text, size_t start, value part);

#endif
