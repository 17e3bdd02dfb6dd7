/* A body's Content-Encoding, which would hide it from matching and from scrubbing. */
#ifndef SB_PROXY_COMPRESSION_H
#define SB_PROXY_COMPRESSION_H

#include "base/buffer.h"

/* Fills *out, which starts empty, if `encoding` is gzip or deflate and the bytes are whole and
 * expand to at most `limit`. Otherwise it stays empty, with `failed` set if memory ran out.
 * `encoding` may be NULL. */
bool compression_undo(const char *encoding, const char *bytes, size_t length, size_t limit,
                      sb_buffer *out);

#endif
