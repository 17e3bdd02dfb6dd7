/* Values as text: Python's str and repr. */
#include "text/jinja/characters.h"

#include "json/decimal.h"

#include <inttypes.h>
#include <stdio.h>

/* Formatting a number costs far more than a step of the evaluator. */
enum { STEPS_PER_NUMBER = 8, STEPS_PER_REAL = 200 };

static void write_escaped_character(renderer *r, int32_t c, char quote) {
    char text[16];
    if (c == quote || c == '\\')
        snprintf(text, sizeof text, "\\%c", c);
    else if (c == '\n' || c == '\r' || c == '\t')
        snprintf(text, sizeof text, "\\%c", c == '\n' ? 'n' : c == '\r' ? 'r' : 't');
    else
        snprintf(text, sizeof text, c < 0x100 ? "\\x%02x" : c < 0x10000 ? "\\u%04x" : "\\U%08x", c);
    sb_jinja_spend(r, STEPS_PER_NUMBER);
    write_text(r, text);
}

static void write_quoted(renderer *r, value text) {
    bool prefer_double =
        memchr(text.bytes, '\'', text.length) && !memchr(text.bytes, '"', text.length);
    char quote = prefer_double ? '"' : '\'';
    sb_jinja_write(r, &quote, 1);
    for (size_t at = 0; at < text.length && !failed(r);) {
        size_t start = at, written = r->output->length;
        int32_t c = next_character(text, &at);
        if (c != quote && c != '\\' && sb_jinja_character_is(c, CHARACTER_PRINTABLE))
            sb_jinja_write(r, text.bytes + start, at - start);
        else
            write_escaped_character(r, c, quote);
        sb_jinja_inherit_span(r, written, substring(text, start, at));
    }
    sb_jinja_write(r, &quote, 1);
}

static void write_container(renderer *r, value v, const char *brackets) {
    if (!sb_jinja_enter(r))
        return;
    bool is_dict = v.kind == VALUE_DICT;
    sb_jinja_write(r, brackets, 1);
    for (size_t i = 0; i < (is_dict ? 2 * v.count : v.count) && !failed(r); i++) {
        if (i)
            write_text(r, is_dict && i % 2 ? ": " : ", ");
        sb_jinja_write_repr(r, v.items[i]);
    }
    if (v.kind == VALUE_TUPLE && v.count == 1)
        write_text(r, ",");
    sb_jinja_write(r, brackets + 1, 1);
    r->depth--;
}

static void write_number(renderer *r, value v) {
    if (v.kind == VALUE_INTEGER && sb_jinja_spend(r, STEPS_PER_NUMBER))
        sb_buffer_printf(r->output, "%" PRId64, v.integer);
    else if (sb_jinja_spend(r, STEPS_PER_REAL))
        sb_decimal_append(r->output, v.real);
    write_text(r, ""); /* checks the output's size */
}

void sb_jinja_write_repr(renderer *r, value v) {
    if (v.kind == VALUE_UNDEFINED)
        write_text(r, "Undefined");
    else if (v.kind == VALUE_NONE)
        write_text(r, "None");
    else if (v.kind == VALUE_BOOLEAN)
        write_text(r, v.integer ? "True" : "False");
    else if (is_number(v))
        write_number(r, v);
    else if (v.kind == VALUE_STRING && !v.markup)
        write_quoted(r, v);
    else if (v.kind == VALUE_LIST || v.kind == VALUE_TUPLE || v.kind == VALUE_DICT)
        write_container(r, v, v.kind == VALUE_LIST ? "[]" : v.kind == VALUE_TUPLE ? "()" : "{}");
    else
        JINJA_REFUSE(r, "printing %s", sb_jinja_type_name(v));
}

void sb_jinja_write_str(renderer *r, value v) {
    if (v.kind == VALUE_STRING)
        sb_jinja_write_string(r, v);
    else if (v.kind == VALUE_UNDEFINED)
        sb_jinja_spend(r, 1);
    else
        sb_jinja_write_repr(r, v);
}

value sb_jinja_str(renderer *r, value v) {
    if (v.kind == VALUE_STRING)
        return v;
    size_t start = r->output->length;
    sb_jinja_write_str(r, v);
    return sb_jinja_take(r, start);
}

value sb_jinja_escape(renderer *r, value v) {
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (v.markup)
        return v;
    value text = sb_jinja_str(r, v);
    size_t start = r->output->length;
    for (size_t at = 0; at < text.length && !failed(r); at++) {
        const char *found = memchr(special, text.bytes[at], sizeof special - 1);
        size_t written = r->output->length;
        sb_jinja_write_string(r, found ? make_text(entities[found - special])
                                       : make_string(text.bytes + at, 1));
        sb_jinja_inherit_span(r, written, substring(text, at, at + 1));
    }
    value escaped = sb_jinja_take(r, start);
    escaped.markup = true;
    return escaped;
}
