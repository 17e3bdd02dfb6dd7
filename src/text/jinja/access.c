/* Attributes, items and slices. A dot looks for a Python attribute and then for an item; brackets
 * do the reverse. So `schema.items` is always a method, and so is `schema["items"]` when there is
 * no such key. */
#include "text/jinja/builtins.h"
#include "text/jinja/evaluate.h"

static bool python_attribute(renderer *r, value v, value name, value *found) {
    if (v.kind == VALUE_NAMESPACE) {
        /* The sandbox hides names that start with an underscore. */
        const value *known = sb_jinja_scope_find(r, v.scope, name);
        *found = known && !(name.length && name.bytes[0] == '_') ? *known : make_undefined(name);
    } else if (v.kind == VALUE_LOOP) {
        *found = sb_jinja_loop_attribute(r, v.loop, name);
    } else if (sb_jinja_is_mutator(v, name)) {
        *found = make_undefined(name);
    } else if (sb_jinja_has_method(v, name)) {
        *found = (value){.kind = VALUE_METHOD};
    } else if (sb_jinja_has_other_attribute(v, name)) {
        *found = JINJA_REFUSE(r, "the attribute %.*s of %s", TEXT_OF(name), sb_jinja_type_name(v));
    } else {
        return false;
    }
    return true;
}

/* Where a string is after `count` characters from `at`, or its end. */
static size_t skip_characters(value text, size_t at, int64_t count) {
    for (; count > 0 && at < text.length; count--)
        next_character(text, &at);
    return at;
}

static bool character_at(renderer *r, value text, int64_t index, value *found) {
    size_t start = index < 0 ? text.length : skip_characters(text, 0, index);
    for (; index < 0 && start > 0 && sb_jinja_spend(r, 1); index++)
        previous_character(text, &start);
    if (index < 0 || !sb_jinja_spend(r, index ? start : 0) || start == text.length)
        return false;
    *found = substring(text, start, skip_characters(text, start, 1));
    found->markup = text.markup;
    return true;
}

static bool python_item(renderer *r, value v, value key, value *found) {
    if (v.kind == VALUE_STRING && is_integer(key))
        return character_at(r, v, key.integer, found);
    const value *item = NULL;
    if (v.kind == VALUE_DICT) {
        item = sb_jinja_find(r, v, key);
    } else if (is_indexed(v) && is_integer(key)) {
        int64_t index = key.integer < 0 ? key.integer + (int64_t)v.count : key.integer;
        item = index >= 0 && index < (int64_t)v.count ? &v.items[index] : NULL;
    }
    if (item)
        *found = *item;
    return item != NULL;
}

value sb_jinja_attribute(renderer *r, value v, value name) {
    if (v.kind == VALUE_UNDEFINED)
        return sb_jinja_fail_type(r, "read an attribute of", v);
    value found;
    if (python_attribute(r, v, name, &found) || python_item(r, v, name, &found))
        return found;
    return make_undefined(name);
}

value sb_jinja_item(renderer *r, value v, value key) {
    if (v.kind == VALUE_UNDEFINED)
        return sb_jinja_fail_type(r, "read an item of", v);
    value found;
    if (python_item(r, v, key, &found) ||
        (key.kind == VALUE_STRING && python_attribute(r, v, key, &found)))
        return found;
    return make_undefined(key);
}

typedef struct {
    int64_t start, step;
    size_t count;
} selection;

static int64_t clamp_bound(value bound, int64_t length, bool backwards, int64_t fallback) {
    if (!is_given(bound))
        return fallback;
    int64_t index = bound.integer < 0 ? bound.integer + length : bound.integer;
    return SB_MAX(SB_MIN(index, length - backwards), backwards ? -1 : 0);
}

static selection select_range(size_t count, const value bounds[3]) {
    int64_t length = (int64_t)count, step = is_given(bounds[2]) ? bounds[2].integer : 1;
    step = SB_MAX(SB_MIN(step, length + 1), -length - 1);
    bool backwards = step < 0;
    int64_t start = clamp_bound(bounds[0], length, backwards, backwards ? length - 1 : 0);
    int64_t stop = clamp_bound(bounds[1], length, backwards, backwards ? -1 : length);
    int64_t span = backwards ? start - stop : stop - start;
    int64_t stride = SB_MAX(backwards ? -step : step, 1);
    return (selection){start, step, span > 0 ? (size_t)((span - 1) / stride + 1) : 0};
}

static value slice_items(renderer *r, value v, selection s) {
    if (s.step == 1)
        return make_items(v.kind, v.items + s.start, s.count);
    value *items = new_items(r, s.count);
    for (size_t i = 0; items && i < s.count; i++)
        items[i] = v.items[s.start + (int64_t)i * s.step];
    return make_items(v.kind, items, s.count);
}

static value slice_string(renderer *r, value text, const value bounds[3]) {
    selection s = select_range(sb_utf8_count(text.bytes, text.length), bounds);
    if (!sb_jinja_spend(r, text.length / 4))
        return make_text("");
    if (s.step == 1) {
        size_t start = skip_characters(text, 0, s.start);
        return substring(text, start, skip_characters(text, start, (int64_t)s.count));
    }
    value all = sb_jinja_iterate(r, text);
    if (failed(r))
        return make_text("");
    return sb_jinja_join(r, slice_items(r, all, s), make_text(""));
}

value sb_jinja_slice(renderer *r, value v, const value bounds[3]) {
    if (v.kind != VALUE_STRING && !is_indexed(v))
        return sb_jinja_fail_type(r, "slice", v);
    for (int i = 0; i < 3; i++)
        if (is_given(bounds[i]) && !is_integer(bounds[i]))
            return sb_jinja_fail_type(r, "bound a slice with", bounds[i]);
    if (is_given(bounds[2]) && !bounds[2].integer)
        return JINJA_RAISE(r, "a slice's step cannot be zero");
    if (is_indexed(v))
        return slice_items(r, v, select_range(v.count, bounds));
    value part = slice_string(r, v, bounds);
    part.markup = v.markup;
    return part;
}
