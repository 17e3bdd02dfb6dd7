/* An HTTP server on libevent's evhttp that knows nothing about models. Everything here belongs to
 * the thread that runs the event loop. */
#ifndef SB_NET_HTTPD_H
#define SB_NET_HTTPD_H

#include "base/error.h"
#include "net/guard.h"
#include "net/listener.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdio.h>

typedef struct httpd httpd;

/* One request and its reply. The handler owns it until it calls httpd_reply(), httpd_reply_error()
 * or httpd_stream_end(), which it must do even if the client has gone. */
typedef struct httpd_exchange httpd_exchange;

typedef void httpd_handler(void *context, httpd_exchange *exchange);

enum { HTTPD_STATUS_CLIENT_GONE = 499, HTTPD_STATUS_LIMIT = 600 };

typedef struct {
    size_t max_body_bytes;
    uint32_t idle_seconds; /* for which a client may send nothing, or read nothing that waits */
    bool logs_requests;    /* a line for each, through files/log.h */
    guard_rules guard;     /* what it refuses never reaches the handler */
} httpd_options;

/* Takes over the listener's socket on success, and starts the thread of files/log.h. Other threads
 * may activate the loop's events. */
sb_status httpd_create(listener *listening, const httpd_options *options, httpd **out,
                       sb_error *error);

/* No handler may still own an exchange. */
void httpd_free(httpd *server);

struct event_base *httpd_loop(const httpd *server);

/* Serves until a drain is complete. */
void httpd_run(httpd *server, httpd_handler *handler, void *context);

/* Closes the port, and refuses further requests with 503. Those in progress go on. */
void httpd_drain(httpd *server);

/* Drains, tells every observer to give up, and drops the clients that are slow to read that. */
void httpd_abort(httpd *server);

/* For when room is short: drops the clients that have read nothing of their reply for seconds. */
void httpd_drop_stalled_readers(httpd *server);

/* Tells an observer why it should give up: not because its client has gone. */
bool httpd_is_aborting(const httpd *server);

/* How many requests have ended with this status. */
uint64_t httpd_replies(const httpd *server, int status);

/* The request. The path has no query string. A header is NULL if absent; read it, and take the
 * body, before the handler returns. */
const char *httpd_method(const httpd_exchange *exchange);
const char *httpd_path(const httpd_exchange *exchange);
const char *httpd_header(const httpd_exchange *exchange, const char *name);
struct evbuffer *httpd_body(const httpd_exchange *exchange);
const char *httpd_query(const httpd_exchange *exchange); /* "" if there is none */
void httpd_each_header(const httpd_exchange *exchange,
                       void (*visit)(void *context, const char *name, const char *value),
                       void *context);

/* For a handler that replies later. Either function may end the exchange. */
typedef struct {
    void (*give_up)(void *context);  /* the client has gone, or the server cannot wait */
    void (*writable)(void *context); /* all that was streamed has been sent */
    void *context;
} httpd_observer;

void httpd_observe(httpd_exchange *exchange, httpd_observer observer);

/* Sets what the request's log line says after the status and the time. */
void httpd_annotate(httpd_exchange *exchange, const char *format, ...) SB_PRINTF(2);

void httpd_add_header(httpd_exchange *exchange, const char *name, const char *value);

/* Empties `body`, which stays the caller's. */
void httpd_reply(httpd_exchange *exchange, int status, const char *content_type,
                 struct evbuffer *body);

/* An error in OpenAI's shape; `code` may be NULL. Once a stream has begun, it is the last event. */
void httpd_reply_error(httpd_exchange *exchange, int status, const char *code, const char *format,
                       ...) SB_PRINTF(4);
void httpd_reply_no_memory(httpd_exchange *exchange);

/* Begins a reply of server-sent events, with status 200. */
void httpd_stream_begin(httpd_exchange *exchange);

/* Sends and empties `events`. */
void httpd_stream(httpd_exchange *exchange, struct evbuffer *events);

/* Sends a line that clients ignore, between two events, unless something is still unsent. */
void httpd_stream_comment(httpd_exchange *exchange, const char *text);

/* Whether the client is so far behind that the handler should wait for `writable`. */
bool httpd_stream_is_full(const httpd_exchange *exchange);

/* The client has seen 200 already: `status` is for the log and the counters. */
void httpd_stream_end(httpd_exchange *exchange, int status);

#endif
