/* Filters that go through their input. */
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"

enum { REJECT = 1, BY_ATTRIBUTE = 2 };

static value filter_length(renderer *r, const call *c) {
    value v = c->self;
    if (v.kind == VALUE_STRING && sb_jinja_scan(r, v.length))
        return make_integer((int64_t)sb_utf8_count(v.bytes, v.length));
    if (v.kind == VALUE_UNDEFINED)
        return make_integer(0);
    if (v.kind < VALUE_LIST || v.kind > VALUE_DICT)
        return sb_jinja_fail_type(r, "take the length of", v);
    return make_integer((int64_t)v.count);
}

static value filter_list(renderer *r, const call *c) {
    return sb_jinja_iterate(r, c->self);
}

static value filter_items(renderer *r, const call *c) {
    if (c->self.kind != VALUE_DICT && c->self.kind != VALUE_UNDEFINED)
        return sb_jinja_fail_type(r, "take the items of", c->self);
    return sb_jinja_generate(r, c->self.kind == VALUE_DICT ? sb_jinja_dict_items(r, c->self)
                                                           : sb_jinja_iterate(r, c->self));
}

/* The variant is the index: 0 or -1. */
static value filter_end(renderer *r, const call *c) {
    if (c->variant && c->self.kind == VALUE_GENERATOR)
        return sb_jinja_fail_type(r, "take the last of", c->self);
    value all = c->self.kind == VALUE_STRING ? c->self : sb_jinja_iterate(r, c->self);
    return sb_jinja_item(r, all, make_integer(c->variant));
}

static value filter_reverse(renderer *r, const call *c) {
    const value backwards[3] = {[2] = make_integer(-1)};
    if (c->self.kind == VALUE_STRING)
        return sb_jinja_slice(r, c->self, backwards);
    value reversed = sb_jinja_slice(r, sb_jinja_iterate(r, c->self), backwards);
    return c->self.kind == VALUE_GENERATOR ? reversed : sb_jinja_generate(r, reversed);
}

/* Follows a path such as "function.name" or "0". With no path it gives the item itself. */
static value follow(renderer *r, value item, value path, value fallback) {
    for (size_t at = 0; is_given(path) && sb_jinja_spend(r, 1);) {
        size_t dot = SIZE_MAX;
        value key = path;
        if (path.kind == VALUE_STRING) {
            dot = sb_jinja_search(r, path, at, make_text("."));
            key = substring(path, at, dot == SIZE_MAX ? path.length : dot);
        }
        if (key.kind == VALUE_STRING && key.length && is_ascii_digit(key.bytes[0])) {
            value index = sb_jinja_parse_number(r, key, VALUE_INTEGER);
            key = index.kind == VALUE_INTEGER ? index : key;
        }
        item = sb_jinja_item(r, item, key);
        if (item.kind == VALUE_UNDEFINED && is_given(fallback))
            item = fallback;
        if (dot == SIZE_MAX)
            break;
        at = dot + 1;
    }
    return item;
}

static value follow_each(renderer *r, value list, value path, value fallback) {
    if (!is_given(path))
        return list;
    value *items = new_items(r, list.count);
    for (size_t i = 0; items && i < list.count; i++)
        items[i] = follow(r, list.items[i], path, fallback);
    return make_items(VALUE_LIST, items, list.count);
}

static value filter_join(renderer *r, const call *c) {
    value list = follow_each(r, sb_jinja_iterate(r, c->self), c->arguments[1], (value){0});
    value separator = c->arguments[0];
    return sb_jinja_join(
        r, list, separator.kind == VALUE_ABSENT ? make_text("") : sb_jinja_str(r, separator));
}

static value filter_sum(renderer *r, const call *c) {
    value list = follow_each(r, sb_jinja_iterate(r, c->self), c->arguments[0], (value){0});
    value sum = c->arguments[1].kind == VALUE_ABSENT ? make_integer(0) : c->arguments[1];
    for (size_t i = 0; i < list.count && sb_jinja_spend(r, 1); i++) {
        if (list.items[i].kind == VALUE_REAL) /* releases of Python differ in how they round it */
            return JINJA_REFUSE(r, "the sum of floats");
        sum = sb_jinja_operate(r, OP_ADD, sum, list.items[i]);
    }
    return sum;
}

