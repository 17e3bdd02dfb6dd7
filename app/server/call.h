/* A call carries one request from HTTP through the OpenAI service and back. */
#ifndef SB_SERVER_CALL_H
#define SB_SERVER_CALL_H

#include "net/workers.h"
#include "server/api.h"
#include "server/metrics.h"
#include "server/recorder.h"

/* What all calls share. Each kind of slow work has its own threads, so that neither a heap of long
 * prompts nor a slow disk holds up anyone else. */
typedef struct {
    api_options options;
    struct event_base *loop;
    workers *starters;       /* parse, render, tokenise and compile */
    workers *large_starters; /* the same, for large bodies */
    workers *pumps;          /* turn tokens into JSON, and answers into records */
    recorder *recorder;      /* NULL without an audit log */
    metrics metrics;
} call_context;

/* Takes over the exchange. `cache_scope` is borrowed, and may be NULL. */
void call_begin(call_context *shared, httpd_exchange *http, const sb_route *route,
                const char *cache_scope);

#endif
