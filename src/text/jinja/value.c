#include "text/jinja/value.h"

static value given_string(renderer *r, const char *bytes, size_t length) {
    return (value){VALUE_STRING, .spans = r->given_spans, .bytes = bytes, .length = length};
}

static value from_json_container(renderer *r, json_t *json) {
    size_t count = json_array_size(json) + json_object_size(json);
    value *items = new_items(r, json_is_array(json) ? count : 2 * count), *next = items;
    if (!items)
        return make_nothing();
    for (size_t i = 0; i < json_array_size(json); i++)
        *next++ = sb_jinja_from_json(r, json_array_get(json, i));
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        *next++ = given_string(r, json_object_iter_key(at), json_object_iter_key_len(at));
        *next++ = sb_jinja_from_json(r, json_object_iter_value(at));
    }
    return make_items(json_is_array(json) ? VALUE_LIST : VALUE_DICT, items, count);
}

value sb_jinja_from_json(renderer *r, const json_t *json) {
    if (json_is_string(json))
        return given_string(r, json_string_value(json), json_string_length(json));
    if (json_is_integer(json))
        return make_integer(json_integer_value(json));
    if (json_is_real(json))
        return make_real(json_real_value(json));
    if (json_is_boolean(json))
        return make_boolean(json_is_true(json));
    if (json_is_null(json) || !sb_jinja_enter(r))
        return (value){.kind = VALUE_NONE};
    value container = from_json_container(r, (json_t *)json);
    r->depth--;
    return container;
}

bool sb_jinja_is_true(value v) {
    if (is_number(v))
        return v.kind == VALUE_REAL ? v.real != 0 : v.integer != 0;
    if (v.kind >= VALUE_STRING && v.kind <= VALUE_DICT)
        return v.length != 0;
    return v.kind > VALUE_DICT;
}

double sb_jinja_as_real(renderer *r, value number) {
    const int64_t exact = INT64_C(1) << 53;
    if (number.kind == VALUE_REAL)
        return number.real;
    if (number.integer > exact || number.integer < -exact)
        JINJA_REFUSE(r, "using an integer beyond 2^53 as a float");
    return (double)number.integer;
}

static bool equal_contents(renderer *r, value a, value b) {
    bool equal = a.count == b.count;
    for (size_t i = 0; equal && i < a.count; i++) {
        if (a.kind == VALUE_DICT) {
            const value *other = sb_jinja_find(r, b, a.items[2 * i]);
            equal = other && sb_jinja_equal(r, a.items[2 * i + 1], *other);
        } else {
            equal = sb_jinja_equal(r, a.items[i], b.items[i]);
        }
    }
    return equal;
}

