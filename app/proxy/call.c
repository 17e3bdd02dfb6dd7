/* A request is looked up on one worker, so that repeats keep their order, and fetched on another if
 * it has no cassette. A client that leaves does not stop the fetch: a test that reads only the
 * start of a stream needs its cassette too. */
#include "proxy/call.h"

#include "base/alloc.h"
#include "base/arena.h"
#include "files/log.h"
#include "proxy/cassette.h"
#include "proxy/headers.h"
#include "proxy/recording.h"
#include "proxy/request.h"

#include <string.h>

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
    proxy_calls *owner;
    httpd_exchange *exchange;
    worker_task task;

    wire_request sent; /* a copy in `memory`, since an exchange may be read only on the loop */
    sb_arena memory;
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
    sb_arena_free(&self->memory);
    json_decref(self->sent.headers);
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
    const proxy_calls *owner = self->owner;
    const match_rules *rules = &owner->options.cassettes.rules;
    secrets *known = &self->outgoing.secrets;
    json_t **record = &self->recording.record;
    if (shelf_has_loose(owner->shelf))
        SB_TRY(request_loose_key(&self->sent, rules, known, &self->request.loose, &self->error));
    SB_TRY(request_describe(&self->sent, rules, known, record, &self->error));
    return key_of(*record, rules, &self->request.exact, &self->error);
}

