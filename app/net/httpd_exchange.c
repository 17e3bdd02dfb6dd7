/* evhttp does not read while a handler works, and reads again, with its idle timer, once a reply
 * begins. Neither suits a reply that takes minutes, so its reading stays off for the whole exchange
 * and a separate event watches for the client hanging up. */
#include "net/httpd_private.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/util.h"
#include "samebits/openai.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/http_struct.h>
#include <event2/keyvalq_struct.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>

enum { MAX_UNSENT_BYTES = 256 << 10, MOST_EXPANSION = 1032 /* of deflate */ };

static const char *method_name(enum evhttp_cmd_type method) {
    static const char *const by_bit[] = {"GET",     "POST",  "HEAD",    "PUT",  "DELETE",
                                         "OPTIONS", "TRACE", "CONNECT", "PATCH"};
    for (size_t bit = 0; bit < SB_COUNT(by_bit); bit++)
        if ((unsigned)method == 1u << bit)
            return by_bit[bit];
    return "UNKNOWN";
}

static struct bufferevent *socket_of(const httpd_exchange *exchange) {
    return evhttp_connection_get_bufferevent(evhttp_request_get_connection(exchange->request));
}

int httpd_exchange_socket(const httpd_exchange *exchange) {
    return bufferevent_getfd(socket_of(exchange));
}

size_t httpd_exchange_unsent(const httpd_exchange *exchange) {
    return exchange->request ? evbuffer_get_length(bufferevent_get_output(socket_of(exchange))) : 0;
}

static void free_if_unused(httpd_exchange *exchange) {
    if (exchange->request || !exchange->ended)
        return;
    httpd *server = exchange->server;
    LIST_REMOVE(exchange, link);
    heap_trimmer_count(&server->heap, exchange->traffic);
    event_free(exchange->hangup_watch);
    sb_free(exchange);
    httpd_check_drained(server);
}

static void on_sent(struct evhttp_request *request, void *context) {
    httpd_exchange *exchange = context;
    evhttp_connection_set_closecb(evhttp_request_get_connection(request), NULL, NULL);
    exchange->request = NULL;
    free_if_unused(exchange);
}

static void on_closed(struct evhttp_connection *connection, void *context) {
    (void)connection;
    httpd_exchange *exchange = context;
    event_del(exchange->hangup_watch);
    /* A connection frees its request, unless it failed in the middle of a reply. */
    if (!evhttp_request_get_connection(exchange->request))
        evhttp_request_free(exchange->request);
    exchange->request = NULL;
    if (exchange->observer.give_up)
        exchange->observer.give_up(exchange->observer.context);
    else
        free_if_unused(exchange);
}

void httpd_exchange_drop(httpd_exchange *exchange) {
    if (exchange->request)
        evhttp_connection_free(evhttp_request_get_connection(exchange->request));
}

static void on_readable(evutil_socket_t fd, short what, void *context) {
    (void)what;
    httpd_exchange *exchange = context;
    char byte;
    ssize_t received = recv(fd, &byte, 1, MSG_PEEK);
    if (received > 0) /* A pipelined request. From here on, only a failed write shows a hang-up. */
        event_del(exchange->hangup_watch);
    else if (received == 0 || (errno != EAGAIN && errno != EINTR))
        httpd_exchange_drop(exchange);
}

httpd_exchange *httpd_exchange_create(httpd *server, struct evhttp_request *request) {
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = uri && evhttp_uri_get_path(uri) ? evhttp_uri_get_path(uri) : "";
    size_t path_size = strlen(path) + 1;
    httpd_exchange *exchange = sb_alloc_zeroed(1, sizeof *exchange + path_size);
    if (!exchange)
        return NULL;
    exchange->server = server;
    exchange->request = request;
    exchange->hangup_watch = event_new(server->loop, httpd_exchange_socket(exchange),
                                       EV_READ | EV_PERSIST, on_readable, exchange);
    if (!exchange->hangup_watch) {
        sb_free(exchange);
        return NULL;
    }
    exchange->traffic = evbuffer_get_length(httpd_body(exchange)) *
                        (httpd_header(exchange, "Content-Encoding") ? MOST_EXPANSION : 1);
    exchange->arrived = sb_clock_seconds();
    exchange->method = method_name(evhttp_request_get_command(request));
    memcpy(exchange->path, path, path_size);
    snprintf(exchange->peer, sizeof exchange->peer, "%s", request->remote_host);

    evhttp_connection_set_closecb(evhttp_request_get_connection(request), on_closed, exchange);
    evhttp_request_set_on_complete_cb(request, on_sent, exchange);
    LIST_INSERT_HEAD(&server->exchanges, exchange, link);
    return exchange;
}

const char *httpd_method(const httpd_exchange *exchange) {
    return exchange->method;
}

const char *httpd_path(const httpd_exchange *exchange) {
    return exchange->path;
}

const char *httpd_header(const httpd_exchange *exchange, const char *name) {
    return evhttp_find_header(evhttp_request_get_input_headers(exchange->request), name);
}

struct evbuffer *httpd_body(const httpd_exchange *exchange) {
    return evhttp_request_get_input_buffer(exchange->request);
}

const char *httpd_query(const httpd_exchange *exchange) {
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(exchange->request);
    return uri && evhttp_uri_get_query(uri) ? evhttp_uri_get_query(uri) : "";
}

void httpd_each_header(const httpd_exchange *exchange,
                       void (*visit)(void *context, const char *name, const char *value),
                       void *context) {
    const struct evkeyval *header;
    TAILQ_FOREACH (header, evhttp_request_get_input_headers(exchange->request), next)
        visit(context, header->key, header->value);
}

