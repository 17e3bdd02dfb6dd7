#ifndef SB_JSON_ESCAPE_H
#define SB_JSON_ESCAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SB_JSON_LONGEST_ESCAPE = 12 };

/* Reads the character that a backslash begins, and returns how many bytes it took: 0 if the escape
 * is not JSON's, or is half of a surrogate pair. */
size_t sb_json_read_escape(const char *text, size_t length, uint32_t *code_point);

/* The same, but half of a pair is read too, as a surrogate. JavaScript and Java leave one behind
 * when they cut a string inside an emoji. */
size_t sb_json_read_any_escape(const char *text, size_t length, uint32_t *code_point);

static inline bool sb_is_surrogate(uint32_t code_point) {
    return code_point >= 0xD800 && code_point <= 0xDFFF;
}

#endif
