/* Writing files so that a kill or a full disk never passes for success. */
#ifndef SB_FILES_OUTPUT_H
#define SB_FILES_OUTPUT_H

#include "samebits/base.h"

/* Writes every byte, through signals and short writes. `name` is for the message. */
sb_status output_write(int descriptor, const char *name, const void *bytes, size_t length,
                       sb_error *error);

/* Whether both paths lead to one regular file. "-" as `input` is stdin, and as `output` stdout. */
bool output_is_input(const char *output, const char *input);

/* Creates the folder and those above it, as far as they are missing. */
sb_status output_make_folder(const char *path, sb_error *error);
sb_status output_make_parent_folder(const char *path, sb_error *error);

/* To be asked once a file is locked: whoever held the lock before may have removed it. */
bool output_still_has_name(int descriptor, const char *path);

/* Syncs the folder of `path`, so that a new name outlasts a power cut. Not every file system can,
 * so a failure is not reported. */
void output_sync_name(const char *path);

#endif
