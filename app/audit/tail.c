#include "audit/tail.h"

#include "base/file.h"
#include "base/util.h"
#include "files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define TORN_SUFFIX ".torn"

enum { BLOCK_SIZE = 64 << 10 };

static bool is_newline(char c) {
    return c == '\n';
}

static bool is_not_space(char c) {
    return !sb_is_json_space(c);
}

/* The offset just after the last such byte before `end`, or 0. A failure, or one before, is -1. */
static off_t after_last(int fd, off_t end, bool (*is_wanted)(char)) {
    char block[BLOCK_SIZE];
    while (end > 0) {
        off_t start = end - SB_MIN(end, (off_t)sizeof block);
        ssize_t length = pread(fd, block, (size_t)(end - start), start);
        if (length < 0)
            return -1;
        for (; length > 0; length--)
            if (is_wanted(block[length - 1]))
                return start + length;
        end = start;
    }
    return end;
}

bool audit_tail_cut(int fd, off_t limit) {
    off_t size = lseek(fd, 0, SEEK_END), end = after_last(fd, SB_MIN(size, limit), is_newline);
    if (end < 0 || (end < size && ftruncate(fd, end) != 0))
        return false;
    /* If someone emptied the file at that very moment, it has been stretched with NULs. */
    char last = '\n';
    return end == 0 || pread(fd, &last, 1, end - 1) != 1 || last != '\0' || ftruncate(fd, 0) == 0;
}

static sb_status read_last_lines(int fd, const char *path, audit_lines *lines, sb_error *error) {
    off_t unended = after_last(fd, lseek(fd, 0, SEEK_END), is_newline);
    off_t at = after_last(fd, after_last(fd, unended, is_not_space), is_newline);
    if (at < 0)
        return SB_FAIL_ERRNO(error, "read", path);
    char block[BLOCK_SIZE];
    ssize_t length;
    for (*lines = audit_lines_begin(); (length = pread(fd, block, sizeof block, at)) > 0;
         at += length)
        audit_lines_add(lines, block, (size_t)length);
    sb_status status = length < 0 ? SB_FAIL_ERRNO(error, "read", path) : SB_OK;
    SB_TRY(audit_lines_end(lines, error));
    return status;
}

static sb_status copy_line(int fd, const char *path, off_t at, int copy, const char *copy_path,
                           sb_error *error) {
    char block[BLOCK_SIZE];
    for (ssize_t length; (length = pread(fd, block, sizeof block, at)) != 0; at += length) {
        if (length < 0)
            return SB_FAIL_ERRNO(error, "read", path);
        SB_TRY(output_write(copy, copy_path, block, (size_t)length, error));
    }
    SB_TRY(output_write(copy, copy_path, "\n", 1, error));
    return fsync(copy) == 0 ? SB_OK : SB_FAIL_ERRNO(error, "write", copy_path);
}

static sb_status set_aside_unended_line(int fd, const char *path, const observer *notes,
                                        sb_error *error) {
    off_t size = lseek(fd, 0, SEEK_END), start = after_last(fd, size, is_newline);
    if (start < 0)
        return SB_FAIL_ERRNO(error, "read", path);
    char torn_path[PATH_MAX + sizeof TORN_SUFFIX];
    snprintf(torn_path, sizeof torn_path, "%s" TORN_SUFFIX, path);
    int torn = open(torn_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, AUDIT_FILE_MODE);
    sb_status status = torn < 0 ? SB_FAIL_ERRNO(error, "open", torn_path)
                                : copy_line(fd, path, start, torn, torn_path, error);
    if (status == SB_OK && !audit_tail_cut(fd, start))
        status = SB_FAIL_ERRNO(error, "shorten", path);
    if (status == SB_OK)
        observer_note(notes, "warning: moved an unfinished last line of %jd bytes to %s",
                      (intmax_t)(size - start), torn_path);
    if (torn >= 0)
        close(torn);
    return status;
}

static audit_link last_link(const audit_lines *lines) {
    return lines->unended.kind == AUDIT_LINE_RECORD ? lines->unended.link : lines->whole.link;
}

