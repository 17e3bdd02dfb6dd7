#include "measure/endpoint/transport.h"

#include "measure/endpoint/credentials.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool drop_suffix(sb_buffer *text, const char *suffix) {
    size_t length = strlen(suffix);
    bool found = text->length >= length && strcmp(text->bytes + text->length - length, suffix) == 0;
    if (found)
        sb_buffer_truncate(text, text->length - length);
    return found;
}

/* People paste a route's whole URL, or the bare host, as often as the base. */
sb_status transport_locate(transport *way, sb_error *error) {
    const char *url = way->options.url;
    bool has_scheme = strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0;
    const char *host = has_scheme ? strstr(url, "//") + 2 : "";
    const char *path = host + strcspn(host, "/?");
    if (path == host || strchr(url, ' '))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "'%s' is not a base URL, such as http://localhost:8000/v1",
                       strpbrk(url, "@?") ? "..." : url); /* it may hold a password or a key */
    way->query = path + strcspn(path, "?");
    sb_buffer_append(&way->base, url, (size_t)(way->query - url));
    while (drop_suffix(&way->base, "/"))
        continue;
    if (way->base.length == (size_t)(path - url))
        sb_buffer_append_text(&way->base, "/v1");
    else if (!drop_suffix(&way->base, "/chat/completions"))
        drop_suffix(&way->base, "/completions");
    if (way->base.failed)
        return SB_FAIL_NOMEM(error);

    const char *after_credentials = path;
    while (after_credentials > host && after_credentials[-1] != '@')
        after_credentials--;
    sb_buffer_printf(&way->shown, "%.*s%s", (int)(host - url), url,
                     way->base.bytes + (after_credentials - url));
    return way->shown.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

void transport_free(transport *way) {
    sb_buffer_free(&way->base);
    sb_buffer_free(&way->shown);
}

static sb_status send_locally(sb_openai *service, const char *path, const sb_buffer *body,
                              http_response *response, sb_error *error) {
    sb_exchange *exchange;
    sb_exchange_options options = {.form = SB_REPLY_WHOLE};
    SB_TRY(sb_exchange_start(service, path, body ? body->bytes : "", body ? body->length : 0,
                             &options, &exchange, error));
    sb_reply reply = sb_exchange_pump(exchange);
    while (!reply.done)
        reply = sb_exchange_wait(exchange);
    response->status = reply.status;
    sb_buffer_append(&response->body, reply.body.bytes, reply.body.length);
    sb_exchange_free(exchange);
    return response->body.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

static sb_status send_remotely(const transport *way, http_client *client, const char *url,
                               const sb_buffer *body, http_response *reply, sb_error *error) {
    http_request request = {
        .method = body ? "POST" : "GET",
        .url = url,
        .headers = way->options.headers,
        .bearer_token = way->options.key.value,
        .body = body ? body->bytes : NULL,
        .body_length = body ? body->length : 0,
        .follow = HTTP_FOLLOW_SAME_ORIGIN, /* any header may hold a credential */
        .timeout = way->options.timeout,
        .cancel = way->options.cancel,
    };
    sb_status status = http_send(client, &request, reply, error);
    credentials_mask(&way->options, http_succeeded(reply), reply->body.bytes, reply->body.length);
    if (status == SB_ERR_SYSTEM)
        sb_error_prefix(error, "no reply from %s", way->shown.bytes);
    return status;
}

sb_status transport_send(const transport *way, http_client *client, const char *route,
                         const sb_buffer *body, http_response *reply, sb_error *error) {
    *reply = (http_response){0};
    if (way->options.cancel && *way->options.cancel)
        return SB_FAIL(error, SB_ERR_CANCELLED, "the request was cancelled");
    sb_openai *service = way->options.service;
    sb_buffer url = {0};
    sb_buffer_printf(&url, "%s%s%s", service ? "/v1" : way->base.bytes, route,
                     service ? "" : way->query);
    sb_status status = url.failed || (body && body->failed) ? SB_FAIL_NOMEM(error)
                       : service ? send_locally(service, url.bytes, body, reply, error)
                                 : send_remotely(way, client, url.bytes, body, reply, error);
    sb_buffer_free(&url);
    return status;
}

static void append_advice(const transport *way, int status, sb_buffer *message) {
    char about_key[200] = "check the key in --header or the URL";
    if (way->options.key.value || !credentials_are_given(&way->options))
        api_key_advise(&way->options.key, about_key, sizeof about_key);
    else if (way->options.key.withheld)
        snprintf(about_key, sizeof about_key,
                 "check the key in --header or the URL; %s is sent beside it only if "
                 "--api-key-env names it",
                 way->options.key.variable);
    if (status == 401 || (status == 403 && way->options.key.withheld))
        sb_buffer_printf(message, " (%s)", about_key);
    else if (status == 404)
        sb_buffer_append_text(message, " (check --model, and the URL: it usually ends in /v1)");
    else if (status / 100 == 3)
        sb_buffer_append_text(message, " (a redirect to another origin is not followed)");
}

sb_status transport_refusal(const transport *way, const char *route, const http_response *reply,
                            int status, sb_error *error) {
    bool is_servers_fault = status >= 500 || status == 408 || status == 409 || status == 429;
    sb_status failure = is_servers_fault ? SB_ERR_SYSTEM : SB_ERR_ARGUMENT;
    sb_buffer message = {0};
    if (!way->options.service)
        sb_buffer_printf(&message,
                         "%s %d from %s%s: ", http_succeeded(reply) ? "error" : "HTTP status",
                         status, way->shown.bytes, route);
    completion_append_error(&message, sb_buffer_text(&reply->body), reply->body.length);
    credentials_mask(&way->options, false, message.bytes, message.length); /* escapes are gone */
    if (!way->options.service)
        append_advice(way, status, &message);
    sb_error_set(error, failure, "%s", sb_buffer_text(&message));
    sb_buffer_free(&message);
    return failure;
}
