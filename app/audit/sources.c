#include "audit/sources.h"

#include "base/alloc.h"
#include "base/file.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 16 };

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
static sb_status read_file_of_folder(const verify_reader *reader, const char *path,
                                     sb_error *error) {
    if (reader->chain)
        audit_chain_forget(reader->chain);
    sb_status status = verify_read_records(reader, path, error);
    if (reader->chain)
        audit_chain_forget(reader->chain);
    return status;
}

static sb_status read_folder(const verify_reader *reader, const char *folder, int depth,
                             sb_error *error) {
    if (depth > MAX_FOLDER_DEPTH)
        return SB_FAIL(error, SB_ERR_LIMIT, "%s: folders are nested more than %d deep", folder,
                       MAX_FOLDER_DEPTH);
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        return SB_FAIL_ERRNO(error, "read", folder);
    sb_status status = SB_OK;
    for (int i = 0; i < count && status == SB_OK; i++) {
        char *path = sb_path_join(folder, entries[i]->d_name);
        if (!path)
            status = SB_FAIL_NOMEM(error);
        else if (sb_path_is_folder(path))
            status = read_folder(reader, path, depth + 1, error);
        else if (has_json_name(entries[i]->d_name))
            status = read_file_of_folder(reader, path, error);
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

static sb_status read_paths(const verify_reader *reader, char *const *paths, size_t count,
                            sb_error *error) {
    /* An output that cannot be read is known by its input, so that its own fault is reported. */
    if (count == 2 &&
        (first_record_has(paths[1], "response") || first_record_has(paths[0], "body")))
        return verify_read_batch(reader, paths[0], paths[1], error);
    if (count == 2 && first_record_has(paths[0], "response"))
        return verify_read_batch(reader, paths[1], paths[0], error);
    for (size_t i = 0; i < count; i++)
        SB_TRY(sb_path_is_folder(paths[i]) ? read_folder(reader, paths[i], 0, error)
                                           : verify_read_records(reader, paths[i], error));
    return SB_OK;
}

sb_status verify_read(const verify_reader *reader, char *const *paths, size_t count,
                      sb_error *error) {
    SB_TRY(read_paths(reader, paths, count, error));
    const char *problem = reader->chain ? audit_chain_finish(reader->chain) : NULL;
    if (!problem)
        return SB_OK;
    verify_item end = {.path = input_name(paths[count - 1]), .line = reader->chain->last.line};
    return verify_take_difference(reader, end, "last_hash", problem, error);
}