static void look_up(void *context) {
    call *self = context;
    const proxy_calls *owner = self->owner;
    sb_status status = identify(self);
    if (status != SB_OK) {
        self->outcome = status == SB_ERR_ARGUMENT ? OUTCOME_TOO_LARGE : OUTCOME_FAILED;
        return;
    }
    const char *path = shelf_next(owner->shelf, &self->request);
    if (path) {
        replay(self, path);
    } else if (owner->options.cassettes.mode == MODE_REPLAY) {
        self->outcome = OUTCOME_MISSED;
        sb_buffer_printf(&self->explanation, "no cassette for %s %s: ", self->sent.method,
                         json_string_value(json_object_get(self->recording.record, "url")));
        shelf_explain_miss(owner->shelf, &self->request, &self->explanation);
    } else if (!(self->slot = shelf_reserve(owner->shelf, &self->request))) {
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
    proxy_calls *owner = self->owner;
    const char *method = self->sent.method;
    bool has_body =
        self->sent.body_length || *method == 'P'; /* POST, PUT and PATCH state a length */
    http_request request = {.method = method,
                            .url = self->outgoing.url.bytes,
                            .headers = self->outgoing.headers,
                            .bearer_token = self->outgoing.key,
                            .body = has_body ? self->sent.body : NULL,
                            .body_length = self->sent.body_length,
                            .timeout = owner->options.timeout_seconds,
                            .cancel = &owner->cancelled};
    self->recording.secrets = &self->outgoing.secrets;
    self->recording.hidden = &owner->upstream.secrets;
    self->recording.origin = owner->upstream.shown.bytes;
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
    sb_status status = shelf_store(self->owner->shelf, &self->request, self->slot, &text,
                                   &self->cassette, &self->error);
    sb_buffer_free(&text);
    self->outcome = status == SB_OK ? OUTCOME_RECORDED : OUTCOME_FAILED;
}

static void fetch(void *context) {
    call *self = context;
    const proxy_calls *owner = self->owner;
    recording_result result = ask_upstream(self);
    bool is_silent = result == RECORDING_BROKEN && !self->recording.reply.status;
    const char *earlier = is_silent ? shelf_latest(owner->shelf, &self->request) : NULL;
    if (result == RECORDING_WHOLE) {
        store(self);
    } else if (result == RECORDING_REFUSED) {
        self->outcome = OUTCOME_REFUSED;
        upstream_explain_refusal(&owner->upstream, &self->outgoing, &self->recording.reply,
                                 &self->explanation);
        shelf_release(owner->shelf, &self->request, self->slot, FATE_REFUSED);
    } else if (earlier) {
        replay(self, earlier);
        shelf_release(owner->shelf, &self->request, self->slot, FATE_ANSWERED);
    } else {
        self->outcome = OUTCOME_UNREACHABLE;
        self->error = self->recording.error;
        sb_error_prefix(&self->error, "no whole reply from %s", owner->upstream.shown.bytes);
        shelf_release(owner->shelf, &self->request, self->slot, FATE_UNREACHABLE);
    }
}

/* ---- On the event loop ---- */

static void pass_headers(httpd_exchange *exchange, const sb_buffer *headers) {
    for (header each = {0}; headers_next(headers, &each);)
        if (header_goes_to_client(each.name) && strcmp(each.name, "content-type") != 0)
            httpd_add_header(exchange, each.name, each.value);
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
    struct evbuffer *copy = self->unsent.length && !self->unsent.failed ? evbuffer_new() : NULL;
    if (copy && evbuffer_add(copy, self->unsent.bytes, self->unsent.length) == 0) {
        httpd_stream(self->exchange, copy);
        sb_buffer_truncate(&self->unsent, 0);
    }
    if (copy)
        evbuffer_free(copy);
    pthread_mutex_unlock(&self->owner->lock);
}

static void send_reply(call *self, http_response *reply) {
    const char *type = http_header(reply, "content-type");
    reply->body.failed |= self->unsent.failed || self->unsent.length;
    if (!self->streaming && !reply->body.failed)
        pass_headers(self->exchange, &reply->headers);
    httpd_reply_text(self->exchange, reply->status, type ? type : "application/json", &reply->body);
}

static void finish(void *context) {
    call *self = context;
    proxy_counts *counts = &self->owner->counts;
    const struct {
        const char *name;
        uint64_t *count;
        int status; /* with `code`, for an error of the proxy's own */
        const char *code;
    } endings[] =
        {
            [OUTCOME_FAILED] = {"failed", &counts->failed, 500, "cassette_failed"},
            [OUTCOME_TOO_LARGE] = {"not recorded", &counts->not_recorded, 413, "request_too_large"},
            [OUTCOME_UNREACHABLE] = {"not recorded", &counts->not_recorded, 502, "upstream_failed"},
            [OUTCOME_MISSED] = {"missed", &counts->missed, 404, "cassette_miss"},
            [OUTCOME_REPLAYED] = {"replayed", .count = &counts->replayed},
            [OUTCOME_RECORDED] = {"recorded", .count = &counts->recorded},
            [OUTCOME_REFUSED] = {"not recorded", .count = &counts->not_recorded},
        },
      *ending = &endings[self->outcome];
    ++*ending->count;
    send_unsent(-1, 0, self);
    httpd_annotate(self->exchange, "%s%s%s", ending->name, self->cassette ? " " : "",
                   self->cassette ? self->cassette : "");
    if (!self->streaming)
        httpd_add_header(self->exchange, "X-Samebits-Cassette", ending->name);
    if (self->outcome == OUTCOME_FAILED) /* Each further try would be paid for, and lost too. */
        httpd_add_header(self->exchange, "X-Should-Retry", "false");
    const char *message =
        self->outcome < OUTCOME_MISSED ? self->error.message : sb_buffer_text(&self->explanation);
    if (*message)
        log_line("samebits: %s", message);
    if (ending->code)
        httpd_reply_error(self->exchange, ending->status, ending->code, "%s", message);
    else
        send_reply(self, &self->recording.reply);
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
    proxy_calls *self = context;
    if (httpd_is_aborting(self->http))
        self->cancelled = true;
}

static const char *keep(call *self, const char *text) {
    return sb_arena_strndup(&self->memory, text ? text : "", text ? strlen(text) : 0);
}

static bool copy_request(call *self) {
    const proxy_calls *owner = self->owner;
    const httpd_exchange *from = self->exchange;
    size_t length = evbuffer_get_length(httpd_body(from));
    char *body = sb_arena_alloc(&self->memory, length + 1, 1);
    wire_request *sent = &self->sent;
    *sent = (wire_request){.method = httpd_method(from),
                           .path = httpd_path(from),
                           .query = keep(self, httpd_query(from)),
                           .content_type = keep(self, httpd_header(from, "Content-Type")),
                           .content_encoding = keep(self, httpd_header(from, "Content-Encoding")),
                           .body = body,
                           .body_length = length,
                           .most_bytes = owner->max_body_bytes,
                           .headers = json_object()};
    self->wake = event_new(httpd_loop(owner->http), -1, 0, send_unsent, self);
    if (!body || !sent->query || !sent->content_type || !sent->content_encoding || !sent->headers ||
        !self->wake)
        return false;
    evbuffer_remove(httpd_body(from), body, length);
    const struct evkeyval *each;
    TAILQ_FOREACH (each, httpd_headers(from), next)
        if (request_is_matched_by(&owner->options.cassettes.rules, each->key) &&
            !headers_collect(sent->headers, each->key, each->value))
            return false;
    return upstream_address(&owner->upstream, from, &self->outgoing, NULL) == SB_OK;
}

static bool refuse(const proxy_calls *self, httpd_exchange *exchange) {
    const char *method = httpd_method(exchange), *via = httpd_header(exchange, "Via");
    if (strstr("CONNECT TRACE UNKNOWN", method) || *httpd_path(exchange) != '/')
        httpd_reply_error(exchange, 405, "method_not_allowed",
                          "give the client this proxy as its base URL, not as its HTTP proxy");
    else if (via && strcmp(via, self->upstream.via) == 0)
        httpd_reply_error(exchange, 508, "proxy_loop", "--upstream leads back to this proxy");
    else
        return false;
    return true;
}

void proxy_call_begin(void *context, httpd_exchange *exchange) {
    proxy_calls *owner = context;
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
