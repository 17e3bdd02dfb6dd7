#include "proxy/key.h"

#include "base/alloc.h"
#include "base/util.h"
#include "files/shallow_json.h"
#include "proxy/forms.h"
#include "proxy/numbers.h"

#include <stdio.h>
#include <string.h>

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

sb_status key_check_field(const char *field, sb_error *error) {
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

/* ---- One spelling ---- */

typedef json_t *number_reader(const char *spelling);

/* Members are sorted, but for a schema's "properties": a model writes those in their order. NULL
 * without memory, or for NULL. */
static json_t *canonical_copy(const json_t *value, number_reader *read, bool keeps_order) {
    if (sb_json_spelling(value))
        return read(sb_json_spelling(value));
    if (!json_is_array(value) && !json_is_object(value))
        return json_copy((json_t *)value);
    json_t *copy = json_is_array(value) ? json_array() : json_object();
    const char **names = json_is_object(value) ? form_list_names(value, !keeps_order) : NULL;
    bool failed = json_is_object(value) && !names;
    for (size_t i = 0; i < json_array_size(value); i++)
        failed |=
            json_array_append_new(copy, canonical_copy(json_array_get(value, i), read, false));
    for (size_t i = 0; names && names[i]; i++) {
        bool are_properties = !keeps_order && strcmp(names[i], "properties") == 0;
        json_t *member = canonical_copy(json_object_get(value, names[i]), read, are_properties);
        failed |= json_object_set_new_nocheck(copy, names[i], member);
    }
    sb_free(names);
    if (!failed)
        return copy;
    json_decref(copy);
    return NULL;
}

/* ---- The key ---- */

scrubber key_scrubber(const match_rules *rules) {
    return (scrubber){
        .patterns = rules->patterns, .pattern_count = rules->pattern_count, .side = SCRUB_REQUEST};
}

sb_status key_check_scrubbed(const scrubber *scrub, json_t **value, sb_error *error) {
    if (scrub->failure.status == SB_OK)
        return *value ? SB_OK : SB_FAIL_NOMEM(error);
    json_decref(*value);
    *value = NULL;
    return SB_FAIL(error, scrub->failure.status, "--scrub: %s", scrub->failure.message);
}

/* The parts of a request, still shared with the record. A text may be JSON that 0.1.0 could not
 * parse, such as a message with half an emoji. */
static json_t *gather_parts(const json_t *record) {
    const char *method = json_string_value(json_object_get(record, "method"));
    const char *url = json_string_value(json_object_get(record, "url"));
    size_t path_length = strcspn(url, "?");
    const char *query = url + path_length + (url[path_length] != '\0');
    json_t *body = sb_json_member(record, "request"), *parsed = NULL;
    json_t *encoding = sb_json_member(record, "request_encoding");
    if (sb_json_is_text(encoding, "text") && json_is_string(body))
        parsed = shallow_json_parse(json_string_value(body), json_string_length(body));
    json_t *parts =
        json_pack("{s:s, s:s%, s:o, s:O*, s:O*, s:O*}", "method", method ? method : "POST", "path",
                  url, path_length, "query", form_read_query(query, strlen(query)), "request",
                  parsed ? parsed : body, "request_encoding", parsed ? NULL : encoding,
                  "request_headers", sb_json_member(record, "request_headers"));
    json_decref(parsed);
    return parts;
}

/* Secrets go first, since a field to ignore may be what tells one. */
static void apply_rules(json_t *parts, const match_rules *rules, scrubber *scrub) {
    static const char *const names[] = {"path", "query", "request", "request_headers"};
    bool has_form = sb_json_is_text(json_object_get(parts, "request_encoding"), "form");
    for (size_t i = 0; i < SB_COUNT(names); i++) {
        json_t *part = json_object_get(parts, names[i]);
        if (strcmp(names[i], "query") == 0 || (has_form && strcmp(names[i], "request") == 0)) {
            secrets_take(NULL, part);
            scrub_form(scrub, part);
        } else {
            scrub_value(scrub, part);
        }
        for (size_t j = 0; j < rules->ignored_count; j++)
            remove_field(part, rules->ignored[j]);
        if (json_is_object(part) && !json_object_size(part) && strcmp(names[i], "request") != 0)
            json_object_del(parts, names[i]);
    }
}

static sb_status compute(const json_t *record, const match_rules *rules, number_reader *read,
                         request_key *out, sb_error *error) {
    json_t *parts = gather_parts(record);
    out->value = canonical_copy(parts, read, false);
    json_decref(parts);
    scrubber scrub = key_scrubber(rules);
    apply_rules(out->value, rules, &scrub);
    SB_TRY(key_check_scrubbed(&scrub, &out->value, error));
    sb_buffer text = {0};
    shallow_json_write(&text, out->value);
    sha256_hex(sb_buffer_text(&text), text.length, out->hash);
    bool failed = text.failed;
    sb_buffer_free(&text);
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

sb_status key_of(const json_t *record, const match_rules *rules, request_key *out,
                 sb_error *error) {
    return compute(record, rules, number_canonical, out, error);
}

sb_status key_of_rounded(const json_t *record, const match_rules *rules, request_key *out,
                         sb_error *error) {
    return compute(record, rules, number_canonical_rounded, out, error);
}
