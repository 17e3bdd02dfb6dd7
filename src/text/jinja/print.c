/* Values as text: Python's str, repr and json.dumps. */
#include "text/jinja/characters.h"

#include "base/decimal.h"

#include <inttypes.h>
#include <stdio.h>

/* Formatting a number costs far more than a step of the evaluator. */
enum { STEPS_PER_NUMBER = 8, STEPS_PER_REAL = 200, JSON_NODE_BYTES = 64 };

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
        size_t start = at;
        int32_t c = next_character(text, &at);
        if (c != quote && c != '\\' && sb_jinja_character_is(c, CHARACTER_PRINTABLE))
            write_string(r, substring(text, start, at));
        else
            write_escaped_character(r, c, quote);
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
        write_string(r, v);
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
        write_string(r, found ? make_text(entities[found - special]) : substring(text, at, at + 1));
    }
    value escaped = sb_jinja_take(r, start);
    escaped.markup = true;
    return escaped;
}

/* A value may share its parts many times over, so the copy that the JSON writer takes is measured
 * as it is made. */
typedef struct {
    renderer *r;
    const sb_json_style *style;
    size_t separator_bytes, indent_bytes;
    size_t bytes;
} conversion;

static json_t *to_json(conversion *c, value v, size_t level);

static bool make_room(conversion *c, size_t bytes) {
    c->bytes += bytes;
    if (c->bytes > JINJA_TEXT_LIMIT)
        sb_jinja_fail(c->r, SB_ERR_LIMIT, "tojson needs more than %d MiB", JINJA_TEXT_LIMIT >> 20);
    return sb_jinja_spend(c->r, bytes / 2);
}

static value json_key(conversion *c, value key) {
    if (key.kind == VALUE_STRING)
        return key;
    if (c->style->sort_keys || !(is_number(key) || key.kind == VALUE_NONE))
        return JINJA_REFUSE(c->r, "tojson here with %s as a key", sb_jinja_type_name(key));
    return sb_jinja_dump_json(c->r, key, c->style);
}

static json_t *container_to_json(conversion *c, value v, size_t level) {
    json_t *json = v.kind == VALUE_DICT ? json_object() : json_array();
    for (size_t i = 0; i < v.count && !failed(c->r); i++) {
        int fault = 0;
        if (v.kind == VALUE_DICT) {
            value key = json_key(c, v.items[2 * i]);
            if (make_room(c, key.length))
                fault = json_object_setn_new_nocheck(json, key.bytes, key.length,
                                                     to_json(c, v.items[2 * i + 1], level + 1));
        } else {
            fault = json_array_append_new(json, to_json(c, v.items[i], level + 1));
        }
        if (fault)
            sb_jinja_fail_nomem(c->r);
    }
    if (v.kind == VALUE_DICT && json_object_size(json) != v.count)
        JINJA_REFUSE(c->r, "tojson with two keys that are written alike");
    return json;
}

static json_t *to_json(conversion *c, value v, size_t level) {
    renderer *r = c->r;
    if (!make_room(c, JSON_NODE_BYTES + c->separator_bytes + 2 * level * c->indent_bytes))
        return NULL;
    if (v.kind == VALUE_NONE)
        return json_null();
    if (is_integer(v))
        return v.kind == VALUE_BOOLEAN ? json_boolean(v.integer) : json_integer(v.integer);
    if (v.kind == VALUE_REAL)
        return sb_jinja_spend(r, STEPS_PER_REAL) ? json_real(v.real) : NULL;
    if (v.kind == VALUE_STRING)
        return make_room(c, v.length) ? json_stringn_nocheck(v.bytes, v.length) : NULL;
    if (v.kind != VALUE_LIST && v.kind != VALUE_TUPLE && v.kind != VALUE_DICT)
        sb_jinja_fail_type(r, "make JSON of", v);
    if (!sb_jinja_enter(r))
        return NULL;
    json_t *json = container_to_json(c, v, level);
    r->depth--;
    return json;
}

value sb_jinja_dump_json(renderer *r, value v, const sb_json_style *style) {
    conversion c = {
        .r = r,
        .style = style,
        .separator_bytes = strlen(style->item_separator) + strlen(style->key_separator),
        .indent_bytes = style->indent ? strlen(style->indent) : 0,
    };
    json_t *json = to_json(&c, v, 0);
    size_t start = r->output->length;
    if (!json)
        sb_jinja_fail_nomem(r);
    if (!failed(r))
        sb_json_write(r->output, json, style);
    json_decref(json);
    return sb_jinja_take(r, start);
}
