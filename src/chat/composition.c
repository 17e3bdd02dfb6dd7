#include "chat/composition.h"

#include "base/alloc.h"

static const sb_json_style spaced = {.item_separator = ", ", .key_separator = ": "};

static void add_span(sb_composition *c, uintptr_t start, size_t length, uint32_t source,
                     bool literal) {
    sb_spans *spans = c->spans;
    literal &= !c->nothing_is_literal;
    c->failed |= !SB_RESERVE(spans->items, spans->capacity, spans->count + 1);
    if (length && !c->failed)
        spans->items[spans->count++] = (sb_span){start, start + length, source, literal};
}

json_t *sb_compose_literal(sb_composition *c, json_t *value, uint32_t source) {
    add_span(c, (uintptr_t)json_string_value(value), json_string_length(value), source, true);
    for (size_t i = 0; i < json_array_size(value); i++)
        sb_compose_literal(c, json_array_get(value, i), source);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        add_span(c, (uintptr_t)json_object_iter_key(at), json_object_iter_key_len(at), source,
                 true);
        sb_compose_literal(c, json_object_iter_value(at), source);
    }
    return value;
}

/* Gives a span to the text from `start` to its end. */
static void mark_text(sb_composition *c, size_t start, uint32_t source, bool literal) {
    size_t count = c->spans->count;
    add_span(c, start, c->text.length - start, source, literal);
    c->text_spans += c->spans->count - count;
}

void sb_compose_text(sb_composition *c, sb_string text, uint32_t source, bool literal) {
    size_t start = c->text.length;
    sb_buffer_append(&c->text, text.bytes, text.length);
    mark_text(c, start, source, literal);
}

void sb_compose_json(sb_composition *c, json_t *value, uint32_t source) {
    size_t start = c->text.length;
    c->failed |= !value;
    if (value)
        sb_json_write(&c->text, value, &spaced);
    mark_text(c, start, source, true);
    json_decref(value);
}

void sb_compose_separator(sb_composition *c, size_t start, const char *separator) {
    if (c->text.length > start)
        sb_buffer_append_text(&c->text, separator);
}

json_t *sb_compose_take(sb_composition *c) {
    json_t *string = json_stringn_nocheck(sb_buffer_text(&c->text), c->text.length);
    for (; c->text_spans; c->text_spans--) {
        sb_span *span = &c->spans->items[c->spans->count - c->text_spans];
        span->start += (uintptr_t)json_string_value(string);
        span->end += (uintptr_t)json_string_value(string);
    }
    c->failed |= c->text.failed;
    sb_buffer_free(&c->text);
    return string;
}
