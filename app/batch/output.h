/* Where a batch's results go: stdout, or a file that grows by whole lines and that a later run can
 * take up. */
#ifndef SB_BATCH_OUTPUT_H
#define SB_BATCH_OUTPUT_H

#include "samebits/base.h"

typedef enum { OUTPUT_NEW, OUTPUT_RESUME, OUTPUT_OVERWRITE } batch_output_mode;

typedef void batch_printer(const char *line, size_t length);

typedef struct {
    const char *name;
    int descriptor;
    bool is_file;  /* regular, and opened here */
    bool is_fresh; /* created here, and not yet begun */
} batch_output;

/* Locks the file, and changes nothing in it. Call batch_output_close() even after a failure. */
sb_status batch_output_open(const char *path, const char *input_path, batch_output_mode mode,
                            batch_output *output, sb_error *error);

/* Keeps the first `kept` bytes. Until this has been called, writing is not allowed. */
sb_status batch_output_begin(batch_output *output, uint64_t kept, sb_error *error);

/* For a terminal, the line goes to `print`. */
sb_status batch_output_write(const batch_output *output, batch_printer *print, const char *line,
                             size_t length, sb_error *error);

/* Makes sure that what was written has reached the disk. */
sb_status batch_output_close(batch_output *output, sb_error *error);

#endif