bool sb_jinja_equal(renderer *r, value a, value b) {
    if (!sb_jinja_spend(r, 1))
        return false;
    if (is_number(a) && is_number(b))
        return sb_jinja_order(r, a, b) == 0;
    if (a.kind != b.kind)
        return false;
    if (a.kind == VALUE_STRING)
        return a.length == b.length && sb_jinja_scan(r, a.length) && is_same_text(a, b);
    if (a.kind <= VALUE_NONE)
        return true;
    if (a.kind == VALUE_VIEW || a.kind == VALUE_METHOD)
        JINJA_REFUSE(r, "comparing %s", sb_jinja_type_name(a));
    if (a.kind > VALUE_DICT)
        return a.bytes == b.bytes;
    if (!sb_jinja_enter(r))
        return false;
    bool equal = equal_contents(r, a, b);
    r->depth--;
    return equal;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int sb_jinja_order(renderer *r, value a, value b) {
    if (is_integer(a) && is_integer(b))
        return ORDER(a.integer, b.integer);
    if (is_number(a) && is_number(b)) {
        double x = sb_jinja_as_real(r, a), y = sb_jinja_as_real(r, b);
        return ORDER(x, y);
    }
    if (a.kind != b.kind || a.kind < VALUE_STRING || a.kind > VALUE_TUPLE) {
        JINJA_RAISE(r, "cannot order %s and %s", sb_jinja_type_name(a), sb_jinja_type_name(b));
        return 0;
    }
    size_t common = SB_MIN(a.length, b.length);
    if (!sb_jinja_scan(r, common) || !sb_jinja_enter(r))
        return 0;
    int order = a.kind == VALUE_STRING ? memcmp(a.bytes, b.bytes, common) : 0;
    for (size_t i = 0; a.kind != VALUE_STRING && i < common && !order && !failed(r); i++)
        if (!sb_jinja_equal(r, a.items[i], b.items[i]))
            order = sb_jinja_order(r, a.items[i], b.items[i]);
    r->depth--;
    return order ? order : ORDER(a.length, b.length);
}

static value list_characters(renderer *r, value text) {
    size_t count = sb_utf8_count(text.bytes, text.length);
    value *items = new_items(r, count);
    for (size_t i = 0, at = 0; items && i < count; i++) {
        size_t start = at;
        next_character(text, &at);
        items[i] = substring(text, start, at);
    }
    return make_items(VALUE_LIST, items, count);
}

static value list_keys(renderer *r, value dict) {
    value *keys = new_items(r, dict.count);
    for (size_t i = 0; keys && i < dict.count; i++)
        keys[i] = dict.items[2 * i];
    return make_items(VALUE_LIST, keys, dict.count);
}

value sb_jinja_iterate(renderer *r, value v) {
    if (is_indexed(v) || v.kind == VALUE_VIEW)
        return make_items(VALUE_LIST, v.items, v.count);
    if (v.kind == VALUE_STRING)
        return list_characters(r, v);
    if (v.kind == VALUE_DICT)
        return list_keys(r, v);
    if (v.kind == VALUE_GENERATOR) {
        if (v.generator->used && v.generator->list.count)
            JINJA_REFUSE(r, "reading a generator twice; put `| list` after the filter");
        v.generator->used = true;
        return v.generator->list;
    }
    if (v.kind != VALUE_UNDEFINED)
        sb_jinja_fail_type(r, "iterate over", v);
    return make_items(VALUE_LIST, NULL, 0);
}

value sb_jinja_generate(renderer *r, value list) {
    generator *made = sb_jinja_alloc(r, 1, sizeof *made);
    if (!made)
        return make_nothing();
    made->list = list;
    return (value){VALUE_GENERATOR, .generator = made};
}

const value *sb_jinja_find(renderer *r, value dict, value key) {
    for (size_t i = 0; i < dict.count && !failed(r); i++)
        if (sb_jinja_equal(r, dict.items[2 * i], key))
            return &dict.items[2 * i + 1];
    return NULL;
}

value sb_jinja_make_dict(renderer *r, value *entries, size_t count) {
    value dict = make_items(VALUE_DICT, entries, 0);
    for (size_t i = 0; entries && i < count; i++) {
        value key = entries[2 * i];
        if (key.kind == VALUE_LIST || key.kind == VALUE_DICT)
            return sb_jinja_fail_type(r, "make a key of", key);
        const value *known = sb_jinja_find(r, dict, key);
        if (!known)
            entries[2 * dict.count++] = key;
        entries[known ? (size_t)(known - entries) : 2 * dict.count - 1] = entries[2 * i + 1];
    }
    return dict;
}

value sb_jinja_dict_items(renderer *r, value dict) {
    value *pairs = new_items(r, dict.count);
    for (size_t i = 0; pairs && i < dict.count; i++)
        pairs[i] = make_items(VALUE_TUPLE, dict.items + 2 * i, 2);
    return make_items(VALUE_LIST, pairs, dict.count);
}

value *sb_jinja_scope_find(renderer *r, const scope *s, value name) {
    r->steps += s->count * (JINJA_BYTES_PER_STEP + name.length) / (8 * JINJA_BYTES_PER_STEP);
    for (size_t i = 0; i < s->count; i++)
        if (is_same_text(s->entries[2 * i], name))
            return &s->entries[2 * i + 1];
    return NULL;
}

void sb_jinja_scope_set(renderer *r, scope *s, value name, value v) {
    value *known = sb_jinja_spend(r, 1) ? sb_jinja_scope_find(r, s, name) : NULL;
    if (known) {
        *known = v;
        return;
    }
    if (s->count == s->capacity) {
        value *entries = new_items(r, 2 * (2 * s->capacity + 2));
        if (!entries)
            return;
        if (s->count)
            memcpy(entries, s->entries, 2 * s->count * sizeof *entries);
        s->entries = entries;
        s->capacity = 2 * s->capacity + 2;
    }
    s->entries[2 * s->count] = name;
    s->entries[2 * s->count++ + 1] = v;
}
