/* Python's two ways of filling in a string, without widths or precisions. */
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"

static void write_conversion(renderer *r, char letter, value v) {
    if (letter == 's')
        sb_jinja_write_str(r, v);
    else if (letter == 'r')
        sb_jinja_write_repr(r, v);
    else if (is_integer(v))
        sb_jinja_write_repr(r, make_integer(v.integer));
    else
        JINJA_REFUSE(r, "%%d with %s", sb_jinja_type_name(v));
}

value sb_jinja_percent_format(renderer *r, value format, value arguments) {
    value list = arguments.kind == VALUE_TUPLE ? arguments : make_items(VALUE_TUPLE, &arguments, 1);
    size_t start = r->output->length, used = 0;
    for (size_t at = 0; at < format.length && !failed(r); at++) {
        char following = (char)(at + 1 < format.length ? format.bytes[at + 1] : '\0');
        bool is_directive = format.bytes[at] == '%';
        if (!is_directive || following == '%')
            sb_jinja_write_string(r, substring(format, at, at + 1));
        else if (!following || !strchr("srdi", following))
            JINJA_REFUSE(r, "a %% format other than %%s, %%r and %%d");
        else if (used++ < list.count)
            write_conversion(r, following, list.items[used - 1]);
        at += is_directive;
    }
    if (used != list.count)
        JINJA_RAISE(r, "the format takes %zu values, not %zu", used, list.count);
    return sb_jinja_take(r, start);
}

static void write_field(renderer *r, const call *c, value field, size_t *automatic) {
    value index = !field.length                    ? make_integer((int64_t)(*automatic)++)
                  : is_ascii_digit(field.bytes[0]) ? sb_jinja_parse_number(r, field, VALUE_INTEGER)
                                                   : field;
    const value *found = sb_jinja_find(r, c->keywords, field);
    if (index.kind == VALUE_INTEGER && (size_t)index.integer < c->count)
        found = &c->arguments[index.integer];
    if (found)
        sb_jinja_write_str(r, *found);
    else
        JINJA_REFUSE(r, "the format field {%.*s} with these arguments", TEXT_OF(field));
}

value sb_jinja_brace_format(renderer *r, const call *c) {
    value format = c->self;
    size_t start = r->output->length, automatic = 0;
    for (size_t at = 0; at < format.length && !failed(r); at++) {
        char byte = format.bytes[at];
        bool is_brace = byte == '{' || byte == '}';
        if (!is_brace || (at + 1 < format.length && format.bytes[at + 1] == byte)) {
            sb_jinja_write_string(r, substring(format, at, at + 1));
            at += is_brace;
            continue;
        }
        size_t end = byte == '{' ? sb_jinja_search(r, format, at, make_text("}")) : SIZE_MAX;
        if (end == SIZE_MAX) {
            JINJA_RAISE(r, "the format has a single %c", byte);
            break;
        }
        write_field(r, c, substring(format, at + 1, end), &automatic);
        at = end;
    }
    return sb_jinja_take(r, start);
}
