#include "files/terminal.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define BYTE_SPELLING "\\x%02x"

static bool is_control(int32_t character) {
    if (character == '\n' || character == '\t')
        return false;
    return character < ' ' || (character >= 0x7F && character <= 0x9F);
}

static void escape(sb_buffer *buffer, const char *bytes, size_t length, const char *spelling) {
    for (size_t at = 0; at < length;) {
        int32_t character;
        at += sb_utf8_decode(bytes + at, length - at, &character);
        if (character < 0)
            sb_utf8_append(buffer, SB_REPLACEMENT_CHARACTER);
        else if (is_control(character))
            sb_buffer_printf(buffer, spelling, (unsigned)character);
        else
            sb_utf8_append(buffer, (uint32_t)character);
    }
}

static void write_escaped(FILE *stream, const char *bytes, size_t length, const char *spelling) {
    sb_buffer escaped = {0};
    if (isatty(fileno(stream))) {
        escape(&escaped, bytes, length, spelling);
        bytes = escaped.bytes;
        length = escaped.length;
    }
    if (length)
        fwrite(bytes, 1, length, stream);
    sb_buffer_free(&escaped);
}

void terminal_write(FILE *stream, const char *bytes, size_t length) {
    write_escaped(stream, bytes, length, BYTE_SPELLING);
}

void terminal_escape(sb_buffer *buffer, const char *bytes, size_t length) {
    escape(buffer, bytes, length, BYTE_SPELLING);
}

void terminal_write_json(FILE *stream, const char *bytes, size_t length) {
    write_escaped(stream, bytes, length, "\\u%04x");
}

void terminal_printf(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    terminal_write(stream, text, (size_t)length);
    free(text);
}
