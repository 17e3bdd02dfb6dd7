#include "proxy/upstream.h"

#include "base/alloc.h"
#include "files/shallow_json.h"
#include "net/supervisor.h"
#include "proxy/forms.h"
#include "proxy/headers.h"

#include <event2/http.h>
#include <openssl/evp.h>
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

static bool take_parts(const struct evhttp_uri *uri, upstream *out) {
    const char *user = evhttp_uri_get_userinfo(uri), *path = evhttp_uri_get_path(uri);
    const char *scheme = evhttp_uri_get_scheme(uri), *query = evhttp_uri_get_query(uri);
    char port[16] = "";
    if (evhttp_uri_get_port(uri) >= 0)
        snprintf(port, sizeof port, ":%d", evhttp_uri_get_port(uri));
    size_t path_length = strlen(path);
    while (path_length && path[path_length - 1] == '/')
        path_length--;
    out->has_user = user != NULL;
    if (user)
        add_user(&out->secrets, user);
    out->has_credential = add_query(&out->secrets, query ? query : "") || user;
    sb_buffer_printf(&out->origin, "%s://%s%s%s%s", scheme, user ? user : "", user ? "@" : "",
                     evhttp_uri_get_host(uri), port);
    sb_buffer_append(&out->path, path, path_length);
    sb_buffer_append_text(&out->query, query ? query : "");
    sb_buffer_printf(&out->shown, "%s://%s%s%s", scheme, evhttp_uri_get_host(uri), port,
                     sb_buffer_text(&out->path));
    return !out->secrets.values.failed && !out->origin.failed && !out->path.failed &&
           !out->query.failed && !out->shown.failed;
}

sb_status upstream_parse(const char *url, const char *key_variable, upstream *out,
                         sb_error *error) {
    *out = (upstream){0};
    snprintf(out->via, sizeof out->via, "1.1 samebits-%ld", (long)getpid());
    bool is_http = strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0;
    struct evhttp_uri *uri =
        is_http ? evhttp_uri_parse_with_flags(url, EVHTTP_URI_NONCONFORMANT) : NULL;
    sb_status status = SB_OK;
    if (!uri || !evhttp_uri_get_host(uri) || !*evhttp_uri_get_host(uri) || strchr(url, ' '))
        status = SB_FAIL(error, SB_ERR_ARGUMENT, /* not quoted: it may hold a password */
                         "--upstream must be a base URL, such as https://api.openai.com/v1");
    else if (!take_parts(uri, out))
        status = SB_FAIL_NOMEM(error);
    if (uri)
        evhttp_uri_free(uri);
    SB_TRY(status);
    SB_TRY(api_key_choose(out->shown.bytes, key_variable, &out->key, error));
    out->inherited_key = getenv("OPENAI_API_KEY");
    if (out->key.value)
        add_secret(&out->secrets, out->key.value);
    return out->secrets.values.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

void upstream_free(upstream *target) {
    sb_buffer_free(&target->origin);
    sb_buffer_free(&target->path);
    sb_buffer_free(&target->query);
    sb_buffer_free(&target->shown);
    sb_buffer_free(&target->secrets.values);
}

/* Our /v1 stands for the upstream's base path. Any other path is the same on both. */
static void write_url(sb_buffer *url, const upstream *target, const char *path, const char *query) {
    size_t length = strlen(base_path);
    bool is_based =
        target->path.length && strncmp(path, base_path, length) == 0 && strchr("/", path[length]);
    sb_buffer_printf(url, "%s%s%s", sb_buffer_text(&target->origin),
                     is_based ? target->path.bytes : "", is_based ? path + length : path);
    if (*query || target->query.length)
        sb_buffer_printf(url, "?%s%s%s", sb_buffer_text(&target->query),
                         *query && target->query.length ? "&" : "", query);
}

typedef struct {
    const upstream *target;
    outgoing *out;
    size_t count;
} header_copy;

static void add_line(header_copy *copy, const char *name, const char *value) {
    sb_buffer_printf(&copy->out->lines, "%s: %s", name, value);
    sb_buffer_append_byte(&copy->out->lines, '\0');
    copy->count++;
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

static void copy_header(void *context, const char *name, const char *value) {
    header_copy *copy = context;
    secrets_add_field(&copy->out->secrets, name, value);
    if (is_credential_name(name)) {
        if (is_misdirected(copy->target, value))
            return;
        copy->out->has_credential = true;
    }
    /* Clients send a key even if they were given none, and it would displace the URL's user. */
    bool displaces_user = copy->target->has_user && strcasecmp(name, "authorization") == 0;
    if (header_goes_upstream(name) && !displaces_user)
        add_line(copy, name, value);
}

sb_status upstream_address(const upstream *target, const httpd_exchange *exchange, outgoing *out,
                           sb_error *error) {
    *out = (outgoing){0};
    write_url(&out->url, target, httpd_path(exchange), httpd_query(exchange));
    sb_buffer_append(&out->secrets.values, sb_buffer_text(&target->secrets.values),
                     target->secrets.values.length);
    header_copy copy = {.target = target, .out = out};
    out->has_credential = add_query(&out->secrets, httpd_query(exchange)) || target->has_credential;
    httpd_each_header(exchange, copy_header, &copy);
    add_line(&copy, "Accept-Encoding", "identity");
    add_line(&copy, "Via", target->via);
    if (!httpd_header(exchange, "Content-Type"))
        add_line(&copy, "Content-Type", ""); /* or libcurl makes one up */

    /* A web page that was let in may replay, but must not get to spend the key. */
    if (target->lends_key && !out->has_credential && !httpd_header(exchange, "Origin") &&
        !httpd_header(exchange, "Sec-Fetch-Site"))
        out->key = target->key.value;

    out->headers = sb_alloc_zeroed(copy.count + 1, sizeof *out->headers);
    if (!out->headers || out->url.failed || out->lines.failed || out->secrets.values.failed)
        return SB_FAIL_NOMEM(error);
    const char *line = out->lines.bytes;
    for (size_t i = 0; i < copy.count; i++, line += strlen(line) + 1)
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
