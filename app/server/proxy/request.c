#include "server/proxy/request.h"

#include "io/canonical_json.h"
#include "io/shallow_json.h"
#include "net/http.h"
#include "server/proxy/cassette.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* ---- The request's members of a cassette ---- */

static scrubber scrubber_for(const match_rules *rules, const secrets *known) {
    return (scrubber){.patterns = rules->patterns,
                      .pattern_count = rules->pattern_count,
                      .secrets = known,
                      .of_request = true};
}

static bool has_type(const wire_request *request, const char *type) {
    return strncasecmp(request->content_type, type, strlen(type)) == 0;
}

/* JSON is tried whatever the stated type, since `curl -d` calls everything a form. */
static json_t *read_body(const wire_request *request, secrets *known, const char **encoding) {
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
    secrets_take(known, value);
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
    scrub_value(scrub, query);
    if (json_object_size(query)) {
        sb_buffer_append_byte(url, '?');
        form_write_query(url, query);
    }
}

static sb_status pass_on_failure(const scrubber *scrub, json_t **value, sb_error *error) {
    if (scrub->failure.status == SB_OK)
        return *value ? SB_OK : SB_FAIL_NOMEM(error);
    json_decref(*value);
    *value = NULL;
    return SB_FAIL(error, scrub->failure.status, "--scrub: %s", scrub->failure.message);
}

sb_status request_describe(const wire_request *request, const match_rules *rules, secrets *known,
                           json_t **record, sb_error *error) {
    const char *encoding;
    json_t *query = form_read_query(request->query, strlen(request->query));
    secrets_take(known, query); /* name and all, so that a replay matches with any key or none */
    json_t *body = read_body(request, known, &encoding);

    scrubber scrub = scrubber_for(rules, known);
    sb_buffer url = {0};
    write_url(&url, &scrub, request->path, query);
    scrub_value(&scrub, body);
    *record = json_pack("{s:i, s:s, s:s, s:O*, s:s*, s:o}", "version", CASSETTE_VERSION, "method",
                        request->method, "url", url.failed ? NULL : url.bytes, "scrubbed",
                        scrub.changed ? json_true() : NULL, "request_encoding", encoding, "request",
                        body);
    sb_buffer_free(&url);
    json_decref(query);
    return pass_on_failure(&scrub, record, error);
}

/* ---- Fields to ignore ---- */

/* One step of a field: `name`, `.name`, `[2]`, or for every item, `[]`, `[*]` or `*`. */
typedef struct {
    const char *name, *rest; /* `rest` is NULL if the step is malformed */
    size_t length;
} field_step;

static field_step first_step(const char *field) {
    if (*field == '[') {
        size_t length = field[1] == '*' ? 1 : strspn(field + 1, "0123456789");
        const char *rest = field[1 + length] == ']' ? field + length + 2 : NULL;
        return length ? (field_step){field + 1, rest, length} : (field_step){"*", rest, 1};
    }
    field += *field == '.';
    size_t length = strcspn(field, ".[");
    return (field_step){field, length ? field + length : NULL, length};
}

sb_status request_check_field(const char *field, sb_error *error) {
    const char *rest = field;
    do
        rest = first_step(rest).rest;
    while (rest && *rest);
    return rest ? SB_OK
                : SB_FAIL(error, SB_ERR_ARGUMENT,
                          "'%s' is not a field such as user, metadata.run or messages[].name",
                          field);
}

static bool step_takes(field_step step, const char *name) {
    return (step.length == 1 && *step.name == '*') ||
           (strlen(name) == step.length && memcmp(name, step.name, step.length) == 0);
}

static void remove_field(json_t *value, const char *field) {
    field_step step = first_step(field);
    if (!step.rest)
        return;
    for (size_t i = json_array_size(value); i-- > 0;) {
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        if (step_takes(step, index) && *step.rest)
            remove_field(json_array_get(value, i), step.rest);
        else if (step_takes(step, index)) /* The items after it keep their numbers. */
            json_array_set_new(value, i, json_null());
        else if (!strchr("*0123456789", *step.name)) /* "messages.name" can mean one thing. */
            remove_field(json_array_get(value, i), field);
    }
    const char *name;
    json_t *member;
    void *next;
    json_object_foreach_safe (value, next, name, member) {
        if (step_takes(step, name) && *step.rest)
            remove_field(member, step.rest);
        else if (step_takes(step, name))
            json_object_del(value, name);
    }
}

/* ---- The key ---- */

static json_t *canonical_value(const json_t *record, const match_rules *rules, scrubber *scrub) {
    const char *url = json_string_value(json_object_get(record, "url"));
    size_t path_length = strcspn(url, "?");
    const char *after = url + path_length + (url[path_length] != '\0');
    json_t *path = json_stringn(url, path_length), *query = form_read_query(after, strlen(after));
    json_t *sent = sb_json_member(record, "request"), *body = canonical_json_copy(sent);
    for (size_t i = 0; i < rules->ignored_count; i++) {
        remove_field(body, rules->ignored[i]);
        remove_field(query, rules->ignored[i]);
    }
    scrub_value(scrub, path);
    scrub_value(scrub, query);
    scrub_value(scrub, body);

    const char *method = json_string_value(json_object_get(record, "method"));
    json_t *value = NULL;
    if (query && (body || !sent))
        value = json_pack("{s:s, s:O, s:O*, s:O*, s:O*}", "method", method ? method : "POST",
                          "path", path, "query", json_object_size(query) ? query : NULL, "request",
                          body, "request_encoding", sb_json_member(record, "request_encoding"));
    json_decref(path);
    json_decref(query);
    json_decref(body);
    return value;
}

sb_status request_canonical(const json_t *record, const match_rules *rules, canonical_request *out,
                            sb_error *error) {
    scrubber scrub = scrubber_for(rules, NULL);
    out->value = canonical_value(record, rules, &scrub);
    SB_TRY(pass_on_failure(&scrub, &out->value, error));
    sb_buffer text = {0};
    canonical_json_write(&text, out->value);
    sha256_hex(sb_buffer_text(&text), text.length, out->key);
    bool failed = text.failed;
    sb_buffer_free(&text);
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}
