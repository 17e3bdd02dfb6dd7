#include "proxy/events.h"

#include "base/util.h"
#include "files/report_values.h"
#include "files/shallow_json.h"
#include "net/failures.h"

#include <string.h>

static const char *const named_fields[] = {"event", "id", "retry"};

static void set_field(event_reader *reader, const char *name, json_t *value) {
    if (!reader->event)
        reader->event = json_object();
    reader->failed |= json_object_set_new(reader->event, name, value) != 0;
}

static void read_field(event_reader *reader, const sse_line *line) {
    if (sse_is_field(line, "data")) {
        sb_buffer_append(&reader->data, line->value, line->value_length);
        sb_buffer_append_byte(&reader->data, '\n');
        reader->failed |= reader->data.failed;
    }
    for (size_t i = 0; i < SB_COUNT(named_fields); i++)
        if (sse_is_field(line, named_fields[i]))
            set_field(reader, named_fields[i], report_string(line->value, line->value_length));
}

static json_t *take_event(event_reader *reader) {
    if (reader->data.length) {
        const char *text = reader->data.bytes;
        size_t length = reader->data.length - 1;
        json_t *data = *text == '{' || *text == '[' ? shallow_json_parse(text, length) : NULL;
        set_field(reader, "data", data ? data : report_string(text, length));
        sb_buffer_truncate(&reader->data, 0);
    }
    json_t *event = reader->event;
    reader->event = NULL;
    return event;
}

json_t *event_reader_next(event_reader *reader) {
    reader->failed |= reader->lines.unread.failed;
    for (sse_line line; sse_next(&reader->lines, &line);) {
        reader->saw_comment |= line.kind == SSE_COMMENT;
        if (line.kind == SSE_FIELD)
            read_field(reader, &line);
        else if (line.kind == SSE_END_OF_EVENT && (reader->event || reader->data.length))
            return take_event(reader);
    }
    return NULL;
}

json_t *event_reader_finish(event_reader *reader, bool *is_torn) {
    *is_torn = sse_finish(&reader->lines) || reader->event || reader->data.length;
    json_t *event = event_reader_next(reader), *data = json_object_get(event, "data");
    if (json_is_object(data) || event_is_done(event)) {
        *is_torn = false;
        return event;
    }
    json_decref(event);
    return NULL;
}

void event_reader_free(event_reader *reader) {
    sse_free(&reader->lines);
    sb_buffer_free(&reader->data);
    json_decref(reader->event);
}

bool event_is_valid(const json_t *event) {
    size_t known = json_object_get(event, "data") != NULL;
    for (size_t i = 0; i < SB_COUNT(named_fields); i++) {
        const json_t *field = json_object_get(event, named_fields[i]);
        const char *text = json_string_value(field);
        known += text && !sb_json_spelling(field) && !strpbrk(text, "\r\n");
    }
    return known && known == json_object_size(event);
}

static void write_lines(sb_buffer *out, const char *name, const json_t *string) {
    const char *text = json_string_value(string), *end = text + json_string_length(string);
    for (const char *stop = NULL; stop != end; text = stop + 1) {
        if (!(stop = memchr(text, '\n', (size_t)(end - text))))
            stop = end;
        sb_buffer_printf(out, "%s: ", name);
        sb_buffer_append(out, text, (size_t)(stop - text));
        sb_buffer_append_byte(out, '\n');
    }
}

void event_write(sb_buffer *out, const json_t *event) {
    for (size_t i = 0; i < SB_COUNT(named_fields); i++)
        if (json_object_get(event, named_fields[i]))
            write_lines(out, named_fields[i], json_object_get(event, named_fields[i]));
    const json_t *data = json_object_get(event, "data");
    if (json_is_string(data) && !sb_json_spelling(data)) {
        write_lines(out, "data", data);
    } else if (data) {
        sb_buffer_append_text(out, "data: ");
        shallow_json_write(out, data);
        sb_buffer_append_byte(out, '\n');
    }
    sb_buffer_append_byte(out, '\n');
}

static const json_t *data_member(const json_t *event, const char *name) {
    return sb_json_member(json_object_get(event, "data"), name);
}

static bool has_type(const json_t *event, const char *type) {
    return sb_json_is_text(data_member(event, "type"), type) ||
           sb_json_is_text(json_object_get(event, "event"), type);
}

bool event_is_done(const json_t *event) {
    return sb_json_is_text(json_object_get(event, "data"), "[DONE]");
}

static bool ends_answer(const json_t *event) {
    return has_type(event, "response.completed") || has_type(event, "response.incomplete") ||
           has_type(event, "message_stop");
}

bool event_is_final(const json_t *event) {
    return event_is_done(event) || ends_answer(event);
}

bool event_is_error(const json_t *event) {
    return failure_in_json(json_object_get(event, "data")) || has_type(event, "error") ||
           has_type(event, "response.failed");
}

/* Not every server sends [DONE], so without it each choice must have had its finish_reason. */
static bool leaves_a_choice_open(const json_t *events) {
    enum { MOST_CHOICES = 4096 };
    bool begun[MOST_CHOICES] = {0}, finished[MOST_CHOICES] = {0};
    size_t i, j;
    const json_t *event, *choice;
    json_array_foreach (events, i, event) {
        json_array_foreach (data_member(event, "choices"), j, choice) {
            size_t index = (size_t)json_integer_value(json_object_get(choice, "index"));
            begun[index % MOST_CHOICES] = true;
            finished[index % MOST_CHOICES] |=
                json_string_length(json_object_get(choice, "finish_reason")) > 0;
        }
    }
    return memcmp(begun, finished, sizeof begun) != 0;
}

bool events_stop_early(const json_t *events) {
    bool is_open = false, is_done = false;
    size_t i;
    const json_t *event;
    json_array_foreach (events, i, event) {
        is_open |= has_type(event, "response.created") || has_type(event, "message_start");
        is_open &= !ends_answer(event);
        is_done |= event_is_done(event);
    }
    return !json_array_size(events) || is_open || (!is_done && leaves_a_choice_open(events));
}
