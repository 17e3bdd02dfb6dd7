/* The one place where a file's bytes become text: a BOM is dropped, and UTF-16 behind one is
 * converted to UTF-8. Other bytes pass unchanged, valid or not. */
#ifndef SB_BASE_TEXT_DECODER_H
#define SB_BASE_TEXT_DECODER_H

#include "base/buffer.h"

#include <iconv.h>

/* Start from {0}. */
typedef struct {
    sb_buffer bytes;   /* the caller appends here */
    iconv_t converter; /* NULL for UTF-8 */
    bool has_begun;
} sb_text_decoder;

/* Moves the whole characters of `bytes` to the end of `text`, and all of them unless
 * `more_follows`. A file that does not even begin as text is refused, under `name`. */
sb_status sb_text_decoder_flush(sb_text_decoder *decoder, bool more_follows, sb_buffer *text,
                                const char *name, sb_error *error);

void sb_text_decoder_free(sb_text_decoder *decoder);

#endif
