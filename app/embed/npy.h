/* A float32 matrix in NumPy's format, written a few rows at a time. It is PATH.partial until it is
 * whole, so that a kill never passes for success, and is an array of the rows so far. */
#ifndef SB_EMBED_NPY_H
#define SB_EMBED_NPY_H

#include "base/buffer.h"

/* Start from {0}. */
typedef struct {
    const char *path;
    sb_buffer partial_path;
    bool is_open;
    int descriptor;
    uint64_t rows;
    uint32_t columns; /* set it before adding rows */
} npy_file;

/* `path` is borrowed. An earlier run's partial file is refused, unless `overwrite`. Free *file
 * whatever the result. */
sb_status npy_open(npy_file *file, const char *path, bool overwrite, sb_error *error);
sb_status npy_append(npy_file *file, const float *values, size_t rows, sb_error *error);

/* Gives the file its name. */
sb_status npy_finish(npy_file *file, sb_error *error);

/* An unfinished file keeps its partial name, and goes if it has no rows. Returns whether one with
 * `rows` rows was left there. */
bool npy_abandon(npy_file *file);

void npy_free(npy_file *file);

#endif
