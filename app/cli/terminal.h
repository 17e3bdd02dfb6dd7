/* Text from a model, a file or a server must not be able to drive the user's terminal. */
#ifndef SB_CLI_TERMINAL_H
#define SB_CLI_TERMINAL_H

#include "base/buffer.h"

#include <stdio.h>

/* On a terminal, every control character but newline and tab is spelled out, as "\x1b", and bytes
 * that are not UTF-8 become U+FFFD. A file or a pipe gets the exact bytes. */
void terminal_write(FILE *stream, const char *bytes, size_t length);
void terminal_printf(FILE *stream, const char *format, ...) SB_PRINTF(2);

/* Writes JSON text. On a terminal, the control characters that JSON leaves bare (U+007F to U+009F)
 * become \u escapes, which changes no value. */
void terminal_write_json(FILE *stream, const char *bytes, size_t length);

#endif
