/* A request is looked up on one worker, so that repeats keep their order, and fetched on another if
 * it has no cassette. A client that leaves does not stop the fetch: a test that reads only the
 * start of a stream needs its cassette too. */
#include "proxy/proxy.h"

#include "base/alloc.h"
#include "base/util.h"
#include "files/log.h"
#include "net/workers.h"
#include "proxy/arrival.h"
#include "proxy/cassette.h"
#include "proxy/headers.h"
#include "proxy/recording.h"
#include "samebits/openai.h"

#include <pthread.h>
#include <string.h>

struct proxy {
    proxy_options options;
    httpd *http;
    workers *finder, *fetchers;
    proxy_counts counts;
    atomic_bool cancelled;

    pthread_mutex_t lock; /* of the idle clients, and of every call's unsent events */
    http_client **idle_clients;
    size_t idle_count;
};

typedef enum {
    OUTCOME_FAILED, /* `error` says why, here and for the next two */
    OUTCOME_TOO_LARGE,
    OUTCOME_UNREACHABLE,
    OUTCOME_MISSED,
    OUTCOME_REPLAYED,
    OUTCOME_RECORDED,
    OUTCOME_REFUSED,
} outcome;

typedef struct {
    proxy *owner;
    httpd_exchange *exchange;
    worker_task task;

    arrival sent;
    outgoing outgoing;
    shelf_request request;
    shelf_slot *slot;
    recording recording; /* its `reply` is what to send, wherever that came from */

    outcome outcome;
    const char *cassette;
    sb_buffer explanation;
    sb_error error;

    struct event *wake;
    sb_buffer stream_headers, unsent;
    bool has_events, streaming;
} call;

static void call_free(call *self) {
    if (self->wake)
        event_free(self->wake);
    sb_buffer_free(&self->explanation);
    sb_buffer_free(&self->stream_headers);
    sb_buffer_free(&self->unsent);
    arrival_free(&self->sent);
    outgoing_free(&self->outgoing);
    json_decref(self->request.exact.value);
    json_decref(self->request.loose.value);
    json_decref(self->recording.record);
    recording_free(&self->recording);
    sb_free(self);
}

/* ---- On workers ---- */

static void replay(call *self, const char *path) {
    json_t *record;
    http_response_free(&self->recording.reply);
    sb_status status = cassette_read(path, &record, &self->error);
    if (status == SB_OK)
        status = record ? cassette_render(record, &self->recording.reply, &self->error)
                        : SB_FAIL(&self->error, SB_ERR_FORMAT, "%s is no longer a cassette", path);
    json_decref(record);
    self->cassette = path;
    self->outcome = status == SB_OK ? OUTCOME_REPLAYED : OUTCOME_FAILED;
}

static sb_status identify(call *self) {
    const proxy_options *options = &self->owner->options;
    wire_request sent = arrival_view(&self->sent, options->max_body_bytes);
    secrets *known = &self->outgoing.secrets;
    json_t **record = &self->recording.record;
    if (shelf_has_loose(options->shelf))
        SB_TRY(request_loose_key(&sent, options->rules, known, &self->request.loose, &self->error));
    SB_TRY(request_describe(&sent, options->rules, known, record, &self->error));
    return key_of(*record, options->rules, &self->request.exact, &self->error);
}

static void look_up(void *context) {
    call *self = context;
    const proxy_options *options = &self->owner->options;
    sb_status status = identify(self);
    if (status != SB_OK) {
        self->outcome = status == SB_ERR_ARGUMENT ? OUTCOME_TOO_LARGE : OUTCOME_FAILED;
        return;
    }
    const char *path = shelf_next(options->shelf, &self->request);
    if (path) {
        replay(self, path);
    } else if (options->mode == MODE_REPLAY) {
        self->outcome = OUTCOME_MISSED;
        sb_buffer_printf(&self->explanation, "no cassette for %s %s: ", self->sent.method,
                         json_string_value(json_object_get(self->recording.record, "url")));
        shelf_explain_miss(options->shelf, &self->request, &self->explanation);
    } else if (!(self->slot = shelf_reserve(options->shelf, &self->request))) {
        (void)SB_FAIL_NOMEM(&self->error);
    }
}

static void queue_events(void *context, const http_response *head, const sb_buffer *events) {
    call *self = context;
    pthread_mutex_lock(&self->owner->lock);
    if (!self->has_events)
        sb_buffer_append(&self->stream_headers, head->headers.bytes, head->headers.length);
    self->has_events = true;
    sb_buffer_append(&self->unsent, events->bytes, events->length);
    pthread_mutex_unlock(&self->owner->lock);
    event_active(self->wake, 0, 0);
}

