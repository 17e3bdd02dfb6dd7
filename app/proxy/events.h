/* Server-sent events as a cassette holds them: {"event": ..., "id": ..., "retry": ..., "data":
 * ...}, where `data` is an object or an array if it was that in JSON, and otherwise its text. */
#ifndef SB_PROXY_EVENTS_H
#define SB_PROXY_EVENTS_H

#include "net/sse.h"
#include "json/json.h"

/* Start from {0}. */
typedef struct {
    sse_reader lines; /* Feed it with sse_feed(). */
    sb_buffer data;
    json_t *event;    /* the fields so far, but for the data */
    bool saw_comment; /* a keep-alive; the caller clears it */
    bool failed;      /* for lack of memory */
} event_reader;

/* The next event that has arrived in full, or NULL. Release it. */
json_t *event_reader_next(event_reader *reader);

/* At the end of the stream. Some servers leave out the last blank line, so an event that is plainly
 * whole is returned. *is_torn is set if anything else was left. */
json_t *event_reader_finish(event_reader *reader, bool *is_torn);

void event_reader_free(event_reader *reader);

/* Whether it can be sent as it is. */
bool event_is_valid(const json_t *event);
void event_write(sb_buffer *out, const json_t *event);

/* "[DONE]", after which a chat or completion stream has nothing. */
bool event_is_done(const json_t *event);

/* Whether a client may take the reply for whole once it has this event. */
bool event_is_final(const json_t *event);

bool event_is_error(const json_t *event);

/* Whether a stream in OpenAI's or Anthropic's form stops before its answer does. */
bool events_stop_early(const json_t *events);

#endif
