/* Lines from stdin: with a prompt on a terminal, and there with editing and history if libedit was
 * built in. A pipe or a file may have any encoding that files/input.h takes. */
#ifndef SB_CLI_LINE_EDITOR_H
#define SB_CLI_LINE_EDITOR_H

#include "base/buffer.h"

typedef struct line_editor line_editor;

typedef enum { LINE_READ, LINE_INTERRUPTED, LINE_END } line_result;

/* NULL without memory. */
line_editor *line_editor_create(void);
void line_editor_free(line_editor *editor);

/* Appends a line without its end. A signal whose handler does not restart calls interrupts it. */
line_result line_editor_read(line_editor *editor, const char *prompt, sb_buffer *line);

/* SB_OK, or why the lines ended early. */
sb_status line_editor_status(const line_editor *editor, sb_error *error);

#endif
