/* Python's json.dumps. */
#include "text/jinja/value.h"

#include <stdlib.h>

enum { NODE_BYTES = 64 };

typedef struct {
    renderer *r;
    const sb_json_style *style;
    size_t separator_bytes, indent_bytes;
    size_t bytes; /* a value may share its parts many times over, so the work is measured */
} writer;

static void write_value(writer *w, value v, size_t level);

static bool make_room(writer *w, size_t bytes) {
    w->bytes += bytes;
    if (w->bytes > JINJA_TEXT_LIMIT)
        sb_jinja_fail(w->r, SB_ERR_LIMIT, "tojson needs more than %d MiB", JINJA_TEXT_LIMIT >> 20);
    return sb_jinja_spend(w->r, bytes / 2);
}

static void write_unquoted(writer *w, value stretch) {
    sb_buffer *output = w->r->output;
    size_t start = output->length;
    sb_json_write_string(output, stretch.bytes, stretch.length, w->style->ensure_ascii);
    write_text(w->r, ""); /* checks the output's size */
    if (failed(w->r))
        return;
    size_t length = output->length - start - 2;
    memmove(output->bytes + start, output->bytes + start + 1, length);
    sb_buffer_truncate(output, start + length);
    sb_jinja_inherit_span(w->r, start, stretch);
}

static void write_quoted(writer *w, value text) {
    make_room(w, text.length);
    write_text(w->r, "\"");
    for (size_t at = 0; at < text.length && !failed(w->r);)
        write_unquoted(w, sb_jinja_next_stretch(w->r, text, &at));
    write_text(w->r, "\"");
}

static void write_key(writer *w, value key) {
    if (key.kind == VALUE_STRING)
        write_quoted(w, key);
    else if (is_number(key) || key.kind == VALUE_NONE)
        write_quoted(w, sb_jinja_dump_json(w->r, key, w->style));
    else
        JINJA_REFUSE(w->r, "tojson here with %s as a key", sb_jinja_type_name(key));
    write_text(w->r, w->style->key_separator);
}

static int compare_keys(const void *first, const void *second) {
    const value *a = first, *b = second;
    int order = memcmp(a->bytes, b->bytes, SB_MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static value sort_entries(renderer *r, value dict) {
    value *entries = new_items(r, 2 * dict.count);
    for (size_t i = 0; i < dict.count; i++)
        if (dict.items[2 * i].kind != VALUE_STRING)
            JINJA_REFUSE(r, "tojson here with %s as a key", sb_jinja_type_name(dict.items[2 * i]));
    if (failed(r))
        return dict;
    memcpy(entries, dict.items, 2 * dict.count * sizeof *entries);
    qsort(entries, dict.count, 2 * sizeof *entries, compare_keys);
    return make_items(VALUE_DICT, entries, dict.count);
}

static void start_line(writer *w, size_t level) {
    if (!w->style->indent)
        return;
    write_text(w->r, "\n");
    for (size_t i = 0; i < level && !failed(w->r); i++)
        write_text(w->r, w->style->indent);
}

static void write_container(writer *w, value v, size_t level) {
    bool is_dict = v.kind == VALUE_DICT;
    if (is_dict && w->style->sort_keys)
        v = sort_entries(w->r, v);
    write_text(w->r, is_dict ? "{" : "[");
    for (size_t i = 0; i < v.count && !failed(w->r); i++) {
        write_text(w->r, i ? w->style->item_separator : "");
        start_line(w, level + 1);
        if (is_dict)
            write_key(w, v.items[2 * i]);
        write_value(w, v.items[is_dict ? 2 * i + 1 : i], level + 1);
    }
    if (v.count)
        start_line(w, level);
    write_text(w->r, is_dict ? "}" : "]");
}

static void write_value(writer *w, value v, size_t level) {
    renderer *r = w->r;
    if (!make_room(w, NODE_BYTES + w->separator_bytes + 2 * level * w->indent_bytes))
        return;
    if (v.kind == VALUE_NONE) {
        write_text(r, "null");
    } else if (v.kind == VALUE_BOOLEAN) {
        write_text(r, v.integer ? "true" : "false");
    } else if (is_number(v)) {
        sb_jinja_write_repr(r, v);
    } else if (v.kind == VALUE_STRING) {
        write_quoted(w, v);
    } else if (v.kind != VALUE_LIST && v.kind != VALUE_TUPLE && v.kind != VALUE_DICT) {
        sb_jinja_fail_type(r, "make JSON of", v);
    } else if (sb_jinja_enter(r)) {
        write_container(w, v, level);
        r->depth--;
    }
}

value sb_jinja_dump_json(renderer *r, value v, const sb_json_style *style) {
    writer w = {
        .r = r,
        .style = style,
        .separator_bytes = strlen(style->item_separator) + strlen(style->key_separator),
        .indent_bytes = style->indent ? strlen(style->indent) : 0,
    };
    size_t start = r->output->length;
    write_value(&w, v, 0);
    return sb_jinja_take(r, start);
}
