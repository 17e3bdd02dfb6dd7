#include "audit/log.h"

#include "audit/move_watch.h"
#include "audit/tail.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/util.h"
#include "files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_PROBE_BYTES = 1 << 20, SUCCESSOR_PATIENCE_MS = 250, SUCCESSOR_POLL_MS = 2 };

typedef struct {
    int fd, watch;
    bool damaged; /* a failed write may have left something after the first `intact` bytes */
    off_t intact;
} log_file;

struct audit_log {
    char *path;
    const observer *observer;
    bool is_file; /* not a pipe or a terminal, which cannot be read back, cut or synced */
    log_file file;
    audit_link last;
    bool cannot_reopen;
    size_t failed_length;

    /* What a failed sync goes back to */
    bool has_unsynced;
    off_t synced_size;
    audit_link synced_last;
    sb_error sync_failure;
};

/* ---- Opening ---- */

static void close_file(const log_file *file) {
    if (file->watch >= 0)
        close(file->watch);
    if (file->fd >= 0)
        close(file->fd);
}

/* Close *file even after a failure. */
static sb_status open_file(const audit_log *log, log_file *file, audit_link *last,
                           sb_error *error) {
    const char *path = log->path;
    *file = (log_file){.fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, AUDIT_FILE_MODE),
                       .watch = -1};
    if (file->fd < 0)
        return SB_FAIL_ERRNO(error, "open", path);
    file->watch = move_watch_open(file->fd);
    if (flock(file->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? SB_FAIL(error, SB_ERR_IO, "another process is writing to %s", path)
                   : SB_FAIL_ERRNO(error, "lock", path);
    output_sync_name(path);
    return audit_tail_mend(file->fd, path, log->observer, last, error);
}

static sb_status open_first(audit_log *log, sb_error *error) {
    struct stat target;
    log->is_file = stat(log->path, &target) != 0 || S_ISREG(target.st_mode);
    if (!log->is_file) {
        /* Were it open for reading too, a pipe would not tell when its reader has gone. */
        log->file.fd = open(log->path, O_WRONLY | O_APPEND | O_CLOEXEC);
        return log->file.fd < 0 ? SB_FAIL_ERRNO(error, "open", log->path) : SB_OK;
    }
    SB_TRY(open_file(log, &log->file, &log->last, error));
    return *log->last.hex ? SB_OK
                          : audit_tail_of_rotated(log->path, log->observer, &log->last, error);
}

sb_status audit_log_open(const char *path, const observer *notes, audit_log **out,
                         sb_error *error) {
    *out = NULL;
    audit_log *log = SB_NEW(audit_log);
    if (!log)
        return SB_FAIL_NOMEM(error);
    *log = (audit_log){.path = sb_strdup(path), .observer = notes, .file = {.fd = -1, .watch = -1}};
    sb_status status = log->path ? open_first(log, error) : SB_FAIL_NOMEM(error);
    if (!*log->last.hex)
        log->last = audit_link_first();
    if (status == SB_OK)
        *out = log;
    else
        audit_log_close(log);
    return sb_blame_system(status, error);
}

void audit_log_close(audit_log *log) {
    if (!log)
        return;
    close_file(&log->file);
    sb_free(log->path);
    sb_free(log);
}

audit_link audit_log_last(const audit_log *log) {
    return log->last;
}

/* ---- Writing to the open file ---- */

/* Where blocks are copied on write, even shortening a file needs space, so it may work only later.
 * In a pipe, half a record can only be kept from spoiling the next. */
static sb_status repair(audit_log *log, sb_error *error) {
    log_file *file = &log->file;
    if (file->damaged && !log->is_file)
        SB_TRY(output_write(file->fd, log->path, "\n", 1, error));
    else if (file->damaged && !audit_tail_cut(file->fd, file->intact))
        return SB_FAIL_ERRNO(error, "shorten", log->path);
    file->damaged = false;
    return SB_OK;
}

static void take_back_to(audit_log *log, off_t size) {
    log->file.intact = log->file.damaged ? SB_MIN(log->file.intact, size) : size;
    log->file.damaged = true;
    repair(log, NULL);
}

/* The size is asked for each time, since logrotate's copytruncate may have emptied the file. */
static sb_status find_end(audit_log *log, off_t *end, sb_error *error) {
    SB_TRY(repair(log, error));
    *end = log->is_file ? lseek(log->file.fd, 0, SEEK_END) : 0;
    return *end < 0 ? SB_FAIL_ERRNO(error, "read", log->path) : SB_OK;
}

static sb_status write_line(audit_log *log, const char *line, size_t length, off_t *start,
                            sb_error *error) {
    SB_TRY(find_end(log, start, error));
    sb_status status = output_write(log->file.fd, log->path, line, length, error);
    if (status != SB_OK) {
        if (log->is_file || length > PIPE_BUF) /* A pipe takes a short line whole or not at all. */
            take_back_to(log, *start);
        return status;
    }
    if (!log->has_unsynced)
        log->synced_last = log->last;
    if (!log->has_unsynced || *start < log->synced_size)
        log->synced_size = *start;
    log->has_unsynced = log->is_file;
    return SB_OK;
}

/* A failure is kept for audit_log_sync(): a second fsync() would not repeat it. */
static sb_status sync_file(audit_log *log, sb_error *error) {
    bool failed = log->has_unsynced && fsync(log->file.fd) != 0;
    log->has_unsynced = false;
    if (!failed)
        return SB_OK;
    sb_error_from_errno(&log->sync_failure, "write", log->path);
    log->last = log->synced_last;
    take_back_to(log, log->synced_size);
    return SB_FAIL(error, SB_ERR_IO, "%s", log->sync_failure.message);
}

sb_status audit_log_sync(audit_log *log, sb_error *error) {
    sync_file(log, NULL);
    move_watch_clear(log->file.watch);
    sb_error failure = log->sync_failure;
    log->sync_failure.status = SB_OK;
    return failure.status == SB_OK ? SB_OK : SB_FAIL(error, failure.status, "%s", failure.message);
}

/* ---- Following the name ---- */

static bool has_lost_name(const audit_log *log) {
    return log->is_file && !output_still_has_name(log->file.fd, log->path);
}

/* logrotate creates the next file just after the rename, and then gives it its owner. It would
 * move one that it found there out of the way, with the records in it. */
static void wait_for_successor(const char *path) {
    for (int waited = 0; waited < SUCCESSOR_PATIENCE_MS && access(path, R_OK | W_OK) != 0;
         waited += SUCCESSOR_POLL_MS)
        poll(NULL, 0, SUCCESSOR_POLL_MS);
}

/* The chain goes on from the last record written, whatever the next file holds: if that is a copy
 * with records missing, `verify` must see the gap. */
static sb_status change_file(audit_log *log, bool *kept_last_write, sb_error *error) {
    if (!log->cannot_reopen)
        wait_for_successor(log->path);
    log_file next;
    sb_status status = open_file(log, &next, &(audit_link){""}, error);
    log->cannot_reopen = status != SB_OK;
    *kept_last_write = move_watch_write_came_first(log->file.watch);
    if (status == SB_OK)
        status = sync_file(log, error);
    if (status != SB_OK) {
        close_file(&next);
        return status;
    }
    repair(log, NULL);
    close_file(&log->file);
    log->file = next;
    return SB_OK;
}

static void note_change(const audit_log *log) {
    observer_note(log->observer, "reopened %s; the chain goes on from %s", log->path,
                  log->last.hex);
}

sb_status audit_log_reopen(audit_log *log, sb_error *error) {
    if (!has_lost_name(log))
        return SB_OK;
    SB_TRY(change_file(log, &(bool){false}, error));
    note_change(log);
    return SB_OK;
}

/* If the file still has its name after the write, whoever moves it will find the line. If not, and
 * the line may have come too late for a compressor, the next file gets it too. */
static sb_status write_under_name(audit_log *log, const char *line, size_t length,
                                  sb_error *error) {
    audit_link after = audit_link_after(line, length);
    SB_TRY(audit_log_reopen(log, error));
    for (bool is_kept = false; !is_kept;) {
        off_t start;
        SB_TRY(write_line(log, line, length, &start, error));
        if (!has_lost_name(log))
            break;
        sb_status status = change_file(log, &is_kept, error);
        if (status != SB_OK) {
            take_back_to(log, start);
            return status;
        }
        if (is_kept)
            log->last = after;
        note_change(log);
    }
    log->last = after;
    return SB_OK;
}

sb_status audit_log_append(audit_log *log, char **record, size_t length, sb_error *error) {
    SB_TRY(audit_record_link(record, &length, &log->last, error));
    sb_status status = write_under_name(log, *record, length, error);
    if (status != SB_OK)
        log->failed_length = length;
    return status;
}

/* ---- Probing ---- */

/* Spaces, which do no harm if a crash leaves them. */
static sb_status write_padding(const audit_log *log, sb_error *error) {
    char spaces[4096];
    memset(spaces, ' ', sizeof spaces);
    size_t total = SB_MIN(log->failed_length + 1, (size_t)MAX_PROBE_BYTES);
    for (size_t at = 0; at < total; at += sizeof spaces)
        SB_TRY(output_write(log->file.fd, log->path, spaces, SB_MIN(total - at, sizeof spaces),
                            error));
    return fsync(log->file.fd) == 0 ? SB_OK : SB_FAIL_ERRNO(error, "write", log->path);
}

sb_status audit_log_probe(audit_log *log, sb_error *error) {
    if (!log->is_file) {
        struct pollfd pipe_end = {.fd = log->file.fd, .events = POLLOUT};
        struct stat target; /* A device, such as /dev/full, is ready even if it takes nothing. */
        bool is_ready = fstat(pipe_end.fd, &target) == 0 && S_ISFIFO(target.st_mode) &&
                        poll(&pipe_end, 1, 0) == 1 && pipe_end.revents == POLLOUT;
        return is_ready ? SB_OK : SB_FAIL(error, SB_ERR_IO, "nothing reads %s", log->path);
    }
    off_t end;
    SB_TRY(audit_log_reopen(log, error));
    SB_TRY(find_end(log, &end, error));
    sb_status status = write_padding(log, error);
    take_back_to(log, end);
    return status;
}