static recording_result ask_upstream(call *self) {
    proxy *owner = self->owner;
    const char *method = self->sent.method;
    const sb_buffer *body = &self->sent.body;
    bool has_body = body->length || *method == 'P'; /* POST, PUT and PATCH state a length */
    http_request request = {.method = method,
                            .url = self->outgoing.url.bytes,
                            .headers = self->outgoing.headers,
                            .bearer_token = self->outgoing.key,
                            .body = has_body ? sb_buffer_text(body) : NULL,
                            .body_length = body->length,
                            .timeout = owner->options.timeout_seconds,
                            .cancel = &owner->cancelled};
    self->recording.secrets = &self->outgoing.secrets;
    self->recording.hidden = &owner->options.upstream->secrets;
    self->recording.origin = owner->options.upstream->shown.bytes;
    self->recording.stream = queue_events;
    self->recording.context = self;

    pthread_mutex_lock(&owner->lock);
    http_client *client = owner->idle_count ? owner->idle_clients[--owner->idle_count] : NULL;
    pthread_mutex_unlock(&owner->lock);
    if (!client && http_client_new(&client, &self->recording.error) != SB_OK)
        return RECORDING_BROKEN;
    recording_result result = recording_run(&self->recording, client, request);
    pthread_mutex_lock(&owner->lock);
    owner->idle_clients[owner->idle_count++] = client;
    pthread_mutex_unlock(&owner->lock);
    return result;
}

static void store(call *self) {
    sb_buffer text = {0};
    cassette_write(&text, self->recording.record);
    sb_status status = shelf_store(self->owner->options.shelf, &self->request, self->slot, &text,
                                   &self->cassette, &self->error);
    sb_buffer_free(&text);
    self->outcome = status == SB_OK ? OUTCOME_RECORDED : OUTCOME_FAILED;
}

static void fetch(void *context) {
    call *self = context;
    const proxy_options *options = &self->owner->options;
    recording_result result = ask_upstream(self);
    bool is_silent = result == RECORDING_BROKEN && !self->recording.reply.status;
    const char *earlier = is_silent ? shelf_latest(options->shelf, &self->request) : NULL;
    if (result == RECORDING_WHOLE) {
        store(self);
    } else if (result == RECORDING_REFUSED) {
        self->outcome = OUTCOME_REFUSED;
        upstream_explain_refusal(options->upstream, &self->outgoing, &self->recording.reply,
                                 &self->explanation);
        shelf_release(options->shelf, &self->request, self->slot, FATE_REFUSED);
    } else if (earlier) {
        replay(self, earlier);
        shelf_release(options->shelf, &self->request, self->slot, FATE_ANSWERED);
    } else {
        self->outcome = OUTCOME_UNREACHABLE;
        self->error = self->recording.error;
        sb_error_prefix(&self->error, "no whole reply from %s", options->upstream->shown.bytes);
        shelf_release(options->shelf, &self->request, self->slot, FATE_UNREACHABLE);
    }
}

/* ---- On the event loop ---- */

/* NULL without memory. */
static struct evbuffer *copy_for_sending(const sb_buffer *bytes) {
    struct evbuffer *copy = bytes->failed ? NULL : evbuffer_new();
    if (!copy || evbuffer_add(copy, sb_buffer_text(bytes), bytes->length) == 0)
        return copy;
    evbuffer_free(copy);
    return NULL;
}

static void pass_headers(httpd_exchange *exchange, const sb_buffer *headers) {
    for (header each = {0}; headers_next(headers, &each);)
        if (header_goes_to_client(each.name) && strcmp(each.name, "content-type") != 0)
            httpd_add_header(exchange, each.name, each.value);
}

static bool send_events(call *self, const sb_buffer *events) {
    struct evbuffer *copy = copy_for_sending(events);
    if (copy) {
        httpd_stream(self->exchange, copy);
        evbuffer_free(copy);
    }
    return copy;
}

static void send_unsent(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    call *self = context;
    pthread_mutex_lock(&self->owner->lock);
    if (self->has_events && !self->streaming) {
        self->streaming = true;
        pass_headers(self->exchange, &self->stream_headers);
        httpd_stream_begin(self->exchange);
    }
    if (self->unsent.length && send_events(self, &self->unsent))
        sb_buffer_truncate(&self->unsent, 0);
    pthread_mutex_unlock(&self->owner->lock);
}

static void send_reply(call *self, const http_response *reply) {
    const char *type = http_header(reply, "content-type");
    struct evbuffer *body = self->unsent.failed ? NULL : copy_for_sending(&reply->body);
    if (!body) {
        httpd_reply_no_memory(self->exchange);
        return;
    }
    if (self->streaming) {
        httpd_stream(self->exchange, body);
        httpd_stream_end(self->exchange, reply->status);
    } else {
        pass_headers(self->exchange, &reply->headers);
        httpd_reply(self->exchange, reply->status, type ? type : "application/json", body);
    }
    evbuffer_free(body);
}

/* Not httpd_reply_error(), which would cut the explanation short. */
static void send_miss(call *self) {
    char *json = sb_openai_error_body(404, "cassette_miss", sb_buffer_text(&self->explanation));
    http_response reply = {.status = 404, .body.failed = !json};
    sb_buffer_append_text(&reply.body, json ? json : "");
    send_reply(self, &reply);
    http_response_free(&reply);
    sb_free(json);
}

