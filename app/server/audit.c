#include "server/audit.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/util.h"
#include "io/output.h"
#include "io/saved_lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Records hold prompts. */
#define PRIVATE_FILE (S_IRUSR | S_IWUSR)

struct audit_log {
    char *path;
    int fd;
    bool is_file; /* not a pipe or a terminal, which cannot be read back, cut or synced */
    bool damaged; /* a failed write may have left something after `size` */
    off_t size;
    audit_link previous;
};

audit_link audit_link_first(void) {
    audit_link link = {{0}};
    memset(link.hex, '0', sizeof link.hex - 1);
    return link;
}

audit_link audit_link_after(const char *line, size_t length) {
    length = saved_lines_trim(&line, length);
    audit_link link;
    sha256_hex(line, length, link.hex);
    return link;
}

static sb_status write_line(int fd, const char *path, const char *line, size_t length, bool sync,
                            sb_error *error) {
    SB_TRY(output_write(fd, path, line, length, error));
    SB_TRY(output_write(fd, path, "\n", 1, error));
    return !sync || fsync(fd) == 0 ? SB_OK : SB_FAIL_ERRNO(error, "write", path);
}

/* Reads from just after the last newline before `end`, up to `end`. */
static sb_status read_line_ending_at(const audit_log *log, off_t end, sb_buffer *line,
                                     sb_error *error) {
    char block[16384];
    off_t start = end;
    for (size_t kept = 0; start > 0 && !kept;) {
        size_t length = (size_t)SB_MIN(start, (off_t)sizeof block);
        if (pread(log->fd, block, length, start - (off_t)length) != (ssize_t)length)
            return SB_FAIL_ERRNO(error, "read", log->path);
        for (kept = length; kept && block[kept - 1] != '\n';)
            kept--;
        start -= (off_t)(length - kept);
    }
    while (start < end && !line->failed) {
        ssize_t length =
            pread(log->fd, block, (size_t)SB_MIN(end - start, (off_t)sizeof block), start);
        if (length <= 0)
            return SB_FAIL_ERRNO(error, "read", log->path);
        sb_buffer_append(line, block, (size_t)length);
        start += length;
    }
    return line->failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

static bool is_blank(const sb_buffer *line) {
    const char *text = sb_buffer_text(line);
    return saved_lines_trim(&text, line->length) == 0;
}

/* The last line that is not blank, among the whole lines before `end`; or a blank one. */
static sb_status read_last_line(const audit_log *log, off_t end, sb_buffer *line, sb_error *error) {
    for (; end > 0 && is_blank(line); end -= (off_t)line->length + 1) {
        sb_buffer_truncate(line, 0);
        SB_TRY(read_line_ending_at(log, end - 1, line, error));
    }
    return SB_OK;
}

static bool is_record(const sb_buffer *line) {
    json_t *record = NULL;
    sb_json_parse(sb_buffer_text(line), line->length, &record, NULL);
    bool chained = json_is_string(sb_json_member(record, "previous"));
    json_decref(record);
    return chained;
}

static bool is_start_of_record(const sb_buffer *line) {
    static const char start[] = "{\"version\":";
    const char *text = sb_buffer_text(line);
    size_t length = saved_lines_trim(&text, line->length);
    return strncmp(text, start, SB_MIN(length, strlen(start))) == 0;
}

static sb_status set_aside(audit_log *log, const sb_buffer *torn, sb_error *error) {
    sb_buffer path = {0};
    sb_buffer_printf(&path, "%s.torn", log->path);
    if (path.failed)
        return SB_FAIL_NOMEM(error);
    int fd = open(path.bytes, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, PRIVATE_FILE);
    log->size -= (off_t)torn->length;
    sb_status status = fd < 0 ? SB_FAIL_ERRNO(error, "open", path.bytes)
                              : write_line(fd, path.bytes, torn->bytes, torn->length, true, error);
    if (status == SB_OK && ftruncate(log->fd, log->size) != 0)
        status = SB_FAIL_ERRNO(error, "shorten", log->path);
    if (fd >= 0)
        close(fd);
    sb_buffer_free(&path);
    return status;
}

/* `tail` gets what follows the last newline, and `last` the line before that. */
static sb_status continue_chain(audit_log *log, sb_buffer *last, sb_buffer *tail,
                                size_t *torn_bytes, sb_error *error) {
    SB_TRY(saved_lines_check_appendable(log->fd, log->path, error));
    SB_TRY(read_line_ending_at(log, log->size, tail, error));
    if (is_record(tail)) {
        log->previous = audit_link_after(tail->bytes, tail->length);
        log->size++;
        return output_write(log->fd, log->path, "\n", 1, error);
    }
    SB_TRY(saved_lines_check_torn(sb_buffer_text(tail), tail->length, log->path, error));
    SB_TRY(read_last_line(log, log->size - (off_t)tail->length, last, error));
    bool has_lines = !is_blank(last);
    if (has_lines ? !is_record(last) : !is_start_of_record(tail))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s is not an audit log: its last line is not a record", log->path);
    if (has_lines)
        log->previous = audit_link_after(last->bytes, last->length);
    *torn_bytes = is_blank(tail) ? 0 : tail->length;
    return *torn_bytes ? set_aside(log, tail, error) : SB_OK;
}

static sb_status open_locked(audit_log *log, sb_error *error) {
    /* Were it open for reading too, a pipe would not tell when its reader has gone. */
    struct stat file;
    log->is_file = stat(log->path, &file) != 0 || S_ISREG(file.st_mode);
    log->fd = open(log->path, (log->is_file ? O_RDWR : O_WRONLY) | O_CREAT | O_APPEND | O_CLOEXEC,
                   PRIVATE_FILE);
    if (log->fd < 0)
        return SB_FAIL_ERRNO(error, "open", log->path);
    if (!log->is_file)
        return SB_OK;
    if (flock(log->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? SB_FAIL(error, SB_ERR_IO, "another process is writing to %s", log->path)
                   : SB_FAIL_ERRNO(error, "lock", log->path);
    output_sync_name(log->path);
    log->size = lseek(log->fd, 0, SEEK_END);
    return log->size < 0 ? SB_FAIL_ERRNO(error, "read", log->path) : SB_OK;
}

sb_status audit_log_open(const char *path, audit_log **out, size_t *torn_bytes, sb_error *error) {
    *out = NULL;
    *torn_bytes = 0;
    audit_log *log = SB_NEW(audit_log);
    if (!log)
        return SB_FAIL_NOMEM(error);
    *log = (audit_log){.path = sb_strdup(path), .fd = -1, .previous = audit_link_first()};
    sb_status status = log->path ? open_locked(log, error) : SB_FAIL_NOMEM(error);
    sb_buffer last = {0}, tail = {0};
    if (status == SB_OK && log->size)
        status = continue_chain(log, &last, &tail, torn_bytes, error);
    sb_buffer_free(&last);
    sb_buffer_free(&tail);
    if (status == SB_OK)
        *out = log;
    else
        audit_log_close(log);
    return status;
}

void audit_log_close(audit_log *log) {
    if (!log)
        return;
    if (log->fd >= 0)
        close(log->fd);
    sb_free(log->path);
    sb_free(log);
}

const char *audit_log_previous(const audit_log *log) {
    return log->previous.hex;
}

/* Where blocks are copied on write, even shortening a file needs space, so it may work only later.
 */
static bool repair(audit_log *log) {
    log->damaged = !log->is_file || ftruncate(log->fd, log->size) != 0;
    return !log->damaged;
}

sb_status audit_log_append(audit_log *log, const char *line, size_t length, sb_error *error) {
    if (log->damaged && !repair(log))
        return log->is_file
                   ? SB_FAIL_ERRNO(error, "shorten", log->path)
                   : SB_FAIL(error, SB_ERR_IO, "an earlier write to %s failed; restart", log->path);
    sb_status status = write_line(log->fd, log->path, line, length, log->is_file, error);
    if (status != SB_OK) {
        repair(log);
        return status;
    }
    log->size += (off_t)length + 1;
    log->previous = audit_link_after(line, length);
    return SB_OK;
}