/* map and select take anything false, such as none, for an empty list. */
static value iterate_if_true(renderer *r, value v) {
    return sb_jinja_iterate(r, sb_jinja_is_true(v) ? v : make_nothing());
}

/* The call to a filter or test that is named by the argument at `position`. */
static call forward(const call *c, size_t position, value self) {
    return (call){self, c->arguments + position + 1, c->count - position - 1, c->keywords, 0};
}

static value map_attribute(renderer *r, const call *c) {
    value list = iterate_if_true(r, c->self);
    return sb_jinja_generate(r, follow_each(r, list, c->arguments[0], c->arguments[1]));
}

static value filter_map(renderer *r, const call *c) {
    static const builtin by_attribute = {"map", map_attribute, "attribute default", 1, 0};
    if (!c->count)
        return sb_jinja_call(r, &by_attribute, c);
    value list = iterate_if_true(r, c->self), name = sb_jinja_string_argument(r, c->arguments[0]);
    value *items = new_items(r, list.count);
    if (!items || !sb_jinja_enter(r))
        return make_nothing();
    for (size_t i = 0; i < list.count && !failed(r); i++) {
        call inner = forward(c, 0, list.items[i]);
        items[i] = sb_jinja_filter(r, name, &inner);
    }
    r->depth--;
    return sb_jinja_generate(r, make_items(VALUE_LIST, items, list.count));
}

static value filter_select(renderer *r, const call *c) {
    size_t test_position = c->variant & BY_ATTRIBUTE ? 1 : 0;
    if (c->count < test_position)
        return JINJA_RAISE(r, "selectattr and rejectattr need an attribute's name");
    value list = iterate_if_true(r, c->self), path = test_position ? c->arguments[0] : (value){0};
    value kept = make_items(VALUE_LIST, NULL, 0);
    for (size_t i = 0; i < list.count && sb_jinja_spend(r, 1); i++) {
        value subject = follow(r, list.items[i], path, (value){0});
        bool passes = sb_jinja_is_true(subject);
        if (c->count > test_position) {
            call inner = forward(c, test_position, subject);
            passes =
                sb_jinja_test(r, sb_jinja_string_argument(r, c->arguments[test_position]), &inner);
        }
        if (passes != (c->variant & REJECT))
            kept = sb_jinja_concatenate(r, kept, make_items(VALUE_LIST, &list.items[i], 1));
    }
    return sb_jinja_generate(r, kept);
}

/* What each item is compared by. Jinja ignores case unless it is asked not to. */
static const value *comparison_keys(renderer *r, value list, value path, value case_sensitive) {
    if (path.kind == VALUE_STRING && sb_jinja_search(r, path, 0, make_text(",")) != SIZE_MAX)
        JINJA_REFUSE(r, "sorting by several attributes");
    value *keys = new_items(r, list.count);
    for (size_t i = 0; keys && i < list.count && sb_jinja_spend(r, 1); i++) {
        keys[i] = follow(r, list.items[i], path, (value){0});
        if (keys[i].kind == VALUE_STRING && !sb_jinja_is_true(case_sensitive))
            keys[i] = sb_jinja_change_case(r, keys[i], CASE_LOWER, CASE_LOWER);
    }
    return failed(r) ? NULL : keys;
}

typedef struct {
    renderer *r;
    const value *keys;
    int direction;
    size_t *spare;
} sorter;

/* Stable, like Python's, and the same with every C library. */
static void merge_sort(const sorter *s, size_t *order, size_t count) {
    if (count < 2 || !sb_jinja_spend(s->r, count))
        return;
    size_t half = count / 2;
    merge_sort(s, order, half);
    merge_sort(s, order + half, count - half);
    memcpy(s->spare, order, half * sizeof *order);
    for (size_t left = 0, right = half; left < half;) {
        size_t *target = &order[left + right - half];
        bool take_right =
            right < count &&
            s->direction * sb_jinja_order(s->r, s->keys[order[right]], s->keys[s->spare[left]]) < 0;
        *target = take_right ? order[right++] : s->spare[left++];
    }
}

