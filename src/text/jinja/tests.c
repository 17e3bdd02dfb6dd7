/* What may follow `is`. */
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"

#define KIND(name) (1 << VALUE_##name)

enum {
    NUMBERS = KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL),
    SEQUENCES =
        KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION) | KIND(METHOD),
};

static value test_kind(renderer *r, const call *c) {
    (void)r;
    return make_boolean(c->variant & 1 << c->self.kind);
}

static value test_boolean(renderer *r, const call *c) {
    (void)r;
    return make_boolean(c->self.kind == VALUE_BOOLEAN && c->self.integer == c->variant);
}

static value test_operator(renderer *r, const call *c) {
    return sb_jinja_operate(r, (operation)c->variant, c->self, c->arguments[0]);
}

static value test_remainder(renderer *r, const call *c) {
    value divisor = c->count ? c->arguments[0] : make_integer(2);
    value remainder = sb_jinja_operate(r, OP_MODULO, c->self, divisor);
    return make_boolean(sb_jinja_equal(r, remainder, make_integer(c->variant)));
}

/* Which other values are one object is an accident of Python's memory. */
static value test_sameas(renderer *r, const call *c) {
    value a = c->self, b = c->arguments[0];
    if (a.kind == b.kind && a.kind != VALUE_NONE && a.kind != VALUE_BOOLEAN)
        return JINJA_REFUSE(r, "sameas on %s", sb_jinja_type_name(a));
    return make_boolean(a.kind == b.kind && sb_jinja_equal(r, a, b));
}

static const builtin tests[] = {
    {"defined", test_kind, "", 0, ~KIND(UNDEFINED)},
    {"undefined", test_kind, "", 0, KIND(UNDEFINED)},
    {"none", test_kind, "", 0, KIND(NONE)},
    {"string", test_kind, "", 0, KIND(STRING)},
    {"mapping", test_kind, "", 0, KIND(DICT)},
    {"boolean", test_kind, "", 0, KIND(BOOLEAN)},
    {"integer", test_kind, "", 0, KIND(INTEGER)},
    {"float", test_kind, "", 0, KIND(REAL)},
    {"number", test_kind, "", 0, NUMBERS},
    {"sequence", test_kind, "", 0, SEQUENCES},
    {"iterable", test_kind, "", 0, ITERABLES},
    {"callable", test_kind, "", 0, CALLABLES},
    {"true", test_boolean, "", 0, true},
    {"false", test_boolean, "", 0, false},
    {"even", test_remainder, "", 0, 0},
    {"odd", test_remainder, "", 0, 1},
    {"divisibleby", test_remainder, "num", 1, 0},
    {"lower", sb_jinja_is_in_case, "", 0, CHARACTER_LOWER},
    {"upper", sb_jinja_is_in_case, "", 0, CHARACTER_UPPER},
    {"sameas", test_sameas, "other", 1, 0},
    {"in", test_operator, "seq", 1, OP_IN},
    {"==", test_operator, "b", 1, OP_EQUAL},
    {"eq", test_operator, "b", 1, OP_EQUAL},
    {"equalto", test_operator, "b", 1, OP_EQUAL},
    {"!=", test_operator, "b", 1, OP_NOT_EQUAL},
    {"ne", test_operator, "b", 1, OP_NOT_EQUAL},
    {"<", test_operator, "b", 1, OP_LESS},
    {"lt", test_operator, "b", 1, OP_LESS},
    {"lessthan", test_operator, "b", 1, OP_LESS},
    {"<=", test_operator, "b", 1, OP_LESS_EQUAL},
    {"le", test_operator, "b", 1, OP_LESS_EQUAL},
    {">", test_operator, "b", 1, OP_GREATER},
    {"gt", test_operator, "b", 1, OP_GREATER},
    {"greaterthan", test_operator, "b", 1, OP_GREATER},
    {">=", test_operator, "b", 1, OP_GREATER_EQUAL},
    {"ge", test_operator, "b", 1, OP_GREATER_EQUAL},
    {0},
};

bool sb_jinja_test(renderer *r, value name, const call *c) {
    const builtin *test = sb_jinja_find_builtin(tests, name);
    return sb_jinja_is_true(test ? sb_jinja_call(r, test, c)
                                 : JINJA_REFUSE(r, "the test '%.*s'", TEXT_OF(name)));
}
