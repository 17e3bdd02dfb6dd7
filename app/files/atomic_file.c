#include "files/atomic_file.h"

#include "base/file.h"
#include "files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_ENDING ".samebits-draft"

/* Its writer keeps it locked, which tells it from one that a kill has left. */
typedef struct {
    int descriptor;
    char path[PATH_MAX];
} draft;

bool atomic_file_remove_if_abandoned(const char *path) {
    const char *ending = strrchr(path, '.');
    if (!ending || strcmp(ending, DRAFT_ENDING) != 0)
        return false;
    int descriptor = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool removed = flock(descriptor, LOCK_EX | LOCK_NB) == 0 &&
                   output_still_has_name(descriptor, path) && unlink(path) == 0;
    close(descriptor);
    return removed;
}

/* Not mkstemp(), whose files ignore the umask and could not be found again. Sets errno. */
static bool create_draft(const char *stem, draft *file) {
    for (unsigned number = 0;; number++) {
        if (snprintf(file->path, PATH_MAX, "%s.%u" DRAFT_ENDING, stem, number) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return false;
        }
        atomic_file_remove_if_abandoned(file->path);
        file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->descriptor < 0 && errno == EEXIST)
            continue;
        if (file->descriptor < 0)
            return false;
        /* Until it is locked, another process may take it for abandoned. */
        bool is_lost = flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!is_lost && output_still_has_name(file->descriptor, file->path))
            return true;
        close(file->descriptor);
    }
}

static sb_status write_directly(const char *path, const void *bytes, size_t length,
                                sb_error *error) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return SB_FAIL_ERRNO(error, "open", path);
    sb_status status = output_write(descriptor, path, bytes, length, error);
    close(descriptor);
    return status;
}

/* A symbolic link stays, and its target is replaced. */
static const char *target_of(const char *path, char resolved[PATH_MAX]) {
    return realpath(path, resolved) ? resolved : path;
}

sb_status atomic_file_write_via(const char *path, const char *draft_stem, const void *bytes,
                                size_t length, sb_error *error) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return write_directly(path, bytes, length, error);

    char resolved[PATH_MAX];
    const char *target = target_of(path, resolved);
    draft file;
    if (!create_draft(draft_stem ? draft_stem : target, &file))
        return SB_FAIL_ERRNO(error, "create", path);
    if (exists)
        fchmod(file.descriptor, old.st_mode & 0777);
    sb_status status = output_write(file.descriptor, path, bytes, length, error);
    if (status == SB_OK && (fsync(file.descriptor) != 0 || rename(file.path, target) != 0))
        status = SB_FAIL_ERRNO(error, "write", path);
    if (status == SB_OK)
        output_sync_name(target);
    else
        unlink(file.path);
    close(file.descriptor);
    return status;
}

sb_status atomic_file_write(const char *path, const void *bytes, size_t length, sb_error *error) {
    return sb_blame_system(atomic_file_write_via(path, NULL, bytes, length, error), error);
}

bool atomic_file_has_content(const char *path) {
    struct stat old;
    return stat(path, &old) == 0 && S_ISREG(old.st_mode) && old.st_size > 0;
}

sb_status atomic_file_check(const char *path, sb_error *error) {
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode)) /* A pipe's reader would see an end. */
        return S_ISFIFO(old.st_mode) ? SB_OK : write_directly(path, NULL, 0, error);
    char resolved[PATH_MAX];
    draft file;
    if (!create_draft(target_of(path, resolved), &file))
        return SB_FAIL_ERRNO(error, "create", path);
    unlink(file.path);
    close(file.descriptor);
    return SB_OK;
}
