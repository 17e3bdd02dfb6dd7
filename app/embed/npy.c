#include "embed/npy.h"

#include "base/file.h"
#include "files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Of version 1.0: the magic string, the length of the rest, and a dict padded with spaces. */
enum { PREFIX_BYTES = 10, HEADER_BYTES = 128 };

static sb_status fail_to_write(const char *path, sb_error *error) {
    return sb_blame_system(SB_FAIL_ERRNO(error, "write", path), error);
}

sb_status npy_open(npy_file *file, const char *path, bool overwrite, sb_error *error) {
    file->path = path;
    sb_buffer_printf(&file->partial_path, "%s.partial", path);
    if (file->partial_path.failed)
        return SB_FAIL_NOMEM(error);
    const char *partial = file->partial_path.bytes;
    int descriptor = open(partial, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return SB_FAIL_ERRNO(error, "write", partial);
    if ((flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !output_still_has_name(descriptor, partial)) {
        close(descriptor);
        return SB_FAIL(error, SB_ERR_ARGUMENT, "another process is writing %s", path);
    }
    file->descriptor = descriptor;
    file->is_open = true;
    if (!overwrite && lseek(descriptor, 0, SEEK_END) > HEADER_BYTES)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "%s holds the vectors of a run that stopped: move it away, or pass "
                       "--overwrite to replace it",
                       partial);
    return SB_OK;
}

static sb_status write_at(const npy_file *file, uint64_t offset, const void *bytes, size_t length,
                          sb_error *error) {
    const char *name = file->partial_path.bytes;
    if (lseek(file->descriptor, (off_t)offset, SEEK_SET) < 0)
        return fail_to_write(name, error);
    return output_write(file->descriptor, name, bytes, length, error);
}

static sb_status write_header(const npy_file *file, uint64_t rows, sb_error *error) {
    char dict[HEADER_BYTES], header[HEADER_BYTES + 1] = "\x93NUMPY\x01";
    snprintf(dict, sizeof dict,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRIu64 ", %" PRIu32 "), }",
             rows, file->columns);
    enum { PADDED = HEADER_BYTES - PREFIX_BYTES - 1 };
    header[PREFIX_BYTES - 2] = PADDED + 1;
    snprintf(header + PREFIX_BYTES, PADDED + 2, "%-*.*s\n", PADDED, PADDED, dict);
    return write_at(file, 0, header, HEADER_BYTES, error);
}

/* What an earlier run left there goes only now, when there is something to put in its place. */
static sb_status begin(const npy_file *file, sb_error *error) {
    if (ftruncate(file->descriptor, 0) != 0)
        return fail_to_write(file->partial_path.bytes, error);
    return write_header(file, 0, error);
}

sb_status npy_append(npy_file *file, const float *values, size_t rows, sb_error *error) {
    size_t row_bytes = file->columns * sizeof *values;
    if (!file->rows)
        SB_TRY(begin(file, error));
    SB_TRY(write_at(file, HEADER_BYTES + file->rows * row_bytes, values, rows * row_bytes, error));
    SB_TRY(write_header(file, file->rows + rows, error));
    file->rows += rows;
    return SB_OK;
}

sb_status npy_finish(npy_file *file, sb_error *error) {
    if (!file->rows)
        SB_TRY(begin(file, error));
    if (fsync(file->descriptor) != 0 || rename(file->partial_path.bytes, file->path) != 0)
        return fail_to_write(file->path, error);
    output_sync_name(file->path);
    return SB_OK;
}

bool npy_abandon(npy_file *file) {
    if (file->is_open && lseek(file->descriptor, 0, SEEK_END) <= HEADER_BYTES)
        unlink(file->partial_path.bytes);
    return file->rows;
}

void npy_free(npy_file *file) {
    if (file->is_open)
        close(file->descriptor);
    sb_buffer_free(&file->partial_path);
}
