#include "cli/terminal.h"

#include "files/log.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

static void write_escaped(FILE *stream, const char *bytes, size_t length, const char *spelling) {
    sb_buffer escaped = {0};
    if (isatty(fileno(stream))) {
        log_escape(&escaped, bytes, length, spelling);
        bytes = escaped.bytes;
        length = escaped.length;
    }
    if (length)
        fwrite(bytes, 1, length, stream);
    sb_buffer_free(&escaped);
}

void terminal_write(FILE *stream, const char *bytes, size_t length) {
    write_escaped(stream, bytes, length, LOG_BYTE_SPELLING);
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
