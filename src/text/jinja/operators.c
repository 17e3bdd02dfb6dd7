#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"

#include <math.h>

static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};

static value refuse_overflow(renderer *r) {
    return JINJA_REFUSE(r, "a number beyond 64 bits");
}

static value power(renderer *r, int64_t base, int64_t exponent) {
    if (exponent < 0)
        return JINJA_REFUSE(r, "a negative exponent");
    int64_t result = 1;
    for (; exponent; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(result, base, &result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return refuse_overflow(r);
    return make_integer(result);
}

/* Python rounds a quotient down, where C rounds it towards zero. */
static value divide_integers(renderer *r, operation op, int64_t a, int64_t b) {
    if (!b)
        return JINJA_RAISE(r, "division by zero");
    if (b == -1)
        return op == OP_MODULO ? make_integer(0) : sb_jinja_negate(r, make_integer(a));
    bool adjust = a % b != 0 && (a < 0) != (b < 0);
    return make_integer(op == OP_MODULO ? a % b + (adjust ? b : 0) : a / b - adjust);
}

static value compute_integers(renderer *r, operation op, int64_t a, int64_t b) {
    if (op == OP_POWER)
        return power(r, a, b);
    if (op == OP_FLOOR_DIVIDE || op == OP_MODULO)
        return divide_integers(r, op, a, b);
    int64_t result;
    bool overflow = op == OP_ADD        ? __builtin_add_overflow(a, b, &result)
                    : op == OP_SUBTRACT ? __builtin_sub_overflow(a, b, &result)
                                        : __builtin_mul_overflow(a, b, &result);
    return overflow ? refuse_overflow(r) : make_integer(result);
}

static value compute_reals(renderer *r, operation op, double a, double b) {
    if (op > OP_DIVIDE)
        return JINJA_REFUSE(r, "%s on floats", symbols[op]);
    if (op == OP_DIVIDE && b == 0)
        return JINJA_RAISE(r, "division by zero");
    double result = op == OP_ADD        ? a + b
                    : op == OP_SUBTRACT ? a - b
                    : op == OP_MULTIPLY ? a * b
                                        : a / b;
    return isfinite(result) ? make_real(result) : JINJA_REFUSE(r, "a float that is not finite");
}

static bool is_repeatable(value v) {
    return v.kind == VALUE_STRING || v.kind == VALUE_LIST || v.kind == VALUE_TUPLE;
}

static value repeat(renderer *r, value v, int64_t times) {
    size_t size = v.length * (v.kind == VALUE_STRING ? 1 : sizeof(value));
    size_t count = times > 0 && size ? (size_t)times : 0;
    char *copies = sb_jinja_alloc(r, count, size ? size : 1);
    if (!copies)
        return make_nothing();
    value repeated = {v.kind, v.markup, .bytes = copies, .length = v.length * count};
    for (size_t i = 0; i < count && !failed(r); i++) {
        memcpy(copies + i * size, v.bytes, size);
        sb_jinja_copy_spans(r, &repeated, i * size, v);
    }
    return repeated;
}

/* Jinja escapes whatever is added to a safe string, even with automatic escaping off. */
static value add_markup(renderer *r, value a, value b) {
    value sum = sb_jinja_concatenate(r, sb_jinja_escape(r, a), sb_jinja_escape(r, b));
    sum.markup = !failed(r);
    return sum;
}

static value compute(renderer *r, operation op, value a, value b) {
    if (is_integer(a) && is_integer(b) && op != OP_DIVIDE)
        return compute_integers(r, op, a.integer, b.integer);
    if (is_number(a) && is_number(b))
        return compute_reals(r, op, sb_jinja_as_real(r, a), sb_jinja_as_real(r, b));
    if (op == OP_ADD && a.kind == b.kind && is_repeatable(a))
        return a.markup || b.markup ? add_markup(r, a, b) : sb_jinja_concatenate(r, a, b);
    if (op == OP_MULTIPLY && is_repeatable(a) && is_integer(b))
        return repeat(r, a, b.integer);
    if (op == OP_MULTIPLY && is_integer(a) && is_repeatable(b))
        return repeat(r, b, a.integer);
    if (op == OP_MODULO && a.kind == VALUE_STRING && !a.markup)
        return sb_jinja_percent_format(r, a, b);
    if (a.kind == VALUE_UNDEFINED || b.kind == VALUE_UNDEFINED)
        return sb_jinja_fail_type(r, "compute with", a.kind == VALUE_UNDEFINED ? a : b);
    return JINJA_RAISE(r, "cannot apply %s to %s and %s", symbols[op], sb_jinja_type_name(a),
                       sb_jinja_type_name(b));
}

static bool contains(renderer *r, value whole, value part) {
    if (whole.kind == VALUE_STRING && part.kind == VALUE_STRING)
        return sb_jinja_search(r, whole, 0, part) != SIZE_MAX;
    if (whole.kind == VALUE_STRING)
        sb_jinja_fail_type(r, "search a string for", part);
    if (whole.kind == VALUE_DICT && (part.kind == VALUE_LIST || part.kind == VALUE_DICT))
        sb_jinja_fail_type(r, "search a dict for", part);
    if (whole.kind == VALUE_DICT)
        return sb_jinja_find(r, whole, part) != NULL;
    value list = sb_jinja_iterate(r, whole);
    for (size_t i = 0; i < list.count && !failed(r); i++)
        if (sb_jinja_equal(r, list.items[i], part))
            return true;
    return false;
}

value sb_jinja_operate(renderer *r, operation op, value a, value b) {
    switch (op) {
    case OP_JOIN:
        a = sb_jinja_str(r, a);
        return sb_jinja_concatenate(r, a, sb_jinja_str(r, b));
    case OP_EQUAL:
    case OP_NOT_EQUAL:
        return make_boolean(sb_jinja_equal(r, a, b) == (op == OP_EQUAL));
    case OP_LESS:
    case OP_GREATER_EQUAL:
        return make_boolean((sb_jinja_order(r, a, b) < 0) == (op == OP_LESS));
    case OP_GREATER:
    case OP_LESS_EQUAL:
        return make_boolean((sb_jinja_order(r, a, b) > 0) == (op == OP_GREATER));
    case OP_IN:
    case OP_NOT_IN:
        return make_boolean(contains(r, b, a) == (op == OP_IN));
    default:
        return compute(r, op, a, b);
    }
}

value sb_jinja_negate(renderer *r, value v) {
    if (!is_number(v))
        return sb_jinja_fail_type(r, "negate", v);
    return is_integer(v) ? compute_integers(r, OP_SUBTRACT, 0, v.integer) : make_real(-v.real);
}
