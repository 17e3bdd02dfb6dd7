/* Fetches one reply from the upstream and makes a cassette of it. This blocks, so it is for a
 * worker.
 *
 * The client is sent what the cassette holds, not what came, so that it gets the same bytes now as
 * in every replay. Only now does it get the secrets that are meant for it. */
#ifndef SB_PROXY_RECORDING_H
#define SB_PROXY_RECORDING_H

#include "net/http.h"
#include "proxy/events.h"
#include "proxy/secrets.h"

typedef enum {
    RECORDING_WHOLE,   /* `record` is complete */
    RECORDING_REFUSED, /* a failure that may pass, for the client to see */
    RECORDING_BROKEN,  /* `error` says why no whole reply came */
} recording_result;

/* Set the members up to `context`, and zero the rest. */
typedef struct {
    json_t *record;        /* as request_describe() began it */
    secrets *secrets;      /* all that came with the request */
    const secrets *hidden; /* those of them that the client does not know */
    const char *origin;    /* the upstream's */

    /* Takes a stream's events as they arrive, but for those that end it. */
    void (*stream)(void *context, const http_response *head, const sb_buffer *events);
    void *context;

    /* The whole reply; for a stream, its head and the events that were held back. */
    http_response reply;
    sb_error error;

    sb_buffer body;
    event_reader reader;
    json_t *events; /* NULL unless the reply is a stream */
    size_t received;
    bool holding, done, has_error_event;
} recording;

recording_result recording_run(recording *self, http_client *client, http_request request);

/* Leaves `record` alone. */
void recording_free(recording *self);

#endif
