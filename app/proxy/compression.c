#include "proxy/compression.h"

#include <limits.h>
#include <strings.h>

#define ZLIB_CONST
#include <zlib.h>

enum { EITHER_HEADER = 32 }; /* added to the window's bits: gzip's header or zlib's */

static int inflate_all(z_stream *stream, size_t limit, sb_buffer *out) {
    int result = Z_OK;
    while (result == Z_OK && out->length <= limit && !out->failed) {
        unsigned char piece[16 << 10];
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        result = inflate(stream, Z_NO_FLUSH);
        sb_buffer_append(out, piece, sizeof piece - stream->avail_out);
        if (result == Z_STREAM_END && stream->avail_in) /* gzip's members may follow each other */
            result = inflateReset(stream);
    }
    return result;
}

bool compression_undo(const char *encoding, const char *bytes, size_t length, size_t limit,
                      sb_buffer *out) {
    bool is_known =
        encoding && (strcasecmp(encoding, "gzip") == 0 || strcasecmp(encoding, "x-gzip") == 0 ||
                     strcasecmp(encoding, "deflate") == 0);
    if (!is_known || length > UINT_MAX)
        return false;
    z_stream stream = {.next_in = (const Bytef *)bytes, .avail_in = (uInt)length};
    int result = inflateInit2(&stream, MAX_WBITS + EITHER_HEADER);
    if (result == Z_OK) {
        result = inflate_all(&stream, limit, out);
        inflateEnd(&stream);
    }
    bool failed = out->failed || result == Z_MEM_ERROR;
    if (result == Z_STREAM_END && out->length <= limit && !failed)
        return true;
    sb_buffer_free(out);
    out->failed = failed;
    return false;
}
