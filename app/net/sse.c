#include "net/sse.h"

#include "base/utf8.h"

#include <string.h>

void sse_feed(sse_reader *reader, const char *bytes, size_t length) {
    sb_buffer_drop_front(&reader->unread, reader->at);
    reader->at = 0;
    sb_buffer_append(&reader->unread, bytes, length);
}

bool sse_finish(sse_reader *reader) {
    bool is_within_line = reader->at < reader->unread.length;
    sse_feed(reader, "\n\n", 2);
    return is_within_line;
}

static sse_line split_line(const char *text, size_t length) {
    const char *colon = memchr(text, ':', length), *end = text + length;
    const char *value = colon ? colon + 1 : end;
    value += value < end && *value == ' ';
    return (sse_line){.kind = !length         ? SSE_END_OF_EVENT
                              : colon == text ? SSE_COMMENT
                                              : SSE_FIELD,
                      .name = text,
                      .name_length = colon ? (size_t)(colon - text) : length,
                      .value = value,
                      .value_length = (size_t)(end - value)};
}

bool sse_next(sse_reader *reader, sse_line *line) {
    while (reader->at < reader->unread.length) {
        const char *text = reader->unread.bytes + reader->at;
        size_t left = reader->unread.length - reader->at, length = reader->searched;
        while (length < left && text[length] != '\n' && text[length] != '\r')
            length++;
        reader->searched = length == left ? length : 0;
        if (length == left)
            return false;
        bool ends_crlf = reader->after_cr && *text == '\n';
        size_t bom = reader->started ? 0 : sb_utf8_bom_length(text, length);
        reader->started = true;
        reader->after_cr = text[length] == '\r';
        reader->at += length + 1;
        if (!ends_crlf) {
            *line = split_line(text + bom, length - bom);
            return true;
        }
    }
    return false;
}

bool sse_is_field(const sse_line *line, const char *name) {
    return line->name_length == strlen(name) && memcmp(line->name, name, line->name_length) == 0;
}

void sse_free(sse_reader *reader) {
    sb_buffer_free(&reader->unread);
}
