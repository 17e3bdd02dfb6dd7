/* Lines on stderr, from any thread. A server must not wait for whoever reads them. */
#ifndef SB_FILES_LOG_H
#define SB_FILES_LOG_H

#include "base/buffer.h"
#include "base/error.h"

#define LOG_BYTE_SPELLING "\\x%02x"

/* Appends text that cannot drive a terminal. Control characters other than newline and tab are
 * printed by the format `spelling`, and bytes that are not UTF-8 become U+FFFD. */
void log_escape(sb_buffer *buffer, const char *bytes, size_t length, const char *spelling);

/* Adds the newline, and escapes the line for a terminal. A line is cut at 4 KiB. */
void log_line(const char *format, ...) SB_PRINTF(1);

/* From here on log_line() waits for no reader: a thread writes the lines. While 1 MiB of them
 * waits, further ones are dropped, and a line then says how many. Call it once. */
sb_status log_start_thread(sb_error *error);

/* Waits until the lines are written, or the reader has taken none for a second. */
void log_flush(void);

#endif
