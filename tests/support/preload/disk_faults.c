/* For LD_PRELOAD: numbers every step that changes something under one folder, and lets one of them
 * go wrong. tests/python/disk_faults.py drives it.
 *
 *   DISK_FAULT_FOLDER  the folder, as an absolute path without links
 *   DISK_FAULT_STEP    how many steps succeed first
 *   DISK_FAULT_KIND    "kill": SIGKILL; "once": ENOSPC; "lasting": ENOSPC while the mark exists;
 *                      "pause": SIGSTOP, after which the step succeeds
 *   DISK_FAULT_MARK    a path outside the folder, which becomes a link to the name of that step
 *
 * Each write is cut in two, so a fault also comes in the middle of one. What stdio writes does not
 * pass through here. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static bool exists(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0;
}

static bool is_watched(const char *path) {
    const char *folder = setting("DISK_FAULT_FOLDER");
    return *folder && strncmp(path, folder, strlen(folder)) == 0;
}

static bool is_watched_descriptor(int descriptor) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && is_watched(path);
}

static bool step_fails(const char *name) {
    static atomic_long steps;
    const char *kind = setting("DISK_FAULT_KIND"), *mark = setting("DISK_FAULT_MARK");
    if (steps++ == strtol(setting("DISK_FAULT_STEP"), NULL, 10)) {
        REAL(symlink)(name, mark);
        if (strcmp(kind, "kill") == 0)
            raise(SIGKILL);
        if (strcmp(kind, "pause") == 0) {
            raise(SIGSTOP);
            return false;
        }
    } else if (strcmp(kind, "lasting") != 0 || !exists(mark)) {
        return false;
    }
    errno = ENOSPC;
    return true;
}

EXPORTED int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    bool creates = flags & O_CREAT && is_watched(path) && !exists(path);
    return creates && step_fails("open") ? -1 : REAL(open)(path, flags, mode);
}

EXPORTED ssize_t write(int descriptor, const void *bytes, size_t length) {
    static _Thread_local bool owes_rest;
    if (!is_watched_descriptor(descriptor))
        return REAL(write)(descriptor, bytes, length);
    bool is_cut = !owes_rest && length > 1;
    owes_rest = false;
    if (step_fails("write"))
        return -1;
    owes_rest = is_cut;
    return REAL(write)(descriptor, bytes, is_cut ? length / 2 : length);
}

EXPORTED int fsync(int descriptor) {
    if (!is_watched_descriptor(descriptor))
        return REAL(fsync)(descriptor);
    struct stat facts;
    bool is_folder = fstat(descriptor, &facts) == 0 && S_ISDIR(facts.st_mode);
    return step_fails(is_folder ? "fsync folder" : "fsync") ? -1 : 0; /* No power is cut here. */
}

EXPORTED int ftruncate(int descriptor, off_t length) {
    bool fails = is_watched_descriptor(descriptor) && step_fails("ftruncate");
    return fails ? -1 : REAL(ftruncate)(descriptor, length);
}

EXPORTED int mkdir(const char *path, mode_t mode) {
    return is_watched(path) && !exists(path) && step_fails("mkdir") ? -1 : REAL(mkdir)(path, mode);
}

EXPORTED int rename(const char *from, const char *to) {
    return is_watched(to) && step_fails("rename") ? -1 : REAL(rename)(from, to);
}

EXPORTED int symlink(const char *target, const char *path) {
    return is_watched(path) && step_fails("symlink") ? -1 : REAL(symlink)(target, path);
}
