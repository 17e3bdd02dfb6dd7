/* JSON Lines that this program wrote and takes up again, after an editor, a shell or git may have
 * saved them in its own way. A file that is not plain lines must never be taken for a torn line. */
#ifndef SB_JSON_SAVED_LINES_H
#define SB_JSON_SAVED_LINES_H

#include "samebits/base.h"
#include "json/nesting.h"

/* The one failure for such a file: SB_ERR_FORMAT. */
sb_status sb_saved_lines_refuse(const char *name, sb_error *error);

/* Refuses a file whose start shows another form. */
sb_status sb_saved_lines_check_start(int descriptor, const char *name, sb_error *error);

/* Follows a line from its first byte that is not white space. Start from {0}. */
typedef struct {
    /* It only looks unfinished: it goes on after a CR, or after a whole object. */
    bool is_several;

    sb_nesting nesting;
    char first;
    bool has_begun, has_ended;
} sb_line_shape;

void sb_line_shape_step(sb_line_shape *shape, char c);

#endif
