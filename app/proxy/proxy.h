/* `samebits proxy`: records the replies of an HTTP API, and replays them. */
#ifndef SB_PROXY_PROXY_H
#define SB_PROXY_PROXY_H

#include "net/httpd/supervisor.h"
#include "proxy/call.h"

typedef struct {
    const char *upstream_url; /* unused in MODE_REPLAY */
    const char *key_variable; /* of the upstream's key; may be NULL */
    httpd_options http;
    supervisor_options life;
    proxy_call_options calls;
    const observer *observer;
} proxy_options;

typedef struct {
    const proxy_options *options;
    proxy_calls calls;
    supervisor_outcome outcome;
} proxy;

/* Opens the port, reads the cassettes, and begins to catch signals. `options` is borrowed. *self
 * must stay where it is, and be closed whatever the result. */
sb_status proxy_open(proxy *self, const proxy_options *options, sb_error *error);

/* Serves until a signal comes or the command ends, and sets `outcome`. */
sb_status proxy_run(proxy *self, sb_error *error);

/* A suite may swallow an error, so its own success is not enough. */
typedef enum {
    PROXY_COMPLETE,
    PROXY_UNANSWERED, /* a command's request had neither a cassette nor a whole reply */
    PROXY_FAILED,     /* a cassette could not be read or written */
} proxy_verdict;

proxy_verdict proxy_judge(const proxy *self);

/* Deletes the cassettes that the run did not use, or tells the observer why that is not safe. */
sb_status proxy_prune(const proxy *self, size_t *removed, sb_error *error);

void proxy_close(proxy *self);

#endif