static void send_failure(call *self, int status, const char *code) {
    log_line("samebits: %s", self->error.message);
    httpd_reply_error(self->exchange, status, code, "%s", self->error.message);
}

static void finish(void *context) {
    static const char *const names[] = {"failed",   "not recorded", "not recorded", "missed",
                                        "replayed", "recorded",     "not recorded"};
    call *self = context;
    proxy_counts *counts = &self->owner->counts;
    send_unsent(-1, 0, self);
    httpd_annotate(self->exchange, "%s%s%s", names[self->outcome], self->cassette ? " " : "",
                   self->cassette ? self->cassette : "");
    if (!self->streaming)
        httpd_add_header(self->exchange, "X-Samebits-Cassette", names[self->outcome]);
    if (self->explanation.length)
        log_line("samebits: %s", self->explanation.bytes);
    counts->replayed += self->outcome == OUTCOME_REPLAYED;
    counts->recorded += self->outcome == OUTCOME_RECORDED;
    counts->not_recorded += self->outcome == OUTCOME_REFUSED;
    if (self->outcome == OUTCOME_FAILED) {
        counts->failed++;
        /* Each further try would be paid for, and lost too. */
        httpd_add_header(self->exchange, "X-Should-Retry", "false");
        send_failure(self, 500, "cassette_failed");
    } else if (self->outcome == OUTCOME_TOO_LARGE) {
        counts->not_recorded++;
        send_failure(self, 413, "request_too_large");
    } else if (self->outcome == OUTCOME_UNREACHABLE) {
        counts->not_recorded++;
        send_failure(self, 502, "upstream_failed");
    } else if (self->outcome == OUTCOME_MISSED) {
        counts->missed++;
        send_miss(self);
    } else {
        send_reply(self, &self->recording.reply);
    }
    call_free(self);
}

static void after_look_up(void *context) {
    call *self = context;
    if (!self->slot) {
        finish(self);
        return;
    }
    self->task = (worker_task){.run = fetch, .done = finish, .context = self};
    workers_submit(self->owner->fetchers, &self->task);
}

static void give_up(void *context) {
    proxy *self = context;
    if (httpd_is_aborting(self->http))
        self->cancelled = true;
}

static bool copy_request(call *self) {
    const proxy_options *options = &self->owner->options;
    self->wake = event_new(httpd_loop(self->owner->http), -1, 0, send_unsent, self);
    return self->wake && arrival_take(self->exchange, options->rules, &self->sent) &&
           upstream_address(options->upstream, self->exchange, &self->outgoing, NULL) == SB_OK;
}

static bool refuse(const proxy *self, httpd_exchange *exchange) {
    const char *method = httpd_method(exchange), *via = httpd_header(exchange, "Via");
    if (strstr("CONNECT TRACE UNKNOWN", method) || *httpd_path(exchange) != '/')
        httpd_reply_error(exchange, 405, "method_not_allowed",
                          "give the client this proxy as its base URL, not as its HTTP proxy");
    else if (via && strcmp(via, self->options.upstream->via) == 0)
        httpd_reply_error(exchange, 508, "proxy_loop", "--upstream leads back to this proxy");
    else
        return false;
    return true;
}

void proxy_handle(void *context, httpd_exchange *exchange) {
    proxy *owner = context;
    if (refuse(owner, exchange))
        return;
    call *self = SB_NEW(call);
    if (self)
        *self = (call){.owner = owner, .exchange = exchange};
    if (!self || !copy_request(self)) {
        owner->counts.failed++;
        httpd_reply_no_memory(exchange);
        if (self)
            call_free(self);
        return;
    }
    httpd_observe(exchange, (httpd_observer){.give_up = give_up, .context = owner});
    self->task = (worker_task){.run = look_up, .done = after_look_up, .context = self};
    workers_submit(owner->finder, &self->task);
}

sb_status proxy_create(httpd *http, const proxy_options *options, proxy **out, sb_error *error) {
    *out = NULL;
    proxy *self = SB_NEW(proxy);
    if (!self)
        return SB_FAIL_NOMEM(error);
    self->options = *options;
    self->http = http;
    pthread_mutex_init(&self->lock, NULL);
    self->idle_clients = sb_alloc(options->connections, sizeof *self->idle_clients);
    sb_status status = self->idle_clients
                           ? workers_create(httpd_loop(http), 1, &self->finder, error)
                           : SB_FAIL_NOMEM(error);
    if (status == SB_OK && options->mode != MODE_REPLAY)
        status = workers_create(httpd_loop(http), options->connections, &self->fetchers, error);
    if (status == SB_OK)
        *out = self;
    else
        proxy_free(self);
    return status;
}

void proxy_free(proxy *self) {
    if (!self)
        return;
    workers_free(self->finder);
    workers_free(self->fetchers);
    for (size_t i = 0; self->idle_clients && i < self->idle_count; i++)
        http_client_free(self->idle_clients[i]);
    sb_free(self->idle_clients);
    pthread_mutex_destroy(&self->lock);
    sb_free(self);
}

proxy_counts proxy_count(const proxy *self) {
    return self->counts;
}
