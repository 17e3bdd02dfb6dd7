/* Follows the brackets and strings of JSON text, a byte at a time. Start from {0}. */
#ifndef SB_JSON_NESTING_H
#define SB_JSON_NESTING_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t depth;
    bool in_string, escaped;
} sb_nesting;

static inline void sb_nesting_step(sb_nesting *nesting, char c) {
    if (nesting->escaped)
        nesting->escaped = false;
    else if (c == '"')
        nesting->in_string = !nesting->in_string;
    else if (nesting->in_string)
        nesting->escaped = c == '\\';
    else if (c == '{' || c == '[')
        nesting->depth++;
    else if ((c == '}' || c == ']') && nesting->depth)
        nesting->depth--;
}

static inline bool sb_is_json_space(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

#endif
