/* Where a batch's results go: stdout, or a file that grows by whole lines and that a later run can
 * take up. Failures are reported. */
#ifndef SB_BATCH_OUTPUT_H
#define SB_BATCH_OUTPUT_H

#include "batch/keeper.h"

#include <sys/types.h>

typedef enum { OUTPUT_NEW, OUTPUT_RESUME, OUTPUT_OVERWRITE } batch_output_mode;

typedef struct {
    const char *name;
    int descriptor;
    bool is_stdout;
    bool is_file;  /* regular, and opened here */
    bool is_fresh; /* created here, and not yet begun */
    FILE *earlier; /* with OUTPUT_RESUME, the lines not yet looked at */
    char *line;    /* the last one read, from getline() */
    size_t line_capacity;
    uint64_t line_number;
    off_t kept_bytes;
    uint64_t kept_lines;
} batch_output;

/* Locks the file, and changes nothing in it. `path` may be NULL or "-" for stdout. Call
 * batch_output_close() even after a failure. */
exit_status batch_output_open(const char *path, const char *input_path, batch_output_mode mode,
                              batch_output *output);

/* Whether the first reply among the earlier lines is of text rules 1. */
exit_status batch_output_is_older(batch_output *output, bool *is_older);

/* Looks for the request's result in the next earlier line, and hands it to `keeper`. Sets *outcome
 * to what that line means for the exit status, or *found to false if the earlier results end here.
 */
exit_status batch_output_recall(batch_output *output, batch_keeper *keeper,
                                const batch_request *request, bool *found, exit_status *outcome);

/* Drops what was not recalled: a torn last line, or with OUTPUT_OVERWRITE everything. Until this
 * has been called, writing is not allowed. */
exit_status batch_output_begin(batch_output *output);

exit_status batch_output_write(batch_output *output, const sb_buffer *line);

/* Makes sure that what was written has reached the disk. */
exit_status batch_output_close(batch_output *output);

#endif
