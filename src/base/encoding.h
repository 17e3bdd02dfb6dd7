/* Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark. */
#ifndef SB_BASE_ENCODING_H
#define SB_BASE_ENCODING_H

#include "base/buffer.h"

typedef enum {
    SB_ENCODING_UTF8,
    SB_ENCODING_UTF16_LE,
    SB_ENCODING_UTF16_BE,
    SB_ENCODING_UTF32, /* told apart, but never converted */
} sb_encoding;

enum { SB_ENCODING_SIGNATURE_SIZE = 4 }; /* the most that sb_encoding_detect() looks at */

typedef struct {
    sb_encoding encoding;
    size_t mark_length; /* of the byte-order mark, or 0 */
} sb_text_start;

/* UTF-16 without a mark is known by the zero bytes of its first two characters. */
sb_text_start sb_encoding_detect(const char *bytes, size_t length);

/* "UTF-8", "UTF-16" or "UTF-32". */
const char *sb_encoding_name(sb_encoding encoding);

/* Refuses UTF-32. `name` is what the message calls the text. */
sb_status sb_encoding_check(sb_encoding encoding, const char *name, sb_error *error);

/* Appends the bytes as UTF-8, and returns how many were consumed: all, but for an incomplete last
 * character when `more_follows`. What is not valid stays so, to be reported where it lies. */
size_t sb_encoding_append(sb_buffer *text, sb_encoding encoding, const char *bytes, size_t length,
                          bool more_follows);

/* Names the line of the first byte that is not UTF-8. */
sb_status sb_encoding_check_utf8(const char *text, size_t length, const char *name,
                                 sb_error *error);

/* All of the above for a whole text from sb_alloc(), which is replaced by valid UTF-8 without a
 * mark, and with a NUL after it. After a failure it is freed, and *text is NULL. */
sb_status sb_encoding_to_utf8(char **text, size_t *length, const char *name, sb_error *error);

#endif
