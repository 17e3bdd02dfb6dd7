#include "server/httpd_private.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/util.h"
#include "io/log.h"
#include "samebits/openai.h"

#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_HEADER_BYTES = 64 << 10, MAX_LOGGED_PATH = 100 };

static const struct timeval accept_pause = {.tv_usec = 100000};
static const struct timeval abort_grace = {.tv_sec = 1};

/* evhttp keeps the listener's callback argument for itself. */
static _Thread_local httpd *running_server;

static void write_log_line(const httpd_exchange *exchange, int status) {
    char when[32], path[MAX_LOGGED_PATH + 1];
    time_t now = time(NULL);
    struct tm fields;
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &fields));
    if (!exchange) {
        log_line("%s - - - %d", when, status);
        return;
    }
    snprintf(path, sizeof path, "%s", exchange->path);
    for (char *c = path; *c; c++)
        if (*c <= ' ' || *c > '~')
            *c = '?';
    log_line("%s %s %s %s %d %.3fs%s%s", when, exchange->peer, exchange->method, path, status,
             sb_clock_seconds() - exchange->arrived, *exchange->annotation ? " " : "",
             exchange->annotation);
}

void httpd_account(httpd *server, const httpd_exchange *exchange, int status) {
    if (status >= 0 && status < HTTPD_STATUS_LIMIT)
        server->replies[status]++;
    if (server->options.logs_requests)
        write_log_line(exchange, status);
}

uint64_t httpd_replies(const httpd *server, int status) {
    return server->replies[status];
}

typedef struct {
    int status;
    const char *reason, *code;
    char message[160];
} refusal;

static refusal explain_refusal(const httpd *server, long status) {
    if (status == HTTP_ENTITYTOOLARGE) {
        refusal large = {413, "Content Too Large", "request_too_large", ""};
        snprintf(large.message, sizeof large.message,
                 "the request's body is over the limit of %zu bytes (--max-body-bytes)",
                 server->options.max_body_bytes);
        return large;
    }
    if (status == HTTP_EXPECTATIONFAILED)
        return (refusal){417, "Expectation Failed", "expectation_failed",
                         "the Expect header must be 100-continue"};
    /* Not 501, which OpenAI's clients would send again. */
    if (status == HTTP_NOTIMPLEMENTED)
        return (refusal){405, "Method Not Allowed", "method_not_allowed", "unknown HTTP method"};
    return (refusal){400, "Bad Request", "malformed_request",
                     "the request is not valid HTTP/1.1, or its headers are over 64 KiB"};
}

/* The status of the HTML error page that `output` holds in full, or 0. */
static long error_page_status(struct evbuffer *output) {
    static const char version[] = "HTTP/1.x ", ending[] = "</HTML>\n";
    char page[1024];
    size_t length = evbuffer_get_length(output);
    if (length < sizeof version + sizeof ending || length >= sizeof page)
        return 0;
    memcpy(page, evbuffer_pullup(output, -1), length);
    page[length] = '\0';
    if (strcmp(page + length - strlen(ending), ending) != 0)
        return 0;
    return strtol(page + strlen(version), NULL, 10);
}

/* evhttp 2.1 answers a request that it cannot read with a page of HTML, and has no hook for that.
 * So the page is replaced in the connection's output, before any of it is sent. */
static void replace_error_page(struct evbuffer *output, const struct evbuffer_cb_info *change,
                               void *context) {
    httpd *server = context;
    long page_status = server->writing || !change->n_added ? 0 : error_page_status(output);
    if (page_status < HTTP_BADREQUEST)
        return;
    refusal why = explain_refusal(server, page_status);
    httpd_account(server, NULL, why.status);
    char *body = sb_openai_error_body(why.status, why.code, why.message);
    if (!body)
        return;
    server->writing = true;
    evbuffer_unfreeze(output, true);
    evbuffer_drain(output, evbuffer_get_length(output));
    evbuffer_freeze(output, true);
    evbuffer_add_printf(output,
                        "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\n"
                        "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                        why.status, why.reason, strlen(body), body);
    server->writing = false;
    sb_free(body);
}

static struct bufferevent *create_connection(struct event_base *loop, void *context) {
    const httpd *server = context;
    struct bufferevent *connection = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!connection)
        return NULL;
    evbuffer_add_cb(bufferevent_get_output(connection), replace_error_page, context);
    /* evhttp's limits leave out some input, such as a chunk header that never ends. */
    bufferevent_setwatermark(connection, EV_READ, 0,
                             server->options.max_body_bytes + 2 * (size_t)MAX_HEADER_BYTES);
    return connection;
}

static void handle_request(struct evhttp_request *request, void *context) {
    httpd *server = context;
    httpd_exchange *exchange = httpd_exchange_create(server, request);
    if (!exchange) {
        evhttp_connection_free(evhttp_request_get_connection(request));
        return;
    }
    if (!httpd_guard_admits(exchange))
        return;
    if (server->port)
        server->handler(server->handler_context, exchange);
    else
        httpd_reply_error(exchange, 503, "shutting_down", "the server is shutting down");
}

