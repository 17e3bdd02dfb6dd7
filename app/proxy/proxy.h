/* The record-and-replay proxy: answers each request from a cassette, or else from the upstream. It
 * belongs to the event loop's thread. */
#ifndef SB_PROXY_PROXY_H
#define SB_PROXY_PROXY_H

#include "proxy/shelf.h"
#include "proxy/upstream.h"

typedef struct proxy proxy;

/* All of it is borrowed until proxy_free(). */
typedef struct {
    shelf *shelf;
    const match_rules *rules;
    proxy_mode mode;
    const upstream *upstream; /* zeroed in MODE_REPLAY */
    uint32_t connections;     /* to the upstream at once; further requests wait */
    uint32_t timeout_seconds; /* for which the upstream may be silent */
    size_t max_body_bytes;    /* to which a compressed request may expand */
} proxy_options;

typedef struct {
    uint64_t replayed, recorded, missed;
    uint64_t
        not_recorded; /* the upstream's passing failures, and replies that did not come whole */
    uint64_t failed;  /* here: a cassette that could not be read or written */
} proxy_counts;

sb_status proxy_create(httpd *http, const proxy_options *options, proxy **out, sb_error *error);

/* Only once the server has drained. */
void proxy_free(proxy *self);

/* An httpd_handler, whose context is the proxy. */
void proxy_handle(void *context, httpd_exchange *exchange);

proxy_counts proxy_count(const proxy *self);

#endif
