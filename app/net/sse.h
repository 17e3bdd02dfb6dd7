/* Reads a stream of server-sent events, a field at a time, from pieces of any size. */
#ifndef SB_NET_SSE_H
#define SB_NET_SSE_H

#include "base/buffer.h"

/* Start from {0}. `unread.failed` says that memory ran out. */
typedef struct {
    sb_buffer unread;
    size_t at, searched; /* so many bytes from `at` on are known to hold no line end */
    bool started, after_cr;
} sse_reader;

/* It points into the reader until the next sse_feed(). The value may be any bytes. */
typedef struct {
    enum { SSE_FIELD, SSE_COMMENT, SSE_END_OF_EVENT } kind;
    const char *name, *value;
    size_t name_length, value_length;
} sse_line;

void sse_feed(sse_reader *reader, const char *bytes, size_t length);

/* Ends the last line and the last event, which some servers leave open. Returns whether it was in
 * the middle of a line, provided that sse_next() had given all the whole ones. */
bool sse_finish(sse_reader *reader);

/* False if no further line has arrived in full. */
bool sse_next(sse_reader *reader, sse_line *line);

bool sse_is_field(const sse_line *line, const char *name);

void sse_free(sse_reader *reader);

#endif
