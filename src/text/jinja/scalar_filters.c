/* Filters that take their input as one value. */
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"

#include <math.h>

static value filter_default(renderer *r, const call *c) {
    (void)r;
    bool replaced = c->self.kind == VALUE_UNDEFINED ||
                    (sb_jinja_is_true(c->arguments[1]) && !sb_jinja_is_true(c->self));
    if (!replaced)
        return c->self;
    return c->arguments[0].kind == VALUE_ABSENT ? make_text("") : c->arguments[0];
}

static value filter_string(renderer *r, const call *c) {
    return sb_jinja_str(r, c->self);
}

static value filter_safe(renderer *r, const call *c) {
    value text = sb_jinja_str(r, c->self);
    text.markup = true;
    return text;
}

static value filter_escape(renderer *r, const call *c) {
    return sb_jinja_escape(r, c->self);
}

static value filter_trim(renderer *r, const call *c) {
    return sb_jinja_strip(r, sb_jinja_str(r, c->self), c->arguments[0], STRIP_BOTH);
}

static bool is_word_break(int32_t c) {
    return (c && c < 0x80 && strchr("-({[<", c)) || sb_jinja_character_is(c, CHARACTER_SPACE);
}

/* Unlike the method, it starts a word only after a space, a hyphen or an opening bracket. */
static value filter_title(renderer *r, const call *c) {
    value text = sb_jinja_str(r, c->self);
    size_t start = r->output->length;
    for (size_t at = 0; at < text.length && !failed(r);) {
        size_t peek = at;
        sb_jinja_write_in_case(r, text, &at, CASE_UPPER);
        if (is_word_break(next_character(text, &peek)))
            continue;
        size_t end = at;
        while (end < text.length && !is_word_break(next_character(text, &peek)))
            end = peek;
        value rest = substring(text, at, end);
        for (size_t i = 0; i < rest.length && sb_jinja_spend(r, 2);)
            sb_jinja_write_in_case(r, rest, &i, CASE_LOWER);
        at = end;
    }
    return sb_jinja_take(r, start);
}

static value filter_replace(renderer *r, const call *c) {
    value text = sb_jinja_str(r, c->self), count = c->arguments[2];
    value old = sb_jinja_str(r, c->arguments[0]), replacement = sb_jinja_str(r, c->arguments[1]);
    return sb_jinja_replace(r, text, old, replacement,
                            is_given(count) ? sb_jinja_integer_argument(r, count, -1) : -1);
}

static value filter_format(renderer *r, const call *c) {
    if (c->keywords.count)
        return JINJA_REFUSE(r, "the format filter with keywords");
    return sb_jinja_percent_format(r, sb_jinja_str(r, c->self),
                                   make_items(VALUE_TUPLE, c->arguments, c->count));
}

/* A string stands for itself, and a number for that many spaces. */
static value indentation(renderer *r, value width) {
    if (width.kind == VALUE_STRING)
        return width;
    value count = make_integer(sb_jinja_integer_argument(r, width, 4));
    return sb_jinja_operate(r, OP_MULTIPLY, make_text(" "), count);
}

static value filter_indent(renderer *r, const call *c) {
    value margin = indentation(r, c->arguments[0]);
    bool first = sb_jinja_is_true(c->arguments[1]), blank = sb_jinja_is_true(c->arguments[2]);
    value text = sb_jinja_concatenate(r, sb_jinja_string_argument(r, c->self), make_text("\n"));
    value lines = sb_jinja_split_lines(r, text, false);
    size_t start = r->output->length;
    for (size_t i = 0; i < lines.count && !failed(r); i++) {
        write_text(r, i ? "\n" : "");
        if (i ? blank || lines.items[i].length : first)
            sb_jinja_write_string(r, margin);
        sb_jinja_write_string(r, lines.items[i]);
    }
    return sb_jinja_take(r, start);
}