sb_status audit_tail_mend(int fd, const char *path, const observer *notes, audit_link *last,
                          sb_error *error) {
    audit_lines lines;
    SB_TRY(sb_saved_lines_check_start(fd, path, error));
    SB_TRY(read_last_lines(fd, path, &lines, error));
    *last = last_link(&lines);
    audit_line_kind whole = lines.whole.kind, unended = lines.unended.kind;
    if (unended == AUDIT_LINE_RECORD)
        return output_write(fd, path, "\n", 1, error);
    if (unended == AUDIT_LINE_SEVERAL || whole == AUDIT_LINE_SEVERAL)
        return sb_saved_lines_refuse(path, error);
    if (whole == AUDIT_LINE_BLANK ? unended == AUDIT_LINE_OTHER : whole != AUDIT_LINE_RECORD)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s is not an audit log: its last line is not a record", path);
    return unended == AUDIT_LINE_BLANK ? SB_OK : set_aside_unended_line(fd, path, notes, error);
}

/* ---- Files that were rotated out ---- */

static bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, suffix) == 0;
}

static sb_status read_compressed_lines(const char *path, audit_lines *lines, sb_error *error) {
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return errno == ENOMEM ? SB_FAIL_NOMEM(error) : SB_FAIL_ERRNO(error, "open", path);
    char block[BLOCK_SIZE];
    *lines = audit_lines_begin();
    for (int length; (length = gzread(file, block, sizeof block)) > 0;)
        audit_lines_add(lines, block, (size_t)length);
    int fault;
    const char *cause = gzerror(file, &fault);
    sb_status status = fault == Z_OK          ? SB_OK
                       : fault == Z_MEM_ERROR ? SB_FAIL_NOMEM(error)
                                              : SB_FAIL(error, SB_ERR_IO, "cannot read %s", cause);
    gzclose(file);
    SB_TRY(audit_lines_end(lines, error));
    return status;
}

static sb_status read_rotated_lines(const char *path, audit_lines *lines, sb_error *error) {
    if (has_suffix(path, ".gz"))
        return read_compressed_lines(path, lines, error);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return SB_FAIL_ERRNO(error, "open", path);
    sb_status status = read_last_lines(fd, path, lines, error);
    close(fd);
    return status;
}

/* 0 for what cannot be a log. Compressing a file keeps its time. */
static double time_of_last_record(const char *path) {
    struct stat file;
    if (has_suffix(path, TORN_SUFFIX) || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return 0;
#ifdef __APPLE__
    struct timespec written = file.st_mtimespec;
#else
    struct timespec written = file.st_mtim;
#endif
    return (double)written.tv_sec + (double)written.tv_nsec / 1e9;
}

static int newest_first(const void *a, const void *b) {
    double first = time_of_last_record(*(char *const *)a);
    double second = time_of_last_record(*(char *const *)b);
    return (first < second) - (first > second);
}

static sb_status find_last_link(char **paths, size_t count, const observer *notes, audit_link *last,
                                sb_error *error) {
    qsort(paths, count, sizeof *paths, newest_first);
    for (size_t i = 0; i < count && !*last->hex && time_of_last_record(paths[i]) > 0; i++) {
        audit_lines lines;
        sb_error cause;
        sb_status status = read_rotated_lines(paths[i], &lines, &cause);
        if (status == SB_ERR_NOMEM)
            return SB_FAIL_NOMEM(error);
        if (status == SB_OK)
            *last = last_link(&lines);
        else
            observer_note(notes, "warning: looking for the end of the chain: %s", cause.message);
        if (*last->hex)
            observer_note(notes, "the audit log continues the chain of %s", paths[i]);
    }
    return SB_OK;
}

sb_status audit_tail_of_rotated(const char *path, const observer *notes, audit_link *last,
                                sb_error *error) {
    *last = (audit_link){""};
    sb_buffer pattern = {0};
    for (const char *c = path; *c; c++)
        sb_buffer_printf(&pattern, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
    sb_buffer_append_text(&pattern, "[.-]*");
    glob_t found = {0};
    int failure = pattern.failed ? GLOB_NOSPACE : glob(pattern.bytes, 0, NULL, &found);
    sb_status status = failure == GLOB_NOSPACE ? SB_FAIL_NOMEM(error) : SB_OK;
    if (!failure)
        status = find_last_link(found.gl_pathv, found.gl_pathc, notes, last, error);
    globfree(&found);
    sb_buffer_free(&pattern);
    return status;
}
