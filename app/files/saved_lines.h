/* JSON Lines that this program wrote and takes up again, after an editor, a shell or git may have
 * saved them in its own way. */
#ifndef SB_FILES_SAVED_LINES_H
#define SB_FILES_SAVED_LINES_H

#include "base/buffer.h"

/* Refuses a file that is not plain lines, which must never be taken for a torn one and cut. */
sb_status saved_lines_check_appendable(int descriptor, const char *name, sb_error *error);

/* Refuses a last line that only looks unfinished, because whole lines in it end in CR alone. */
sb_status saved_lines_check_torn(const char *line, size_t length, const char *name,
                                 sb_error *error);

/* Steps *line past a BOM and white space, and returns its length without the white
 * space at its end. */
size_t saved_lines_trim(const char **line, size_t length);

bool saved_lines_is_compact(const char *json, size_t length);

/* Appends valid JSON without the white space between its tokens. */
void saved_lines_append_compact(sb_buffer *out, const char *json, size_t length);

#endif
