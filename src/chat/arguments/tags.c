#include "chat/arguments/tags.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "chat/formats/pattern.h"
#include "json/json.h"

enum state { BEFORE_KEY, IN_KEY, AFTER_KEY, IN_VALUE };

static sb_string held_from(const sb_tags *t, size_t start) {
    return (sb_string){sb_buffer_text(&t->held) + start, t->held.length - start};
}

static sb_reading refuse_last_byte(sb_tags *t) {
    sb_buffer_truncate(&t->held, t->held.length - 1);
    return SB_READING_MALFORMED;
}

static sb_reading read_before_key(sb_tags *t, sb_buffer *out) {
    sb_match key = sb_pattern_read(t->notation->key_open, held_from(t, 0), NULL);
    sb_match end = sb_pattern_read(t->notation->end, held_from(t, 0), NULL);
    if (end == SB_WHOLE_MATCH) {
        sb_buffer_truncate(&t->held, 0);
        sb_buffer_append_byte(out, '}');
        return SB_READING_DONE;
    }
    if (key == SB_WHOLE_MATCH) {
        t->key_start = t->held.length;
        t->state = IN_KEY;
    }
    return key || end ? SB_READING_GOES_ON : refuse_last_byte(t);
}

static unsigned types_in_schema(sb_tags *t, sb_string key) {
    char *name = sb_strndup(key.bytes, key.length);
    unsigned types = name ? sb_argument_types(t->schema, name, &(size_t){0}) : 0;
    t->failed |= !types;
    sb_free(name);
    /* A value of the wrong type is still better read than quoted. */
    return types & SB_JSON_STRING ? types : SB_JSON_ANY;
}

static void become_string(sb_tags *t, sb_buffer *out) {
    t->other_types = 0;
    sb_buffer_append_byte(out, '"');
    sb_append_escaped(out, sb_buffer_text(&t->held), t->held.length);
    sb_buffer_truncate(&t->held, 0);
}

static void open_value(sb_tags *t, bool is_marked_other, sb_buffer *out) {
    sb_string key = {t->held.bytes + t->key_start, t->key_end - t->key_start};
    sb_buffer_append_text(out, t->count++ ? ", " : "");
    sb_json_write_string(out, key.bytes, key.length, false);
    sb_buffer_append_text(out, ": ");
    unsigned types = is_marked_other ? SB_JSON_ANY : SB_JSON_STRING;
    if (!t->notation->other_key_close)
        types = types_in_schema(t, key);
    sb_buffer_truncate(&t->held, 0);
    sb_buffer_truncate(&t->json, 0);
    sb_literal_free(&t->literal);
    t->literal = (sb_literal){0};
    t->other_types = types & ~(unsigned)SB_JSON_STRING;
    t->has_begun = false;
    t->state = IN_VALUE;
    if (!t->other_types)
        become_string(t, out);
}

static sb_reading read_key(sb_tags *t, char c, sb_buffer *out) {
    if (t->state == IN_KEY) {
        if (c != t->notation->key_close[0])
            return c == '\n' ? refuse_last_byte(t) : SB_READING_GOES_ON;
        t->key_end = t->held.length - 1;
        t->state = AFTER_KEY;
    }
    sb_match usual = sb_pattern_read(t->notation->key_close, held_from(t, t->key_end), NULL);
    sb_match other = sb_pattern_read(t->notation->other_key_close, held_from(t, t->key_end), NULL);
    if (usual == SB_WHOLE_MATCH || other == SB_WHOLE_MATCH)
        open_value(t, other == SB_WHOLE_MATCH, out);
    return usual || other ? SB_READING_GOES_ON : refuse_last_byte(t);
}

/* Of the JSON that starts so. */
static unsigned types_of(char first) {
    switch (first) {
    case '\0':
        return SB_JSON_ANY;
    case '"':
        return SB_JSON_STRING;
    case '{':
        return SB_JSON_OBJECT;
    case '[':
        return SB_JSON_ARRAY;
    case 'n':
        return SB_JSON_NULL;
    default:
        return first == 't' || first == 'f' ? SB_JSON_BOOLEAN : SB_JSON_NUMBER;
    }
}

/* Malformed too if it is of a type that the value may not have. */
static sb_reading feed_literal(sb_tags *t, char c) {
    sb_reading reading = sb_literal_feed(&t->literal, c, &t->json);
    return types_of(sb_buffer_text(&t->json)[0]) & t->other_types ? reading : SB_READING_MALFORMED;
}

static void add_to_value(sb_tags *t, char c, sb_buffer *out) {
    if (t->other_types && feed_literal(t, c) == SB_READING_MALFORMED)
        become_string(t, out);
    if (t->other_types)
        sb_buffer_append_byte(&t->held, c);
    else
        sb_append_escaped(out, &c, 1);
}

static void close_value(sb_tags *t, sb_buffer *out) {
    if (t->other_types && feed_literal(t, ' ') != SB_READING_DONE)
        become_string(t, out);
    sb_buffer_append_text(out, t->other_types ? sb_buffer_text(&t->json) : "\"");
    sb_buffer_truncate(&t->held, 0);
    sb_buffer_truncate(&t->closing, 0);
    t->state = BEFORE_KEY;
}

/* How much of the closing tag has come. */
static size_t closed_length(const sb_tags *t) {
    return t->closing.length - (sb_buffer_text(&t->closing)[0] == '\n');
}

static void read_value(sb_tags *t, char c, sb_buffer *out) {
    const char *tag = t->notation->value_close;
    bool is_padding = t->notation->padded && c == '\n', is_first = !t->has_begun;
    t->has_begun = true;
    if (is_padding && is_first)
        return;
    if (c != tag[closed_length(t)]) {
        for (size_t i = 0; i < t->closing.length; i++)
            add_to_value(t, t->closing.bytes[i], out);
        sb_buffer_truncate(&t->closing, 0);
    }
    /* A string inside an array or an object may hold the tag. */
    bool is_quoted = t->other_types && sb_literal_in_string(&t->literal);
    if (is_quoted || (!is_padding && c != tag[closed_length(t)])) {
        add_to_value(t, c, out);
        return;
    }
    sb_buffer_append_byte(&t->closing, c);
    if (!tag[closed_length(t)])
        close_value(t, out);
}

sb_reading sb_tags_feed(sb_tags *t, char c, sb_buffer *out) {
    sb_reading reading = SB_READING_GOES_ON;
    if (t->state == IN_VALUE) {
        read_value(t, c, out);
    } else {
        sb_buffer_append_byte(&t->held, c);
        if (!t->held.failed)
            reading = t->state == BEFORE_KEY ? read_before_key(t, out) : read_key(t, c, out);
    }
    t->failed |=
        t->held.failed || t->closing.failed || t->json.failed || sb_literal_failed(&t->literal);
    return reading;
}

void sb_tags_free(sb_tags *t) {
    sb_buffer_free(&t->held);
    sb_buffer_free(&t->closing);
    sb_buffer_free(&t->json);
    sb_literal_free(&t->literal);
}
