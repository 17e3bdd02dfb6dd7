#include "base/buffer.h"

#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool make_room(sb_buffer *buffer, size_t extra) {
    if (!buffer->failed)
        buffer->failed = extra >= SIZE_MAX - buffer->length ||
                         !SB_RESERVE(buffer->bytes, buffer->capacity, buffer->length + extra + 1);
    return !buffer->failed;
}

void sb_buffer_append(sb_buffer *buffer, const void *bytes, size_t length) {
    if (!make_room(buffer, length))
        return;
    if (length)
        memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
    buffer->bytes[buffer->length] = '\0';
}

void sb_buffer_append_text(sb_buffer *buffer, const char *text) {
    sb_buffer_append(buffer, text, strlen(text));
}

void sb_buffer_append_byte(sb_buffer *buffer, char byte) {
    sb_buffer_append(buffer, &byte, 1);
}

void sb_buffer_printf(sb_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    buffer->failed |= length < 0;
    if (!make_room(buffer, (size_t)length))
        return;
    va_start(arguments, format);
    vsnprintf(buffer->bytes + buffer->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->length += (size_t)length;
}

void sb_buffer_truncate(sb_buffer *buffer, size_t length) {
    if (length >= buffer->length)
        return;
    buffer->length = length;
    buffer->bytes[length] = '\0';
}

void sb_buffer_drop_front(sb_buffer *buffer, size_t length) {
    size_t kept = length < buffer->length ? buffer->length - length : 0;
    if (kept && length)
        memmove(buffer->bytes, buffer->bytes + length, kept);
    sb_buffer_truncate(buffer, kept);
}

const char *sb_buffer_text(const sb_buffer *buffer) {
    return buffer->bytes ? buffer->bytes : "";
}

sb_status sb_buffer_take(sb_buffer *buffer, char **bytes, size_t *length, sb_error *error) {
    sb_buffer_append(buffer, "", 0);
    if (buffer->failed) {
        sb_buffer_free(buffer);
        *bytes = NULL;
        return SB_FAIL_NOMEM(error);
    }
    *bytes = buffer->bytes;
    if (length)
        *length = buffer->length;
    *buffer = (sb_buffer){0};
    return SB_OK;
}

void sb_buffer_free(sb_buffer *buffer) {
    sb_free(buffer->bytes);
    *buffer = (sb_buffer){0};
}
