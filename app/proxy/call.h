/* A call answers one request from a cassette, or else from the upstream. */
#ifndef SB_PROXY_CALL_H
#define SB_PROXY_CALL_H

#include "net/workers.h"
#include "proxy/shelf.h"
#include "proxy/upstream.h"

#include <pthread.h>

typedef struct {
    shelf_options cassettes;
    uint32_t connections;     /* to the upstream at once; further requests wait */
    uint32_t timeout_seconds; /* for which the upstream may be silent */
} proxy_call_options;

typedef struct {
    uint64_t replayed, recorded, missed;
    uint64_t not_recorded; /* passing failures, and replies that did not come whole */
    uint64_t failed;       /* here: a cassette that could not be read or written */
} proxy_counts;

/* What all calls share. It belongs to the event loop's thread. */
typedef struct {
    proxy_call_options options;
    size_t max_body_bytes; /* to which a compressed request may expand */
    httpd *http;
    shelf *shelf;
    upstream upstream; /* zeroed in MODE_REPLAY */
    workers *finder, *fetchers;
    proxy_counts counts;
    atomic_bool cancelled;

    pthread_mutex_t lock;       /* of the idle clients, and of every call's unsent events */
    http_client **idle_clients; /* with room for `connections` */
    size_t idle_count;
} proxy_calls;

/* An httpd_handler, whose context is the proxy_calls. */
void proxy_call_begin(void *context, httpd_exchange *exchange);

#endif
