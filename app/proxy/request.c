#include "proxy/request.h"

#include "base/utf8.h"
#include "files/shallow_json.h"
#include "net/http.h"
#include "proxy/cassette.h"
#include "proxy/compression.h"
#include "proxy/forms.h"
#include "proxy/scrub.h"
#include "json/nesting.h"
#include "json/size.h"

#include <string.h>
#include <strings.h>

enum { MOST_VALUES = 500000, MOST_TOKEN_IDS = 4 << 20 };

bool request_is_matched_by(const match_rules *rules, const char *header) {
    for (size_t i = 0; i < rules->header_count; i++)
        if (strcasecmp(header, rules->headers[i]) == 0)
            return true;
    const char *last_word = strrchr(header, '-');
    return (last_word && strcasecmp(last_word, "-beta") == 0) ||
           strcasecmp(header, "anthropic-version") == 0;
}

static bool has_type(const wire_request *request, const char *type) {
    return strncasecmp(request->content_type, type, strlen(type)) == 0;
}

/* The parser reads no further. What follows, as in JSON Lines, makes the body a text. */
static size_t length_of_first_container(const char *body, size_t length) {
    size_t at = sb_utf8_bom_length(body, length);
    while (at < length && sb_is_json_space(body[at]))
        at++;
    if (at == length || (body[at] != '{' && body[at] != '['))
        return 0;
    sb_nesting nesting = {0};
    do
        sb_nesting_step(&nesting, body[at++]);
    while (at < length && nesting.depth);
    return at;
}

static size_t count_in_body(const wire_request *request, const char *mark) {
    const char *end = request->body + request->body_length;
    size_t count = 0, size = strlen(mark);
    for (const char *at = request->body; (at = memmem(at, (size_t)(end - at), mark, size)); at++)
        count++;
    return count;
}

/* Parsed, a value can take a hundred times its bytes. Nor can such a body be kept as text, where
 * the rule for secrets would not see its structure. */
static sb_status check_size(const wire_request *request, sb_error *error) {
    size_t json_length = length_of_first_container(request->body, request->body_length);
    sb_json_size size = sb_json_measure(request->body, json_length);
    if (size.values > MOST_VALUES)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the body has %zu JSON values, and the limit is %d",
                       size.values, MOST_VALUES);
    if (size.token_ids > MOST_TOKEN_IDS)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "the body has %zu JSON values that are token ids, and the limit is %d",
                       size.token_ids, MOST_TOKEN_IDS);
    size_t fields = 0;
    if (has_type(request, "multipart/form-data"))
        fields = count_in_body(request, "\r\n--");
    else if (has_type(request, "application/x-www-form-urlencoded") &&
             !strchr("{[", *request->body))
        fields = count_in_body(request, "&") + 1;
    if (fields > MOST_VALUES)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the form has %zu fields, and the limit is %d",
                       fields, MOST_VALUES);
    return SB_OK;
}

/* JSON is tried whatever the stated type, since `curl -d` calls everything a form. */
static json_t *read_body(const wire_request *request, secrets *found, const char **encoding) {
    const char *body = request->body;
    size_t length = request->body_length;
    json_t *value = length ? shallow_json_parse(body, length) : json_null();
    *encoding = NULL;
    if (value)
        return value;
    if (has_type(request, "multipart/form-data"))
        value = form_read_multipart(request->content_type, body, length);
    else if (has_type(request, "application/x-www-form-urlencoded") && !strchr("{[", *body) &&
             !memchr(body, '\0', length))
        value = form_read_query(body, length);
    *encoding = "form";
    secrets_take(found, value);
    if (value)
        return value;
    *encoding = "text";
    if ((value = json_stringn(body, length)))
        return value;
    *encoding = "digest";
    return form_digest(body, length);
}

static void write_url(sb_buffer *url, scrubber *scrub, const char *path, json_t *query) {
    sb_buffer ascii = {0};
    http_append_escaped(&ascii, path, "/%:@!$&'()*+,;=");
    scrub_text(scrub, url, sb_buffer_text(&ascii), ascii.length);
    url->failed |= ascii.failed || !query;
    sb_buffer_free(&ascii);
    scrub_form(scrub, query);
    if (json_object_size(query)) {
        sb_buffer_append_byte(url, '?');
        form_write_query(url, query);
    }
}

/* The secrets of a query or a form go name and all, so that a replay matches with any or none. */
static sb_status describe(const wire_request *request, const match_rules *rules,
                          const secrets *known, secrets *found, json_t **record, sb_error *error) {
    SB_TRY(check_size(request, error));
    const char *encoding;
    json_t *query = form_read_query(request->query, strlen(request->query));
    secrets_take(found, query);
    json_t *body = read_body(request, found, &encoding);
    json_t *headers = request->headers ? json_deep_copy(request->headers) : json_object();

    scrubber scrub = key_scrubber(rules);
    scrub.known = known;
    scrub.found = found;
    (encoding && strcmp(encoding, "form") == 0 ? scrub_form : scrub_value)(&scrub, body);
    scrub_value(&scrub, headers);
    sb_buffer url = {0};
    write_url(&url, &scrub, request->path, query);
    *record = json_pack(
        "{s:i, s:b, s:s, s:s, s:O*, s:O*, s:s*, s:o}", "version", CASSETTE_VERSION, "exact", true,
        "method", request->method, "url", url.failed || !headers ? NULL : url.bytes, "scrubbed",
        scrub.changed ? json_true() : NULL, "request_headers",
        json_object_size(headers) ? headers : NULL, "request_encoding", encoding, "request", body);
    sb_buffer_free(&url);
    json_decref(query);
    json_decref(headers);
    return key_check_scrubbed(&scrub, record, error);
}

sb_status request_describe(const wire_request *request, const match_rules *rules, secrets *known,
                           json_t **record, sb_error *error) {
    wire_request plain = *request;
    sb_buffer expanded = {0};
    *record = NULL;
    if (compression_undo(request->content_encoding, request->body, request->body_length,
                         request->most_bytes, &expanded)) {
        plain.body = sb_buffer_text(&expanded);
        plain.body_length = expanded.length;
    }
    sb_status status = expanded.failed ? SB_FAIL_NOMEM(error)
                                       : describe(&plain, rules, known, known, record, error);
    sb_buffer_free(&expanded);
    return status;
}

sb_status request_loose_key(const wire_request *request, const match_rules *rules,
                            const secrets *known, request_key *out, sb_error *error) {
    wire_request bare = *request;
    bare.headers = NULL;
    json_t *record;
    out->value = NULL;
    SB_TRY(describe(&bare, rules, known, NULL, &record, error));
    sb_status status = key_of_rounded(record, rules, out, error);
    json_decref(record);
    return status;
}