void httpd_observe(httpd_exchange *exchange, httpd_observer observer) {
    exchange->observer = observer;
    event_add(exchange->hangup_watch, NULL);
}

void httpd_annotate(httpd_exchange *exchange, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(exchange->annotation, sizeof exchange->annotation, format, arguments);
    va_end(arguments);
}

void httpd_add_header(httpd_exchange *exchange, const char *name, const char *value) {
    if (exchange->request)
        evhttp_add_header(evhttp_request_get_output_headers(exchange->request), name, value);
}

static void begin_writing(httpd_exchange *exchange) {
    exchange->server->writing = true;
}

static void end_writing(httpd_exchange *exchange) {
    exchange->server->writing = false;
    if (exchange->request)
        bufferevent_disable(socket_of(exchange), EV_READ);
}

static void add_common_headers(httpd_exchange *exchange, const char *content_type) {
    httpd_add_header(exchange, "Content-Type", content_type);
    /* With any other method, evhttp may take the request's body for the next request. */
    unsigned framed = EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST | EVHTTP_REQ_PUT |
                      EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS;
    if (!exchange->server->port || !(evhttp_request_get_command(exchange->request) & framed))
        httpd_add_header(exchange, "Connection", "close");
}

/* Comes before the last write, which may complete the request at once. */
static void stop_observing(httpd_exchange *exchange, int status) {
    event_del(exchange->hangup_watch);
    exchange->observer = (httpd_observer){0};
    httpd_account(exchange->server, exchange,
                  exchange->request ? status : HTTPD_STATUS_CLIENT_GONE);
}

static void release(httpd_exchange *exchange) {
    exchange->ended = true;
    free_if_unused(exchange);
}

void httpd_reply(httpd_exchange *exchange, int status, const char *content_type,
                 struct evbuffer *body) {
    exchange->traffic += body ? evbuffer_get_length(body) : 0;
    stop_observing(exchange, status);
    if (exchange->request) {
        /* evhttp would send a body even in reply to HEAD, and does not know the name of 429. */
        bool is_head = evhttp_request_get_command(exchange->request) == EVHTTP_REQ_HEAD;
        add_common_headers(exchange, content_type);
        begin_writing(exchange);
        evhttp_send_reply(exchange->request, status, status == 429 ? "Too Many Requests" : NULL,
                          is_head ? NULL : body);
        end_writing(exchange);
    }
    if (body)
        evbuffer_drain(body, evbuffer_get_length(body));
    release(exchange);
}

void httpd_reply_error(httpd_exchange *exchange, int status, const char *code, const char *format,
                       ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char *json = sb_openai_error_body(status, code, message);
    struct evbuffer *body = evbuffer_new();
    if (!json || !body ||
        evbuffer_add_printf(body, exchange->streaming ? "data: %s\n\n" : "%s", json) < 0) {
        /* Without memory, a broken connection is the one error that can still be sent. */
        exchange->observer = (httpd_observer){0};
        httpd_exchange_drop(exchange);
        httpd_stream_end(exchange, status);
    } else if (exchange->streaming) {
        httpd_stream(exchange, body);
        httpd_stream_end(exchange, status);
    } else {
        httpd_reply(exchange, status, "application/json", body);
    }
    if (body)
        evbuffer_free(body);
    sb_free(json);
}

void httpd_reply_no_memory(httpd_exchange *exchange) {
    httpd_reply_error(exchange, 500, "out_of_memory", "out of memory");
}

static void on_writable(struct evhttp_connection *connection, void *context) {
    (void)connection;
    httpd_exchange *exchange = context;
    if (exchange->observer.writable)
        exchange->observer.writable(exchange->observer.context);
}

void httpd_stream_begin(httpd_exchange *exchange) {
    exchange->streaming = true;
    if (!exchange->request)
        return;
    /* HTTP/1.0 has no chunks: its stream ends with its connection. */
    if (exchange->request->minor == 0)
        evhttp_remove_header(evhttp_request_get_input_headers(exchange->request), "Connection");
    add_common_headers(exchange, "text/event-stream; charset=utf-8");
    httpd_add_header(exchange, "Cache-Control", "no-cache");
    httpd_add_header(exchange, "X-Accel-Buffering", "no");
    begin_writing(exchange);
    evhttp_send_reply_start(exchange->request, HTTP_OK, NULL);
    end_writing(exchange);
}

void httpd_stream(httpd_exchange *exchange, struct evbuffer *events) {
    exchange->traffic += evbuffer_get_length(events);
    if (exchange->request) {
        begin_writing(exchange);
        evhttp_send_reply_chunk_with_cb(exchange->request, events, on_writable, exchange);
        end_writing(exchange);
    }
    evbuffer_drain(events, evbuffer_get_length(events));
}

void httpd_stream_comment(httpd_exchange *exchange, const char *text) {
    struct evbuffer *comment = httpd_exchange_unsent(exchange) ? NULL : evbuffer_new();
    if (!comment)
        return;
    if (evbuffer_add_printf(comment, ": %s\n\n", text) >= 0)
        httpd_stream(exchange, comment);
    evbuffer_free(comment);
}

bool httpd_stream_is_full(const httpd_exchange *exchange) {
    return httpd_exchange_unsent(exchange) > MAX_UNSENT_BYTES;
}

void httpd_stream_end(httpd_exchange *exchange, int status) {
    stop_observing(exchange, status);
    if (exchange->request) {
        begin_writing(exchange);
        evhttp_send_reply_end(exchange->request);
        end_writing(exchange);
    }
    release(exchange);
}
