#include "proxy/difference.h"

#include "base/util.h"
#include "files/shallow_json.h"

#include <string.h>

enum { MOST_SHOWN = 6, CONTEXT_BYTES = 24, EXCERPT_BYTES = 96, OTHER_ROUTE = 1000 };

typedef struct {
    double distance;
    size_t count;
    sb_buffer *out; /* NULL while only measuring */
    sb_buffer field;
} comparison;

static bool is_text(const json_t *value) {
    return json_is_string(value) && !sb_json_spelling(value);
}

static size_t shared_start(const json_t *a, const json_t *b) {
    size_t most = SB_MIN(json_string_length(a), json_string_length(b)), count = 0;
    const char *left = json_string_value(a), *right = json_string_value(b);
    while (count < most && left[count] == right[count])
        count++;
    return count;
}

/* The share of two texts that lies between their common start and their common end. */
static double changed_share(const json_t *a, const json_t *b) {
    size_t a_end = json_string_length(a), b_end = json_string_length(b);
    size_t total = a_end + b_end, start = shared_start(a, b);
    const char *left = json_string_value(a), *right = json_string_value(b);
    while (SB_MIN(a_end, b_end) > start && left[a_end - 1] == right[b_end - 1])
        a_end--, b_end--;
    return (double)(a_end + b_end - 2 * start) / (double)total;
}

static size_t character_start(const char *text, size_t at) {
    while (at && (text[at] & 0xC0) == 0x80)
        at--;
    return at;
}

static void append_excerpt(sb_buffer *out, const json_t *value, size_t around) {
    sb_buffer written = {0};
    if (!value)
        sb_buffer_append_text(&written, "nothing");
    else if (!is_text(value))
        shallow_json_write(&written, value);
    const char *text = is_text(value) ? json_string_value(value) : sb_buffer_text(&written);
    size_t length = is_text(value) ? json_string_length(value) : written.length;
    size_t start = character_start(text, around - SB_MIN(around, (size_t)CONTEXT_BYTES));
    size_t end = character_start(text, SB_MIN(start + EXCERPT_BYTES, length));
    sb_buffer_append_text(out, start ? "..." : "");
    if (is_text(value))
        sb_json_write_string(out, text + start, end - start, false);
    else
        sb_buffer_append(out, text, end);
    sb_buffer_append_text(out, end < length ? "..." : "");
    sb_buffer_free(&written);
}

static void note_difference(comparison *state, const json_t *recorded, const json_t *sent,
                            const char *lead) {
    bool are_texts = is_text(recorded) && is_text(sent);
    state->distance += are_texts ? 0.25 + 3 * changed_share(recorded, sent) : 1;
    if (++state->count > MOST_SHOWN || !state->out)
        return;
    /* A member of the body is named as --ignore would name it. */
    const char *field = sb_buffer_text(&state->field);
    field += strncmp(field, "request.", strlen("request.")) == 0 ? strlen("request.") : 0;
    size_t around = are_texts ? shared_start(recorded, sent) : 0;
    sb_buffer_printf(state->out, "\n  %.200s: recorded %s", field, lead);
    append_excerpt(state->out, recorded, around);
    sb_buffer_append_text(state->out, ", but got ");
    append_excerpt(state->out, sent, around);
}

/* The names that both have, in the order of the first. NULL without memory. */
static json_t *list_shared_names(const json_t *object, const json_t *other) {
    json_t *names = json_array(), *member;
    const char *name;
    json_object_foreach ((json_t *)object, name, member) {
        if (json_object_get(other, name))
            json_array_append_new(names, json_string_nocheck(name));
    }
    return names;
}

static void compare_order(comparison *state, const json_t *recorded, const json_t *sent) {
    json_t *before = list_shared_names(recorded, sent), *now = list_shared_names(sent, recorded);
    if (!json_equal(before, now))
        note_difference(state, before, now, "the order ");
    json_decref(before);
    json_decref(now);
}

static void compare(comparison *state, const json_t *recorded, const json_t *sent);

static void compare_member(comparison *state, const json_t *recorded, const json_t *sent,
                           const char *name) {
    size_t length = state->field.length;
    if (state->out)
        sb_buffer_printf(&state->field, "%s%s", length ? "." : "", name);
    if (strcmp(name, "properties") == 0)
        compare_order(state, json_object_get(recorded, name), json_object_get(sent, name));
    compare(state, json_object_get(recorded, name), json_object_get(sent, name));
    sb_buffer_truncate(&state->field, length);
}

static void compare(comparison *state, const json_t *recorded, const json_t *sent) {
    const char *name;
    json_t *member;
    if (json_is_object(recorded) && json_is_object(sent)) {
        json_object_foreach ((json_t *)sent, name, member)
            compare_member(state, recorded, sent, name);
        json_object_foreach ((json_t *)recorded, name, member) {
            if (!json_object_get(sent, name))
                compare_member(state, recorded, sent, name);
        }
    } else if (json_is_array(recorded) && json_is_array(sent)) {
        size_t length = state->field.length;
        for (size_t i = 0; i < SB_MAX(json_array_size(recorded), json_array_size(sent)); i++) {
            if (state->out)
                sb_buffer_printf(&state->field, "[%zu]", i);
            compare(state, json_array_get(recorded, i), json_array_get(sent, i));
            sb_buffer_truncate(&state->field, length);
        }
    } else if (!json_equal(recorded, sent)) {
        note_difference(state, recorded, sent, "");
    }
}

double difference_measure(const json_t *recorded, const json_t *sent) {
    comparison state = {0};
    compare(&state, recorded, sent);
    if (!json_equal(json_object_get(recorded, "path"), json_object_get(sent, "path")))
        state.distance += OTHER_ROUTE;
    return state.distance;
}

void difference_explain(sb_buffer *out, const json_t *recorded, const json_t *sent) {
    comparison state = {.out = out};
    compare(&state, recorded, sent);
    if (state.count > MOST_SHOWN)
        sb_buffer_printf(out, "\n  and %zu more", state.count - MOST_SHOWN);
    sb_buffer_free(&state.field);
}
