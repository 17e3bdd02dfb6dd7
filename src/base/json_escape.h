#ifndef SB_BASE_JSON_ESCAPE_H
#define SB_BASE_JSON_ESCAPE_H

#include <stddef.h>
#include <stdint.h>

enum { SB_JSON_LONGEST_ESCAPE = 12 };

/* Reads the character that a backslash begins, and returns how many bytes it took: 0 if the escape
 * is not JSON's, or is half of a surrogate pair. */
size_t sb_json_read_escape(const char *text, size_t length, uint32_t *code_point);

#endif
