#include "net/httpd/private.h"

#include "base/alloc.h"
#include "base/util.h"
#include "files/log.h"

#include <event2/listener.h>
#include <event2/thread.h>

static const struct timeval accept_pause = {.tv_usec = 100000};
static const struct timeval abort_grace = {.tv_sec = 1};

uint64_t httpd_replies(const httpd *server, int status) {
    return server->replies[status];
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
    evtimer_add(httpd_running->accept_timer, &accept_pause);
}

static void resume_accepting(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    httpd *server = context;
    if (!server->port)
        return;
    httpd_drop_stalled_readers(server);
    httpd_drop_idle_clients(server);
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

    evhttp_set_max_headers_size(server->evhttp, HTTPD_MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server->evhttp, (ev_ssize_t)server->options.max_body_bytes);
    /* Read a body that is too large to its end, or the client gets a reset in place of the 413. */
    evhttp_set_flags(server->evhttp, EVHTTP_SERVER_LINGERING_CLOSE);
    evhttp_set_timeout(server->evhttp, (int)SB_MIN(server->options.idle_seconds, INT32_MAX));
    evhttp_set_allowed_methods(server->evhttp, UINT16_MAX);
    evhttp_set_bevcb(server->evhttp, httpd_connection_create, server);
    evhttp_set_gencb(server->evhttp, handle_request, server);
    return true;
}

static bool take_socket(httpd *server) {
    struct evconnlistener *acceptor =
        evconnlistener_new(server->loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
                           0, server->listening.socket);
    if (!acceptor)
        return false;
    server->listening.socket = -1;
    evconnlistener_set_error_cb(acceptor, pause_accepting);
    server->port = evhttp_bind_listener(server->evhttp, acceptor);
    if (!server->port)
        evconnlistener_free(acceptor);
    return server->port != NULL;
}

sb_status httpd_open(const httpd_options *options, httpd **out, sb_error *error) {
    if (!(*out = SB_NEW(httpd)))
        return SB_FAIL_NOMEM(error);
    (*out)->options = *options;
    (*out)->listening.socket = -1;
    SB_TRY(httpd_guard_check(options, error));
    return listener_open(options->host, options->port, &(*out)->listening, error);
}

const char *httpd_base_url(const httpd *server) {
    return server->listening.base_url;
}

bool httpd_is_exposed(const httpd *server) {
    return server->listening.exposed;
}

sb_status httpd_start(httpd *server, sb_error *error) {
    SB_TRY(log_start_thread(error));
    if (!set_up(server) || !take_socket(server))
        return SB_FAIL(error, SB_ERR_SYSTEM,
                       "cannot start the server: it is out of memory or file descriptors");
    return heap_trimmer_open(&server->heap, server->loop, error);
}

void httpd_free(httpd *server) {
    if (!server)
        return;
    if (server->evhttp)
        evhttp_free(server->evhttp);
    heap_trimmer_close(&server->heap);
    if (server->accept_timer)
        event_free(server->accept_timer);
    if (server->drop_timer)
        event_free(server->drop_timer);
    if (server->loop)
        event_base_free(server->loop);
    listener_close(&server->listening);
    sb_free(server->framings);
    sb_free(server);
}

struct event_base *httpd_loop(const httpd *server) {
    return server->loop;
}

void httpd_run(httpd *server, httpd_handler *handler, void *context) {
    server->handler = handler;
    server->handler_context = context;
    httpd_running = server;
    event_base_loop(server->loop, EVLOOP_NO_EXIT_ON_EMPTY);
    httpd_running = NULL;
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
