#include "json/json.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "json/decimal.h"

#include <stdlib.h>
#include <string.h>

static const sb_json_style compact = {.item_separator = ",", .key_separator = ":"};

static void write_character(sb_buffer *buffer, uint32_t c, bool ensure_ascii) {
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *known = c && c < 0x80 ? strchr(escaped, (int)c) : NULL;
    if (known)
        sb_buffer_printf(buffer, "\\%c", letters[known - escaped]);
    else if (c >= 0x20 && (!ensure_ascii || c < 0x7F))
        sb_utf8_append(buffer, c);
    else if (c < 0x10000)
        sb_buffer_printf(buffer, "\\u%04x", c);
    else
        sb_buffer_printf(buffer, "\\u%04x\\u%04x", 0xD7C0 + (c >> 10), 0xDC00 + (c & 0x3FF));
}

static bool is_plain(char byte) {
    return (uint8_t)byte >= 0x20 && (uint8_t)byte < 0x7F && byte != '"' && byte != '\\';
}

static bool starts_with_surrogate(const uint8_t *bytes, size_t length) {
    return length >= 3 && bytes[0] == 0xED && bytes[1] >= 0xA0;
}

static void write_string(sb_buffer *buffer, const char *bytes, size_t length,
                         const sb_json_style *style) {
    sb_buffer_append_byte(buffer, '"');
    for (size_t at = 0; at < length;) {
        size_t start = at;
        while (at < length && is_plain(bytes[at]))
            at++;
        sb_buffer_append(buffer, bytes + start, at - start);
        const uint8_t *next = (const uint8_t *)bytes + at;
        if (style->verbatim && starts_with_surrogate(next, length - at)) {
            write_character(buffer, 0xD000u | (next[1] & 0x3Fu) << 6 | (next[2] & 0x3Fu), true);
            at += 3;
        } else if (at < length) {
            int32_t c;
            at += sb_utf8_decode(bytes + at, length - at, &c);
            write_character(buffer, c < 0 ? SB_REPLACEMENT_CHARACTER : (uint32_t)c,
                            style->ensure_ascii);
        }
    }
    sb_buffer_append_byte(buffer, '"');
}

void sb_json_write_string(sb_buffer *buffer, const char *bytes, size_t length, bool ensure_ascii) {
    write_string(buffer, bytes, length, &(sb_json_style){.ensure_ascii = ensure_ascii});
}

static void write_value(sb_buffer *buffer, json_t *value, const sb_json_style *style, int depth);

static void start_line(sb_buffer *buffer, const sb_json_style *style, int depth) {
    if (!style->indent)
        return;
    sb_buffer_append_byte(buffer, '\n');
    for (int i = 0; i < depth; i++)
        sb_buffer_append_text(buffer, style->indent);
}

static void start_item(sb_buffer *buffer, size_t index, const sb_json_style *style, int depth) {
    if (index)
        sb_buffer_append_text(buffer, style->item_separator);
    start_line(buffer, style, depth);
}

static void write_array(sb_buffer *buffer, json_t *array, const sb_json_style *style, int depth) {
    sb_buffer_append_byte(buffer, '[');
    for (size_t i = 0; i < json_array_size(array); i++) {
        start_item(buffer, i, style, depth + 1);
        write_value(buffer, json_array_get(array, i), style, depth + 1);
    }
    if (json_array_size(array))
        start_line(buffer, style, depth);
    sb_buffer_append_byte(buffer, ']');
}

typedef struct {
    const char *key;
    size_t key_length;
    json_t *value;
} member;

static int compare_members(const void *left, const void *right) {
    const member *a = left, *b = right;
    int order = memcmp(a->key, b->key, (a->key_length < b->key_length ? a : b)->key_length);
    return order ? order : (a->key_length > b->key_length) - (a->key_length < b->key_length);
}

static void write_object(sb_buffer *buffer, json_t *object, const sb_json_style *style, int depth) {
    member *members = sb_alloc(json_object_size(object), sizeof *members);
    if (!members) {
        buffer->failed = true;
        return;
    }
    size_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        members[count++] = (member){json_object_iter_key(at), json_object_iter_key_len(at),
                                    json_object_iter_value(at)};
    if (style->sort_keys)
        qsort(members, count, sizeof *members, compare_members);
    sb_buffer_append_byte(buffer, '{');
    for (size_t i = 0; i < count; i++) {
        start_item(buffer, i, style, depth + 1);
        write_string(buffer, members[i].key, members[i].key_length, style);
        sb_buffer_append_text(buffer, style->key_separator);
        write_value(buffer, members[i].value, style, depth + 1);
    }
    if (count)
        start_line(buffer, style, depth);
    sb_buffer_append_byte(buffer, '}');
    sb_free(members);
}

static void write_value(sb_buffer *buffer, json_t *value, const sb_json_style *style, int depth) {
    if (json_is_object(value))
        write_object(buffer, value, style, depth);
    else if (json_is_array(value))
        write_array(buffer, value, style, depth);
    else if (style->verbatim && sb_json_spelling(value))
        sb_buffer_append_text(buffer, sb_json_spelling(value));
    else if (json_is_string(value))
        write_string(buffer, json_string_value(value), json_string_length(value), style);
    else if (json_is_integer(value))
        sb_buffer_printf(buffer, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        sb_decimal_append(buffer, json_real_value(value));
    else if (json_is_boolean(value))
        sb_buffer_append_text(buffer, json_is_true(value) ? "true" : "false");
    else
        sb_buffer_append_text(buffer, "null");
}

void sb_json_write(sb_buffer *buffer, const json_t *value, const sb_json_style *style) {
    /* jansson's iterators take no const, though they change nothing. */
    write_value(buffer, (json_t *)value, style ? style : &compact, 0);
}