/* Out of descriptors, the socket stays readable, and the loop would spin on it. */
static void pause_accepting(struct evconnlistener *acceptor, void *evhttp) {
    (void)evhttp;
    evconnlistener_disable(acceptor);
    evtimer_add(running_server->accept_timer, &accept_pause);
}

static void resume_accepting(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    httpd *server = context;
    if (server->port)
        evconnlistener_enable(evhttp_bound_socket_get_listener(server->port));
}

/* A client's grace is for reading its reply, so it starts only once that has been written. */
static void drop_clients(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    httpd *server = context;
    for (httpd_exchange *each = LIST_FIRST(&server->exchanges), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->had_grace)
            httpd_exchange_drop(each);
        else
            each->had_grace = each->ended;
    }
    evtimer_add(server->drop_timer, &abort_grace);
}

static void log_for_libevent(int severity, const char *message) {
    (void)severity;
    log_line("samebits: libevent: %s", message);
}

static bool set_up(httpd *server) {
    event_set_log_callback(log_for_libevent);
    if (evthread_use_pthreads() != 0 || !(server->loop = event_base_new()))
        return false;
    server->evhttp = evhttp_new(server->loop);
    server->accept_timer = evtimer_new(server->loop, resume_accepting, server);
    server->drop_timer = evtimer_new(server->loop, drop_clients, server);
    if (!server->evhttp || !server->accept_timer || !server->drop_timer)
        return false;

    evhttp_set_max_headers_size(server->evhttp, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server->evhttp, (ev_ssize_t)server->options.max_body_bytes);
    /* Read a body that is too large to its end, or the client gets a reset in place of the 413. */
    evhttp_set_flags(server->evhttp, EVHTTP_SERVER_LINGERING_CLOSE);
    evhttp_set_timeout(server->evhttp, (int)SB_MIN(server->options.idle_seconds, INT32_MAX));
    evhttp_set_allowed_methods(server->evhttp, UINT16_MAX);
    evhttp_set_bevcb(server->evhttp, create_connection, server);
    evhttp_set_gencb(server->evhttp, handle_request, server);
    return true;
}

static bool take_socket(httpd *server, listener *listening) {
    struct evconnlistener *acceptor =
        evconnlistener_new(server->loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
                           0, listening->socket);
    if (!acceptor)
        return false;
    listening->socket = -1;
    evconnlistener_set_error_cb(acceptor, pause_accepting);
    server->port = evhttp_bind_listener(server->evhttp, acceptor);
    if (!server->port)
        evconnlistener_free(acceptor);
    return server->port != NULL;
}

sb_status httpd_create(listener *listening, const httpd_options *options, httpd **out,
                       sb_error *error) {
    *out = NULL;
    SB_TRY(log_start_thread(error));
    httpd *server = SB_NEW(httpd);
    if (!server)
        return SB_FAIL_NOMEM(error);
    server->options = *options;
    server->listening_name = listening->name;
    server->on_loopback = !listening->exposed;
    LIST_INIT(&server->exchanges);
    if (!set_up(server) || !take_socket(server, listening)) {
        httpd_free(server);
        return SB_FAIL(error, SB_ERR_IO, "cannot start the server: out of memory or descriptors");
    }
    *out = server;
    return SB_OK;
}

void httpd_free(httpd *server) {
    if (!server)
        return;
    if (server->evhttp)
        evhttp_free(server->evhttp);
    if (server->accept_timer)
        event_free(server->accept_timer);
    if (server->drop_timer)
        event_free(server->drop_timer);
    if (server->loop)
        event_base_free(server->loop);
    sb_free(server);
}

struct event_base *httpd_loop(const httpd *server) {
    return server->loop;
}

void httpd_run(httpd *server, httpd_handler *handler, void *context) {
    server->handler = handler;
    server->handler_context = context;
    running_server = server;
    event_base_loop(server->loop, EVLOOP_NO_EXIT_ON_EMPTY);
    running_server = NULL;
}

void httpd_check_drained(httpd *server) {
    if (!server->port && LIST_EMPTY(&server->exchanges))
        event_base_loopbreak(server->loop);
}

void httpd_drain(httpd *server) {
    if (server->port)
        evhttp_del_accept_socket(server->evhttp, server->port);
    server->port = NULL;
    httpd_check_drained(server);
}

bool httpd_is_aborting(const httpd *server) {
    return server->aborting;
}

void httpd_abort(httpd *server) {
    server->aborting = true;
    httpd_drain(server);
    for (httpd_exchange *each = LIST_FIRST(&server->exchanges), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->observer.give_up)
            each->observer.give_up(each->observer.context);
    }
    if (!evtimer_pending(server->drop_timer, NULL))
        evtimer_add(server->drop_timer, &abort_grace);
}
