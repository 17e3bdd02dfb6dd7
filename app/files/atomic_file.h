/* A file that appears whole or not at all: a draft is written and synced, then renamed over it. A
 * device or a pipe is written directly. */
#ifndef SB_FILES_ATOMIC_FILE_H
#define SB_FILES_ATOMIC_FILE_H

#include "samebits/base.h"

/* The draft lies beside the file. A failure leaves the path as it was. */
sb_status atomic_file_write(const char *path, const void *bytes, size_t length, sb_error *error);

/* The same for a folder in which other programs would read a draft: its path starts with
 * `draft_stem`, on the same file system. */
sb_status atomic_file_write_via(const char *path, const char *draft_stem, const void *bytes,
                                size_t length, sb_error *error);

/* Whether a write would replace something: a regular file that is not empty. */
bool atomic_file_has_content(const char *path);

/* Whether a file can be written there, before the work that would fill it. */
sb_status atomic_file_check(const char *path, sb_error *error);

/* Removes `path` if it is a draft whose writer has died. So does the next write that meets it. */
bool atomic_file_remove_if_abandoned(const char *path);

#endif
