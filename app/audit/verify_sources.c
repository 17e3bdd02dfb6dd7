#include "audit/verify_sources.h"

#include "base/alloc.h"
#include "base/file.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 16 };

exit_status verify_each_line(const char *path, verify_opener *open, verify_line_handler *handle,
                             void *state) {
    sb_error error;
    jsonl_reader *lines;
    if (open(path, &lines, &error) != SB_OK)
        return report_error(&error);
    exit_status status = EXIT_OK;
    for (jsonl_record line; status == EXIT_OK && jsonl_next(lines, &line);)
        status = handle(state, path, &line);
    if (status == EXIT_OK && jsonl_status(lines, &error) != SB_OK)
        status = report_error(&error);
    jsonl_close(lines);
    return status;
}

void verify_set_finding(verify_item *item, verify_result finding, const char *field,
                        const char *message) {
    item->finding = finding;
    item->field = field;
    item->message = message;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

/* Rotated logs too, such as audit.jsonl.2.gz and audit.jsonl-20260131. */
static bool has_json_name(const char *name) {
    const char *rest = NULL;
    for (const char *at = name; (at = strstr(at, ".json")); at++)
        rest = at + strlen(".json");
    if (!rest)
        return false;
    rest += *rest == 'l';
    rest += strspn(rest, ".-0123456789");
    return !*rest || (rest[-1] == '.' && strcmp(rest, "gz") == 0);
}

/* A folder's files are in no order, so each has a chain of its own. */
static exit_status read_file_of_folder(const verify_reader *reader, const char *path) {
    if (reader->chain)
        verify_chain_forget(reader->chain);
    exit_status status = verify_read_records(reader, path);
    if (reader->chain)
        verify_chain_forget(reader->chain);
    return status;
}

static exit_status read_folder(const verify_reader *reader, const char *folder, int depth) {
    if (depth > MAX_FOLDER_DEPTH)
        return report_bad_input("%s: folders are nested more than %d deep", folder,
                                MAX_FOLDER_DEPTH);
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0) {
        sb_error error;
        sb_error_from_errno(&error, "read", folder);
        return report_error(&error);
    }
    exit_status status = EXIT_OK;
    for (int i = 0; i < count && status == EXIT_OK; i++) {
        char *path = sb_path_join(folder, entries[i]->d_name);
        if (!path)
            status = report_no_memory();
        else if (sb_path_is_folder(path))
            status = read_folder(reader, path, depth + 1);
        else if (has_json_name(entries[i]->d_name))
            status = read_file_of_folder(reader, path);
        sb_free(path);
    }
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return status;
}

/* Only a regular file can be read twice. */
static bool first_record_has(const char *path, const char *member) {
    struct stat file;
    jsonl_reader *lines;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
        jsonl_open_replies(path, &lines, NULL) != SB_OK)
        return false;
    jsonl_record first;
    bool holds = jsonl_next(lines, &first) && json_object_get(first.value, "custom_id") &&
                 json_object_get(first.value, member);
    jsonl_close(lines);
    return holds;
}

exit_status verify_read(const verify_reader *reader, char *const *paths, size_t count) {
    /* An output that cannot be read is known by its input, so that its own fault is reported. */
    if (count == 2 &&
        (first_record_has(paths[1], "response") || first_record_has(paths[0], "body")))
        return verify_read_batch(reader, paths[0], paths[1]);
    if (count == 2 && first_record_has(paths[0], "response"))
        return verify_read_batch(reader, paths[1], paths[0]);
    exit_status status = EXIT_OK;
    for (size_t i = 0; i < count && status == EXIT_OK; i++)
        status = sb_path_is_folder(paths[i]) ? read_folder(reader, paths[i], 0)
                                             : verify_read_records(reader, paths[i]);
    return status;
}
