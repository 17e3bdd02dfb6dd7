#ifndef SB_BASE_UTF8_H
#define SB_BASE_UTF8_H

#include "base/buffer.h"

enum { SB_UTF8_INVALID = -1, SB_UTF8_INCOMPLETE = -2, SB_REPLACEMENT_CHARACTER = 0xFFFD };

/* Reads one character from `length` > 0 bytes, and returns how many it took. For bytes that form
 * none, *code_point is SB_UTF8_INVALID, or SB_UTF8_INCOMPLETE if the input ended too soon, and the
 * result spans the longest start of a valid character: what one U+FFFD replaces. */
size_t sb_utf8_decode(const char *bytes, size_t length, int32_t *code_point);

size_t sb_utf8_encode(uint32_t code_point, char bytes[4]);
void sb_utf8_append(sb_buffer *buffer, uint32_t code_point);

/* The offset of the first byte that is not valid UTF-8, or `length`. */
size_t sb_utf8_valid_prefix(const char *bytes, size_t length);

/* Names `name` and the line of the first byte that is not UTF-8. */
sb_status sb_utf8_check(const char *text, size_t length, const char *name, sb_error *error);

#define SB_UTF8_BOM "\xEF\xBB\xBF"

/* The length of the BOM that the text begins with, or 0. */
size_t sb_utf8_bom_length(const char *text, size_t length);

/* Code points in valid UTF-8. */
size_t sb_utf8_count(const char *bytes, size_t length);

/* Appends the bytes with U+FFFD for what is invalid, and returns how many were consumed: all, but
 * for an incomplete last character when `more_follows`. */
size_t sb_utf8_append_repaired(sb_buffer *buffer, const char *bytes, size_t length,
                               bool more_follows);

#endif
