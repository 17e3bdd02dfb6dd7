#ifndef SB_BASE_STRINGS_H
#define SB_BASE_STRINGS_H

#include "base/buffer.h"

#include <string.h>

/* NULL is the empty string. */
static inline sb_string sb_string_of(const char *text) {
    return (sb_string){text ? text : "", text ? strlen(text) : 0};
}

static inline sb_string sb_string_of_buffer(const sb_buffer *buffer) {
    return (sb_string){sb_buffer_text(buffer), buffer->length};
}

static inline bool sb_string_starts_with(sb_string text, sb_string start) {
    return text.length >= start.length && memcmp(text.bytes, start.bytes, start.length) == 0;
}

static inline bool sb_strings_equal(sb_string a, sb_string b) {
    return a.length == b.length && sb_string_starts_with(a, b);
}

/* A table of these ends with {0}. */
typedef struct {
    const char *name;
    int value;
} sb_named_value;

/* `words` ends with NULL. */
static inline bool sb_is_among(const char *word, const char *const *words) {
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

#endif
