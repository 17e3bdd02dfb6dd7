/* The routes of `samebits serve`. See docs/reference/http-api.md. */
#ifndef SB_SERVER_API_H
#define SB_SERVER_API_H

#include "audit/log.h"
#include "net/httpd.h"
#include "samebits/openai.h"

typedef struct api api;

/* Everything here is borrowed. */
typedef struct {
    sb_engine *engine; /* started, so that it steps by itself */
    sb_openai *service;
    audit_log *audit;        /* may be NULL */
    const char *const *keys; /* each has a prefix cache of its own; with none, everyone is let in */
    size_t key_count;
    const int64_t *default_seed; /* NULL draws one for each request */
    bool reproducible;           /* a reply has no time, drawn id or count of cached tokens */
    double keepalive_seconds;    /* the longest silence in a stream */
    uint32_t max_queue;          /* requests in progress, running or waiting */
} api_options;

sb_status api_create(httpd *http, const api_options *options, api **out, sb_error *error);

/* After the server has drained, and before it is freed. */
void api_free(api *self);

/* Lets go of an audit log that was moved or deleted. */
void api_reopen_log(api *self);

/* An httpd_handler, whose context is the api. */
void api_handle(void *context, httpd_exchange *exchange);

#endif