static const char *with_nul(renderer *r, value text) {
    text = sb_jinja_string_argument(r, text);
    if (memchr(text.bytes, '\0', text.length))
        JINJA_REFUSE(r, "a NUL in tojson's indent or separators");
    char *copy = sb_jinja_alloc(r, text.length + 1, 1);
    return copy ? memcpy(copy, text.bytes, text.length) : "";
}

/* transformers replaces Jinja's filter with Python's json.dumps. */
static value filter_tojson(renderer *r, const call *c) {
    value indent = c->arguments[1], separators = c->arguments[2];
    sb_json_style style = {
        .item_separator = is_given(indent) ? "," : ", ",
        .key_separator = ": ",
        .indent = is_given(indent) ? with_nul(r, indentation(r, indent)) : NULL,
        .ensure_ascii = sb_jinja_is_true(c->arguments[0]),
        .sort_keys = sb_jinja_is_true(c->arguments[3]),
    };
    if (is_given(separators)) {
        value pair = sb_jinja_iterate(r, separators);
        if (pair.count != 2)
            return JINJA_RAISE(r, "tojson takes two separators");
        style.item_separator = with_nul(r, pair.items[0]);
        style.key_separator = with_nul(r, pair.items[1]);
    }
    return sb_jinja_dump_json(r, c->self, &style);
}

static value filter_abs(renderer *r, const call *c) {
    value negated = sb_jinja_negate(r, c->self);
    if (negated.kind == VALUE_REAL)
        return make_real(fabs(negated.real));
    return failed(r) || negated.integer >= 0 ? negated : sb_jinja_negate(r, negated);
}

static value to_real(renderer *r, value v) {
    if (v.kind == VALUE_UNDEFINED)
        return sb_jinja_fail_type(r, "make a number of", v);
    if (v.kind == VALUE_STRING)
        return sb_jinja_parse_number(r, v, VALUE_REAL);
    return is_number(v) ? make_real(sb_jinja_as_real(r, v)) : (value){0};
}

static value filter_float(renderer *r, const call *c) {
    value number = to_real(r, c->self), fallback = c->arguments[0];
    if (number.kind == VALUE_REAL)
        return number;
    return fallback.kind == VALUE_ABSENT ? make_real(0) : fallback;
}

static value filter_int(renderer *r, const call *c) {
    value number =
        c->self.kind == VALUE_STRING ? sb_jinja_parse_number(r, c->self, VALUE_INTEGER) : c->self;
    if (is_integer(number))
        return make_integer(number.integer);
    number = to_real(r, c->self);
    if (number.kind != VALUE_REAL)
        return c->arguments[0].kind == VALUE_ABSENT ? make_integer(0) : c->arguments[0];
    if (fabs(number.real) >= 0x1p63)
        return JINJA_REFUSE(r, "a number beyond 64 bits");
    return make_integer((int64_t)number.real);
}

const builtin sb_jinja_scalar_filters[] = {
    {"abs", filter_abs, "", 0, 0},
    {"capitalize", sb_jinja_in_case, "", 0, CASE_TITLE},
    {"d", filter_default, "default_value boolean", 0, 0},
    {"default", filter_default, "default_value boolean", 0, 0},
    {"e", filter_escape, "", 0, 0},
    {"escape", filter_escape, "", 0, 0},
    {"float", filter_float, "default", 0, 0},
    {"format", filter_format, NULL, 0, 0},
    {"indent", filter_indent, "width first blank", 0, 0},
    {"int", filter_int, "default", 0, 0},
    {"lower", sb_jinja_in_case, "", 0, CASE_LOWER},
    {"replace", filter_replace, "old new count", 2, 0},
    {"safe", filter_safe, "", 0, 0},
    {"string", filter_string, "", 0, 0},
    {"title", filter_title, "", 0, 0},
    {"tojson", filter_tojson, "ensure_ascii indent separators sort_keys", 0, 0},
    {"trim", filter_trim, "chars", 0, 0},
    {"upper", sb_jinja_in_case, "", 0, CASE_UPPER},
    {0},
};
