#include "server/api.h"

#include "base/alloc.h"
#include "server/call.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>
#include <strings.h>

enum { STARTER_THREADS = 8, LARGE_STARTER_THREADS = 2, PUMP_THREADS = 3 };

struct api {
    httpd *http;
    call_context calls;
    unsigned char key_hash[SHA256_DIGEST_LENGTH];
};

static void hash_key(const char *key, unsigned char hash[SHA256_DIGEST_LENGTH]) {
    SHA256((const unsigned char *)key, strlen(key), hash);
}

sb_status api_create(httpd *http, const api_options *options, api **out, sb_error *error) {
    *out = NULL;
    api *self = SB_NEW(api);
    if (!self)
        return SB_FAIL_NOMEM(error);
    self->http = http;
    if (options->key)
        hash_key(options->key, self->key_hash);
    call_context *calls = &self->calls;
    calls->options = *options;
    calls->loop = httpd_loop(http);
    sb_status status = workers_create(calls->loop, STARTER_THREADS, &calls->starters, error);
    if (status == SB_OK)
        status = workers_create(calls->loop, LARGE_STARTER_THREADS, &calls->large_starters, error);
    if (status == SB_OK)
        status = workers_create(calls->loop, PUMP_THREADS, &calls->pumps, error);
    if (status == SB_OK && options->audit)
        status = workers_create(calls->loop, 1, &calls->recorder, error);
    if (status == SB_OK)
        *out = self;
    else
        api_free(self);
    return status;
}

void api_free(api *self) {
    if (!self)
        return;
    workers_free(self->calls.starters);
    workers_free(self->calls.large_starters);
    workers_free(self->calls.pumps);
    workers_free(self->calls.recorder);
    sb_free(self);
}

/* Hashes are compared, so that the time tells neither the key's bytes nor its length. */
static bool is_authorized(const api *self, const httpd_exchange *exchange) {
    static const char scheme[] = "Bearer ";
    if (!self->calls.options.key)
        return true;
    const char *header = httpd_header(exchange, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return false;
    const char *key = header + strlen(scheme);
    unsigned char hash[SHA256_DIGEST_LENGTH];
    hash_key(key + strspn(key, " "), hash);
    return CRYPTO_memcmp(hash, self->key_hash, sizeof hash) == 0;
}

/* Replies with 405 if the method is another. */
static bool require_method(httpd_exchange *exchange, const char *allowed) {
    const char *method = httpd_method(exchange);
    bool is_get = strcmp(allowed, "GET") == 0;
    if (strcmp(method, allowed) == 0 || (is_get && strcmp(method, "HEAD") == 0))
        return true;
    httpd_add_header(exchange, "Allow", is_get ? "GET, HEAD" : allowed);
    httpd_reply_error(exchange, 405, "method_not_allowed", "%s takes %s, not %s",
                      httpd_path(exchange), allowed, method);
    return false;
}

static void reply_with_text(httpd_exchange *exchange, const char *content_type, sb_buffer *text) {
    struct evbuffer *body = evbuffer_new();
    if (!body || text->failed || evbuffer_add(body, text->bytes, text->length) != 0)
        httpd_reply_no_memory(exchange);
    else
        httpd_reply(exchange, 200, content_type, body);
    if (body)
        evbuffer_free(body);
    sb_buffer_free(text);
}

static void serve_health(httpd_exchange *exchange) {
    if (!require_method(exchange, "GET"))
        return;
    sb_buffer text = {0};
    sb_buffer_append_text(&text, "{\"status\":\"ok\"}");
    reply_with_text(exchange, "application/json", &text);
}

static void serve_metrics(const api *self, httpd_exchange *exchange) {
    if (!require_method(exchange, "GET"))
        return;
    sb_buffer text = {0};
    metrics_write(&text, &self->calls.metrics, self->calls.options.engine, self->http);
    reply_with_text(exchange, "text/plain; version=0.0.4; charset=utf-8", &text);
}

static void refuse_unknown_route(httpd_exchange *exchange) {
    const char *path = httpd_path(exchange);
    char versioned[64];
    snprintf(versioned, sizeof versioned, "/v1%s", path);
    httpd_reply_error(exchange, 404, "unknown_url", "there is no route %s %.200s%s",
                      httpd_method(exchange), path,
                      sb_openai_route(versioned) ? "; the base URL must end in /v1" : "");
}

static void serve_route(api *self, httpd_exchange *exchange, const sb_route *route) {
    if (!require_method(exchange, route->method))
        return;
    uint32_t limit = self->calls.options.max_queue;
    if (strcmp(route->method, "POST") == 0 && self->calls.metrics.requests_in_progress >= limit) {
        httpd_add_header(exchange, "Retry-After", "1");
        httpd_reply_error(exchange, 429, "queue_full",
                          "the queue is full at %u requests (--max-queue); try again", limit);
        return;
    }
    call_begin(&self->calls, exchange, route);
}

void api_handle(void *context, httpd_exchange *exchange) {
    api *self = context;
    const char *path = httpd_path(exchange);
    const sb_route *route = sb_openai_route(path);
    if (strcmp(path, "/health") == 0) {
        serve_health(exchange);
    } else if (!is_authorized(self, exchange)) {
        httpd_add_header(exchange, "WWW-Authenticate", "Bearer");
        httpd_reply_error(exchange, 401, "invalid_api_key",
                          "the API key is missing or wrong; send it as Authorization: Bearer KEY");
    } else if (strcmp(path, "/metrics") == 0) {
        serve_metrics(self, exchange);
    } else if (route) {
        serve_route(self, exchange, route);
    } else {
        refuse_unknown_route(exchange);
    }
}
