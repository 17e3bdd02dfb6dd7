#ifndef SB_BASE_STRINGS_H
#define SB_BASE_STRINGS_H

#include "samebits/base.h"

#include <string.h>

/* NULL is the empty string. */
static inline sb_string sb_string_of(const char *text) {
    return (sb_string){text ? text : "", text ? strlen(text) : 0};
}

static inline bool sb_string_starts_with(sb_string text, sb_string start) {
    return text.length >= start.length && memcmp(text.bytes, start.bytes, start.length) == 0;
}

static inline bool sb_strings_equal(sb_string a, sb_string b) {
    return a.length == b.length && sb_string_starts_with(a, b);
}

#endif
