/* A member's pieces are collected first and joined once, so a long stream takes no longer for each
 * event than a short one. The join_* functions return a new reference, or NULL without memory. */
#include "records/record.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

/* Members that come in pieces. Any other is repeated whole, and the last one counts. */
static const char *const pieced_texts[] = {
    "content", "reasoning", "reasoning_content", "arguments", "input", "text", NULL};

static json_t *join_objects(const json_t *objects);

static json_t *keep_if(bool done, json_t *value) {
    if (done)
        return value;
    json_decref(value);
    return NULL;
}

static json_t *join_texts(const json_t *pieces) {
    sb_buffer joined = {0};
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        sb_buffer_append(&joined, json_string_value(piece), json_string_length(piece));
    }
    json_t *text = joined.failed ? NULL : json_stringn(sb_buffer_text(&joined), joined.length);
    sb_buffer_free(&joined);
    return text;
}

static json_t *join_arrays(const json_t *pieces) {
    json_t *items = json_array();
    bool done = true;
    for (size_t i = 0; done && i < json_array_size(pieces); i++)
        done = json_array_extend(items, json_array_get(pieces, i)) == 0;
    return keep_if(done, items);
}

typedef struct {
    json_int_t index;
    size_t position;
} item_place;

static int compare_places(const void *first, const void *second) {
    const item_place *a = first, *b = second;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* One item for each "index", in ascending order. */
static json_t *join_indexed_arrays(const json_t *pieces) {
    json_t *items = join_arrays(pieces), *alike = json_array(), *joined = json_array();
    size_t count = json_array_size(items);
    item_place *places = sb_alloc(count, sizeof *places);
    bool done = items && places;
    if (done) {
        for (size_t i = 0; i < count; i++) {
            const json_t *index = json_object_get(json_array_get(items, i), "index");
            places[i] = (item_place){json_integer_value(index), i};
        }
        qsort(places, count, sizeof *places, compare_places);
    }
    for (size_t i = 0; done && i < count; i++) {
        done = json_array_append(alike, json_array_get(items, places[i].position)) == 0;
        if (done && (i + 1 == count || places[i + 1].index != places[i].index)) {
            done = json_array_append_new(joined, join_objects(alike)) == 0;
            json_array_clear(alike);
        }
    }
    sb_free(places);
    json_decref(alike);
    json_decref(items);
    return keep_if(done, joined);
}

static json_t *join_member(const char *name, const json_t *pieces) {
    json_t *last = json_array_get(pieces, json_array_size(pieces) - 1);
    if (json_is_object(last))
        return join_objects(pieces);
    if (json_is_array(last) && (strcmp(name, "choices") == 0 || strcmp(name, "tool_calls") == 0))
        return join_indexed_arrays(pieces);
    if (json_is_array(last))
        return join_arrays(pieces);
    if (json_is_string(last) && sb_is_among(name, pieced_texts))
        return join_texts(pieces);
    return json_incref(last);
}

/* A piece of another type than those before it replaces them. */
static bool collect(json_t *members, const char *name, json_t *piece) {
    if (!json_object_get(members, name) && json_object_set_new(members, name, json_array()) != 0)
        return false;
    json_t *pieces = json_object_get(members, name);
    const json_t *first = json_array_get(pieces, 0);
    if (first && json_typeof(first) != json_typeof(piece))
        json_array_clear(pieces);
    return json_array_append(pieces, piece) == 0;
}

static json_t *join_objects(const json_t *objects) {
    json_t *members = json_object(), *whole = json_object(), *value;
    const char *name;
    bool done = true;
    for (size_t i = 0; done && i < json_array_size(objects); i++) {
        json_object_foreach (json_array_get(objects, i), name, value) {
            if (done && !json_is_null(value))
                done = collect(members, strcmp(name, "delta") == 0 ? "message" : name, value);
        }
    }
    json_object_foreach (members, name, value) {
        done = done && json_object_set_new(whole, name, join_member(name, value)) == 0;
    }
    json_decref(members);
    return keep_if(done, whole);
}

/* A whole message does not number its calls, and has no content beside them unless there is text.
 */
static void shape_calls(json_t *message) {
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_object_del(json_array_get(calls, i), "index");
    if ((calls || json_object_get(message, "function_call")) &&
        sb_json_is_text(json_object_get(message, "content"), ""))
        json_object_del(message, "content");
}

static json_t *data_of(const json_t *events, size_t index) {
    return json_object_get(json_array_get(events, index), "data");
}

json_t *sb_join_events(const json_t *events) {
    /* In Responses, the last event repeats everything. */
    json_t *repeated = json_object_get(data_of(events, json_array_size(events) - 1), "response");
    if (json_is_object(repeated))
        return json_incref(repeated);

    json_t *chunks = json_array();
    bool done = true;
    for (size_t i = 0; done && i < json_array_size(events); i++)
        done = !data_of(events, i) || json_array_append(chunks, data_of(events, i)) == 0;
    json_t *whole = done ? join_objects(chunks) : NULL;
    json_decref(chunks);

    const json_t *choices = json_object_get(whole, "choices");
    for (size_t i = 0; i < json_array_size(choices); i++)
        shape_calls(json_object_get(json_array_get(choices, i), "message"));
    if (sb_json_is_text(json_object_get(whole, "object"), "chat.completion.chunk"))
        done = json_object_set_new(whole, "object", json_string("chat.completion")) == 0;
    return keep_if(done, whole);
}
