#include "proxy/upstream.h"

#include "base/alloc.h"
#include "files/shallow_json.h"
#include "net/httpd/supervisor.h"
#include "proxy/forms.h"
#include "proxy/headers.h"

#include <event2/http.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char base_path[] = "/v1";

static void add_secret(secrets *known, const char *value) {
    secrets_add(known, value, strlen(value));
}

/* The password, and the form in which it is sent. */
static void add_user(secrets *known, const char *user) {
    size_t length;
    char *plain = evhttp_uridecode(user, false, &length);
    unsigned char *basic = plain ? sb_alloc(length / 3 + 2, 4) : NULL;
    if (basic) {
        add_secret(known, strchr(plain, ':') ? strchr(plain, ':') + 1 : plain);
        EVP_EncodeBlock(basic, (const unsigned char *)plain, (int)length);
        add_secret(known, (const char *)basic);
    }
    known->values.failed |= !basic;
    sb_free(basic);
    free(plain);
}

static bool add_query(secrets *known, const char *query) {
    json_t *fields = form_read_query(query, strlen(query));
    bool had_credential = secrets_take(known, fields);
    known->values.failed |= !fields;
    json_decref(fields);
    return had_credential;
}

sb_status upstream_parse(const char *url, const char *key_variable, upstream *out,
                         sb_error *error) {
    *out = (upstream){0};
    snprintf(out->via, sizeof out->via, "1.1 samebits-%ld", (long)getpid());
    sb_status status = url_parse(url, &out->url, error);
    if (status == SB_ERR_ARGUMENT) /* not quoted: it may hold a password */
        return SB_FAIL(error, status,
                       "--upstream must be a base URL, such as https://api.openai.com/v1");
    SB_TRY(status);
    if (out->url.user.length)
        add_user(&out->secrets, out->url.user.bytes);
    out->has_credential =
        add_query(&out->secrets, sb_buffer_text(&out->url.query)) || out->url.user.length;
    sb_buffer_printf(&out->shown, "%s%s", out->url.shown_origin.bytes,
                     sb_buffer_text(&out->url.path));
    if (out->shown.failed)
        return SB_FAIL_NOMEM(error);
    SB_TRY(api_key_choose(out->shown.bytes, key_variable, &out->key, error));
    out->inherited_key = getenv("OPENAI_API_KEY");
    if (out->key.value)
        add_secret(&out->secrets, out->key.value);
    return out->secrets.values.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

void upstream_free(upstream *target) {
    url_free(&target->url);
    sb_buffer_free(&target->shown);
    sb_buffer_free(&target->secrets.values);
}

/* Our /v1 stands for the upstream's base path. Any other path is the same on both. */
static void write_url(sb_buffer *url, const url_parts *target, const char *path,
                      const char *query) {
    size_t length = strlen(base_path);
    bool is_based =
        target->path.length && strncmp(path, base_path, length) == 0 && strchr("/", path[length]);
    sb_buffer_printf(url, "%s%s%s", sb_buffer_text(&target->origin),
                     is_based ? target->path.bytes : "", is_based ? path + length : path);
    if (*query || target->query.length)
        sb_buffer_printf(url, "?%s%s%s", sb_buffer_text(&target->query),
                         *query && target->query.length ? "&" : "", query);
}

static void add_line(outgoing *out, const char *name, const char *value) {
    sb_buffer_printf(&out->lines, "%s: %s", name, value);
    sb_buffer_append_byte(&out->lines, '\0');
    out->header_count++;
}

/* A client sends OPENAI_API_KEY, or the stand-in for it, without knowing where the proxy leads. */
static bool is_misdirected(const upstream *target, const char *credential) {
    const char *space = strrchr(credential, ' '), *key = space ? space + 1 : credential;
    if (target->key.value && strcmp(key, target->key.value) == 0)
        return false;
    if (strcmp(key, SUPERVISOR_STAND_IN_KEY) == 0)
        return target->key.value != NULL;
    return *key && target->inherited_key && strcmp(key, target->inherited_key) == 0;
}

static void copy_header(const upstream *target, outgoing *out, const char *name,
                        const char *value) {
    secrets_add_field(&out->secrets, name, value);
    if (is_credential_name(name)) {
        if (is_misdirected(target, value))
            return;
        out->has_credential = true;
    }
    /* Clients send a key even if they were given none, and it would displace the URL's user. */
    bool displaces_user = target->url.user.length && strcasecmp(name, "authorization") == 0;
    if (header_goes_upstream(name) && !displaces_user)
        add_line(out, name, value);
}

sb_status upstream_address(const upstream *target, const httpd_exchange *exchange, outgoing *out,
                           sb_error *error) {
    *out = (outgoing){0};
    write_url(&out->url, &target->url, httpd_path(exchange), httpd_query(exchange));
    sb_buffer_append(&out->secrets.values, sb_buffer_text(&target->secrets.values),
                     target->secrets.values.length);
    out->has_credential = add_query(&out->secrets, httpd_query(exchange)) || target->has_credential;
    const struct evkeyval *each;
    TAILQ_FOREACH (each, httpd_headers(exchange), next)
        copy_header(target, out, each->key, each->value);
    add_line(out, "Accept-Encoding", "identity");
    add_line(out, "Via", target->via);
    if (!httpd_header(exchange, "Content-Type"))
        add_line(out, "Content-Type", ""); /* or libcurl makes one up */

    /* A web page that was let in may replay, but must not get to spend the key. */
    if (target->lends_key && !out->has_credential && !httpd_header(exchange, "Origin") &&
        !httpd_header(exchange, "Sec-Fetch-Site"))
        out->key = target->key.value;

    out->headers = sb_alloc_zeroed(out->header_count + 1, sizeof *out->headers);
    if (!out->headers || out->url.failed || out->lines.failed || out->secrets.values.failed)
        return SB_FAIL_NOMEM(error);
    const char *line = out->lines.bytes;
    for (size_t i = 0; i < out->header_count; i++, line += strlen(line) + 1)
        out->headers[i] = line;
    return SB_OK;
}

void outgoing_free(outgoing *request) {
    sb_buffer_free(&request->url);
    sb_buffer_free(&request->lines);
    sb_buffer_free(&request->secrets.values);
    sb_free(request->headers);
}

static void add_to_message(sb_buffer *body, const char *advice) {
    json_t *reply = shallow_json_parse(body->bytes, body->length);
    json_t *error = json_object_get(reply, "error"), *nested = json_object_get(error, "message");
    json_t *message = nested ? nested : error;
    sb_buffer text = {0};
    if (json_is_string(message) && !sb_json_spelling(message))
        sb_buffer_printf(&text, "%s (samebits proxy: %s)", json_string_value(message), advice);
    if (text.length && !text.failed && json_string_set_nocheck(message, text.bytes) == 0) {
        sb_buffer_truncate(body, 0);
        shallow_json_write(body, reply);
    }
    sb_buffer_free(&text);
    json_decref(reply);
}

void upstream_explain_refusal(const upstream *target, const outgoing *request, http_response *reply,
                              sb_buffer *note) {
    if (reply->status != 401 || request->has_credential)
        return;
    char advice[200] = "the proxy adds no key for a web page, nor on an open --host without "
                       "--api-key-env";
    if (request->key || !target->key.value)
        api_key_advise(&target->key, advice, sizeof advice);
    sb_buffer_printf(note, "%s answers 401: %s", target->shown.bytes, advice);
    if (target->key.withheld)
        add_to_message(&reply->body, advice);
}