static value sort_by(renderer *r, value list, const value *keys, value reverse) {
    size_t *order = sb_jinja_alloc(r, 2 * list.count, sizeof *order);
    value *sorted = new_items(r, list.count);
    if (!keys || !order || !sorted)
        return make_nothing();
    for (size_t i = 0; i < list.count; i++)
        order[i] = i;
    sorter s = {r, keys, sb_jinja_is_true(reverse) ? -1 : 1, order + list.count};
    merge_sort(&s, order, list.count);
    for (size_t i = 0; i < list.count; i++)
        sorted[i] = list.items[order[i]];
    return make_items(VALUE_LIST, sorted, list.count);
}

static value filter_sort(renderer *r, const call *c) {
    value list = sb_jinja_iterate(r, c->self);
    return sort_by(r, list, comparison_keys(r, list, c->arguments[2], c->arguments[1]),
                   c->arguments[0]);
}

static value filter_dictsort(renderer *r, const call *c) {
    value by = c->arguments[1];
    if (c->self.kind != VALUE_DICT)
        return sb_jinja_fail_type(r, "dictsort", c->self);
    if (by.kind != VALUE_ABSENT && !is_text(by, "key") && !is_text(by, "value"))
        return JINJA_RAISE(r, "dictsort sorts by 'key' or by 'value'");
    value pairs = sb_jinja_dict_items(r, c->self), position = make_integer(is_text(by, "value"));
    return sort_by(r, pairs, comparison_keys(r, pairs, position, c->arguments[0]), c->arguments[2]);
}

/* The variant is the sign of the order that makes an item better: 1 for max. */
static value filter_extreme(renderer *r, const call *c) {
    value list = sb_jinja_iterate(r, c->self);
    const value *keys = comparison_keys(r, list, c->arguments[1], c->arguments[0]);
    if (!keys || !list.count)
        return make_nothing();
    size_t best = 0;
    for (size_t i = 1; i < list.count; i++)
        if (c->variant * sb_jinja_order(r, keys[i], keys[best]) > 0)
            best = i;
    return list.items[best];
}

static value filter_unique(renderer *r, const call *c) {
    value list = sb_jinja_iterate(r, c->self);
    const value *keys = comparison_keys(r, list, c->arguments[1], c->arguments[0]);
    value *kept = new_items(r, list.count), *seen = new_items(r, list.count);
    size_t count = 0;
    for (size_t i = 0; keys && kept && seen && i < list.count && !failed(r); i++) {
        if (keys[i].kind == VALUE_LIST || keys[i].kind == VALUE_DICT)
            return sb_jinja_fail_type(r, "apply unique to", keys[i]);
        if (sb_jinja_operate(r, OP_NOT_IN, keys[i], make_items(VALUE_LIST, seen, count)).integer) {
            seen[count] = keys[i];
            kept[count++] = list.items[i];
        }
    }
    return sb_jinja_generate(r, make_items(VALUE_LIST, kept, count));
}

const builtin sb_jinja_sequence_filters[] = {
    {"count", filter_length, "", 0, 0},
    {"dictsort", filter_dictsort, "case_sensitive by reverse", 0, 0},
    {"first", filter_end, "", 0, 0},
    {"items", filter_items, "", 0, 0},
    {"join", filter_join, "d attribute", 0, 0},
    {"last", filter_end, "", 0, -1},
    {"length", filter_length, "", 0, 0},
    {"list", filter_list, "", 0, 0},
    {"map", filter_map, NULL, 0, 0},
    {"max", filter_extreme, "case_sensitive attribute", 0, 1},
    {"min", filter_extreme, "case_sensitive attribute", 0, -1},
    {"reject", filter_select, NULL, 0, REJECT},
    {"rejectattr", filter_select, NULL, 0, REJECT | BY_ATTRIBUTE},
    {"reverse", filter_reverse, "", 0, 0},
    {"select", filter_select, NULL, 0, 0},
    {"selectattr", filter_select, NULL, 0, BY_ATTRIBUTE},
    {"sort", filter_sort, "reverse case_sensitive attribute", 0, 0},
    {"sum", filter_sum, "attribute start", 0, 0},
    {"unique", filter_unique, "case_sensitive attribute", 0, 0},
    {0},
};
