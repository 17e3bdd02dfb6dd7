#include "files/output.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

sb_status output_write(int descriptor, const char *name, const void *bytes, size_t length,
                       sb_error *error) {
    for (size_t at = 0; at < length;) {
        ssize_t written = write(descriptor, (const char *)bytes + at, length - at);
        if (written < 0 && errno != EINTR)
            return SB_FAIL_SYSTEM(error, "write", name);
        if (written > 0)
            at += (size_t)written;
    }
    return SB_OK;
}

static bool is_regular_file(const char *path, int standard_stream, struct stat *facts) {
    int failed = strcmp(path, "-") == 0 ? fstat(standard_stream, facts) : stat(path, facts);
    return !failed && S_ISREG(facts->st_mode);
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool output_is_input(const char *output, const char *input) {
    struct stat written, read;
    return is_regular_file(output, STDOUT_FILENO, &written) &&
           is_regular_file(input, STDIN_FILENO, &read) && is_same_file(&written, &read);
}

static sb_status make_folder(const char *path, sb_error *error) {
    int cause = mkdir(path, 0777) == 0 ? 0 : errno;
    if (!cause || sb_path_is_folder(path))
        return SB_OK;
    errno = cause;
    return SB_FAIL_ERRNO(error, "create the folder", path);
}

static sb_status make_folders(const char *path, size_t end, sb_error *error) {
    sb_status status = SB_OK;
    for (size_t length = 0; status == SB_OK && length < end;) {
        length += 1 + strcspn(path + length + 1, "/");
        char *folder = sb_strndup(path, length);
        if (!folder)
            return SB_FAIL_NOMEM(error);
        status = make_folder(folder, error);
        sb_free(folder);
    }
    return status;
}

sb_status output_make_folder(const char *path, sb_error *error) {
    return make_folders(path, strlen(path), error);
}

sb_status output_make_parent_folder(const char *path, sb_error *error) {
    const char *slash = strrchr(path, '/');
    return make_folders(path, slash ? (size_t)(slash - path) : 0, error);
}

bool output_still_has_name(int descriptor, const char *path) {
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && stat(path, &named) == 0 && is_same_file(&held, &named);
}

void output_sync_name(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    int descriptor = open(dirname(folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    fsync(descriptor);
    close(descriptor);
}
