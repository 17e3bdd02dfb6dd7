#ifndef SB_TESTS_WHOLE_FILE_H
#define SB_TESTS_WHOLE_FILE_H

#include "base/alloc.h"

#include <stdio.h>
#include <sys/stat.h>

/* A file's bytes, with no NUL after them to hide a read past the end. NULL on failure. */
static inline char *read_whole_file(const char *path, size_t *length) {
    struct stat facts;
    FILE *file = stat(path, &facts) == 0 ? fopen(path, "rb") : NULL;
    if (!file)
        return NULL;
    char *bytes = sb_alloc((size_t)facts.st_size, 1);
    *length = bytes ? fread(bytes, 1, (size_t)facts.st_size, file) : 0;
    fclose(file);
    return bytes;
}

#endif
