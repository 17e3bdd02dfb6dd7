#include "measure/agree/results_file.h"

#include "base/alloc.h"
#include "base/file.h"
#include "files/atomic_file.h"
#include "files/jsonl.h"
#include "files/output.h"
#include "files/report_values.h"
#include "measure/agree/agreement.h"
#include "measure/agree/cases.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct results_file {
    const char *path;
    sb_buffer journal_path;
    int journal;     /* -1 for a pipe or a device, which is written once, at the end */
    char token[64];  /* this run's */
    sb_buffer lines; /* not yet committed */
    bool has_begun;  /* the results on disk hold the token */
};

static sb_status lock_journal(results_file *file, sb_error *error) {
    const char *path = file->journal_path.bytes;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return SB_FAIL_ERRNO(error, "create", path);
    if ((flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !output_still_has_name(descriptor, path)) {
        close(descriptor);
        return SB_FAIL(error, SB_ERR_ARGUMENT, "another agree is writing %s", file->path);
    }
    file->journal = descriptor;
    return SB_OK;
}

sb_status results_file_open(const char *path, results_file **out, sb_error *error) {
    results_file *file = *out = SB_NEW(results_file);
    if (!file)
        return SB_FAIL_NOMEM(error);
    *file = (results_file){.path = path, .journal = -1};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return SB_OK;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(file->token, sizeof file->token, "%llx-%lx-%x", (long long)now.tv_sec, now.tv_nsec,
             (unsigned)getpid());

    char *target = realpath(path, NULL); /* The results replace the target of a link. */
    sb_buffer_printf(&file->journal_path, "%s.samebits-journal", target ? target : path);
    free(target);
    SB_TRY(file->journal_path.failed ? SB_FAIL_NOMEM(error) : lock_journal(file, error));
    if (exists)
        fchmod(file->journal, (old.st_mode & 0777) | S_IWUSR);
    return SB_OK;
}

void results_file_close(results_file *file) {
    if (!file)
        return;
    if (file->journal >= 0) {
        if (!atomic_file_has_content(file->journal_path.bytes))
            unlink(file->journal_path.bytes);
        close(file->journal);
    }
    sb_buffer_free(&file->journal_path);
    sb_buffer_free(&file->lines);
    sb_free(file);
}

/* A line that a kill or a power cut has torn is passed over, and its answer is asked for again. */
static sb_status replay_line(void *results, const jsonl_record *record, sb_error *error) {
    const json_t *line = record->value;
    json_t *outcome = json_object_get(line, "outcome");
    size_t index = (size_t)json_integer_value(json_object_get(line, "case"));
    size_t run = (size_t)json_integer_value(json_object_get(line, "run"));
    json_t *runs = cases_runs(json_object_get(results, "cases"), index);
    if (!json_equal(json_object_get(line, "journal"), json_object_get(results, "journal")) ||
        !json_is_object(outcome) || run >= json_array_size(runs))
        return SB_OK;
    return json_array_set(runs, run, outcome) == 0 ? SB_OK : SB_FAIL_NOMEM(error);
}

sb_status results_file_read(results_file *file, json_t **results, sb_error *error) {
    *results = NULL;
    if (!atomic_file_has_content(file->path))
        return SB_OK;
    SB_TRY(agreement_read(file->path, false, results, error));
    if (!json_object_get(*results, "journal"))
        return SB_OK;
    return jsonl_each(jsonl_open, file->journal_path.bytes, replay_line, *results, error);
}

void results_file_add(results_file *file, const json_t *entries, size_t index, size_t run) {
    if (!file->has_begun)
        return;
    sb_buffer_printf(&file->lines,
                     "{\"journal\":\"%s\",\"case\":%zu,\"run\":%zu,\"outcome\":", file->token,
                     index, run);
    sb_json_write(&file->lines, json_array_get(cases_runs(entries, index), run), NULL);
    sb_buffer_append_text(&file->lines, "}\n");
}

sb_status results_file_write(results_file *file, json_t *results, sb_error *error) {
    static const sb_json_style indented = {
        .item_separator = ",", .key_separator = ": ", .indent = " "};
    if (!results)
        return SB_FAIL_NOMEM(error);
    sb_buffer text = {0};
    sb_json_write(&text, results, &indented);
    sb_buffer_append_byte(&text, '\n');
    sb_status status = text.failed ? SB_FAIL_NOMEM(error)
                                   : atomic_file_write(file->path, text.bytes, text.length, error);
    sb_buffer_free(&text);
    json_decref(results);
    if (status == SB_OK && file->journal >= 0 && ftruncate(file->journal, 0) != 0)
        return SB_FAIL_SYSTEM(error, "write", file->journal_path.bytes);
    return status;
}

sb_status results_file_commit(results_file *file, json_t *settings, json_t *entries,
                              sb_error *error) {
    if (file->journal < 0)
        return SB_OK;
    if (!file->has_begun) {
        json_t *token = json_pack("{s:s}", "journal", file->token);
        SB_TRY(results_file_write(file, report_merge(agreement_results(settings, entries), token),
                                  error));
        file->has_begun = true;
        return SB_OK;
    }
    const char *path = file->journal_path.bytes;
    if (file->lines.failed)
        return SB_FAIL_NOMEM(error);
    SB_TRY(output_write(file->journal, path, file->lines.bytes, file->lines.length, error));
    sb_buffer_truncate(&file->lines, 0);
    return fsync(file->journal) == 0 ? SB_OK : SB_FAIL_SYSTEM(error, "write", path);
}
