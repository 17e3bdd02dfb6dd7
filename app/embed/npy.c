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

sb_status npy_open(npy_file *file, const char *path, sb_error *error) {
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
    if (ftruncate(descriptor, 0) != 0)
        return fail_to_write(partial, error);
    return output_write(descriptor, partial, (char[HEADER_BYTES]){0}, HEADER_BYTES, error);
}

sb_status npy_append(npy_file *file, const float *values, size_t rows, sb_error *error) {
    SB_TRY(output_write(file->descriptor, file->partial_path.bytes, values,
                        rows * file->columns * sizeof *values, error));
    file->rows += rows;
    return SB_OK;
}

static sb_status write_header(const npy_file *file, sb_error *error) {
    char dict[HEADER_BYTES], header[HEADER_BYTES + 1] = "\x93NUMPY\x01";
    snprintf(dict, sizeof dict,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRIu64 ", %" PRIu32 "), }",
             file->rows, file->columns);
    enum { PADDED = HEADER_BYTES - PREFIX_BYTES - 1 };
    header[PREFIX_BYTES - 2] = PADDED + 1;
    snprintf(header + PREFIX_BYTES, PADDED + 2, "%-*.*s\n", PADDED, PADDED, dict);
    const char *name = file->partial_path.bytes;
    if (lseek(file->descriptor, 0, SEEK_SET) != 0)
        return fail_to_write(name, error);
    SB_TRY(output_write(file->descriptor, name, header, HEADER_BYTES, error));
    return fsync(file->descriptor) == 0 ? SB_OK : fail_to_write(name, error);
}

sb_status npy_finish(npy_file *file, sb_error *error) {
    SB_TRY(write_header(file, error));
    if (rename(file->partial_path.bytes, file->path) != 0)
        return fail_to_write(file->path, error);
    output_sync_name(file->path);
    return SB_OK;
}

bool npy_abandon(npy_file *file) {
    if (!file->is_open)
        return false;
    if (file->rows)
        return write_header(file, NULL) == SB_OK;
    unlink(file->partial_path.bytes);
    return false;
}

void npy_free(npy_file *file) {
    if (file->is_open)
        close(file->descriptor);
    sb_buffer_free(&file->partial_path);
}
