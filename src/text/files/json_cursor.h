/* Walks JSON text without building a tree. A large vocabulary as a tree is a million small
 * allocations, which the process would keep long after they were freed. */
#ifndef SB_TEXT_FILES_JSON_CURSOR_H
#define SB_TEXT_FILES_JSON_CURSOR_H

#include "text/tokenizer/pieces.h"

/* The first fault is kept, and makes every later call do nothing. */
typedef struct {
    const char *start; /* of the file, which has a NUL at its end */
    char *at;
    const char *expected; /* NULL until there is a fault */
} sb_json_cursor;

/* Consumes `punctuation` if it comes next. */
bool sb_json_cursor_accept(sb_json_cursor *cursor, char punctuation);

/* The same for one character that has to come next. */
void sb_json_cursor_expect(sb_json_cursor *cursor, const char *punctuation);

/* Moves to item `index` of an array or object, given as "[]" or "{}". False after the last. */
bool sb_json_cursor_next(sb_json_cursor *cursor, const char brackets[2], size_t index);

/* Unescapes a string in place, so it can be read once. */
sb_string sb_json_cursor_string(sb_json_cursor *cursor);

/* A whole number from 0 up. One that does not fit reads as INT32_MAX. */
int32_t sb_json_cursor_number(sb_json_cursor *cursor);

/* Passes over a value without checking its inside, and returns its text. */
sb_string sb_json_cursor_skip(sb_json_cursor *cursor);

sb_status sb_json_cursor_status(const sb_json_cursor *cursor, sb_error *error);

#endif
