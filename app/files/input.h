/* Text from a file or from stdin ("-"), as base/text_decoder.h gives it. */
#ifndef SB_FILES_INPUT_H
#define SB_FILES_INPUT_H

#include "base/buffer.h"

typedef struct text_input text_input;

enum { INPUT_END = -1 };

/* `path` is borrowed until input_close(). */
sb_status input_open(const char *path, text_input **out, sb_error *error);
void input_close(text_input *input);

/* input_open() for what gzip has compressed. An archive that is cut or damaged is a failure. */
sb_status input_open_gzip(const char *path, text_input **out, sb_error *error);

/* The byte that lies `ahead` of the next one, or INPUT_END at the end or after a failure. */
int input_peek(text_input *input, size_t ahead);
int input_take(text_input *input);

/* The next `wanted` bytes or more, or all that are left, with a NUL after them. They are not taken,
 * and last until the next call. */
const char *input_peek_start(text_input *input, size_t wanted, size_t *length);
sb_status input_peek_all(text_input *input, const char **text, size_t *length, sb_error *error);

/* False if a pipe or a terminal has nothing to offer now but white space. */
bool input_is_ready(const text_input *input);

/* SB_OK, or why the input ended early. */
sb_status input_status(const text_input *input, sb_error *error);

/* What messages call a path: itself, or "stdin". */
const char *input_name(const char *path);

/* Reads all of it, and checks that it is UTF-8. Release *text with sb_free(). */
sb_status input_read_text(const char *path, char **text, size_t *length, sb_error *error);

#endif
