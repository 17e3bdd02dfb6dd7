/* Turns a value in JSON's, Python's or Gemma's notation into JSON, a byte at a time. Strings are
 * passed on as they come, and all else when it is whole. */
#ifndef SB_CHAT_ARGUMENTS_LITERAL_H
#define SB_CHAT_ARGUMENTS_LITERAL_H

#include "base/buffer.h"

typedef enum {
    SB_READING_GOES_ON,
    SB_READING_DONE,      /* with this byte */
    SB_READING_MALFORMED, /* this byte was not taken */
} sb_reading;

/* Start from {0}, and set the first two. */
typedef struct {
    const char *quote; /* NULL, or a marker between which a string stands as it is */
    bool is_call;      /* it is (key=value, ...), which gives an object */

    int state;
    sb_buffer brackets; /* that are open */
    sb_buffer held;     /* what was taken but is not yet passed on */
    char delimiter;     /* of the string */
    bool in_key, has_items;
} sb_literal;

/* A number or a word is done only with the space after it. */
sb_reading sb_literal_feed(sb_literal *literal, char c, sb_buffer *out);
bool sb_literal_in_string(const sb_literal *literal);
void sb_literal_free(sb_literal *literal);

static inline bool sb_literal_failed(const sb_literal *literal) {
    return literal->brackets.failed || literal->held.failed;
}

/* Appends bytes as they stand inside a JSON string. They may begin or end inside a character. */
void sb_append_escaped(sb_buffer *out, const char *bytes, size_t length);

#endif
