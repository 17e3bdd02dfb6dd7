#include "audit/sources.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/util.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 16, FIRST_YEAR = 2000 };

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

/* What follows .json or .jsonl in a name: nothing, or what rotation adds, such as .2.gz or
 * -20260131. NULL for any other name. */
static const char *rotation_suffix(const char *name) {
    const char *suffix = NULL;
    for (const char *at = name; (at = strstr(at, ".json")); at++)
        suffix = at + strlen(".json") + (at[strlen(".json")] == 'l');
    const char *rest = suffix ? suffix + strspn(suffix, ".-0123456789") : NULL;
    return rest && (!*rest || (rest[-1] == '.' && strcmp(rest, "gz") == 0)) ? suffix : NULL;
}

static int compare_logs(const char *a, const char *b) {
    const char *a_end = rotation_suffix(a), *b_end = rotation_suffix(b);
    size_t a_length = a_end ? (size_t)(a_end - a) : strlen(a);
    size_t b_length = b_end ? (size_t)(b_end - b) : strlen(b);
    int order = strncmp(a, b, SB_MIN(a_length, b_length));
    return order ? order : (a_length > b_length) - (a_length < b_length);
}

/* Files with a date are the oldest, in the order of their names. Then come the numbered ones, the
 * highest first, and last the log itself. */
static long age_of(const char *name) {
    const char *suffix = rotation_suffix(name);
    long number = suffix && *suffix ? strtol(suffix + 1, NULL, 10) : 0;
    return number >= FIRST_YEAR ? LONG_MAX : number;
}

static int oldest_first(const struct dirent **first, const struct dirent **second) {
    const char *a = (*first)->d_name, *b = (*second)->d_name;
    int order = compare_logs(a, b);
    if (!order)
        order = (age_of(a) < age_of(b)) - (age_of(a) > age_of(b));
    return order ? order : strcmp(a, b);
}

static sb_status read_folder(const verify_reader *reader, const char *folder, int depth,
                             sb_error *error) {
    if (depth > MAX_FOLDER_DEPTH)
        return SB_FAIL(error, SB_ERR_LIMIT, "%s: folders are nested more than %d deep", folder,
                       MAX_FOLDER_DEPTH);
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, oldest_first);
    if (count < 0)
        return SB_FAIL_ERRNO(error, "read", folder);
    sb_status status = SB_OK;
    for (int i = 0; i < count && status == SB_OK; i++) {
        char *path = sb_path_join(folder, entries[i]->d_name);
        bool is_same_log = i && compare_logs(entries[i - 1]->d_name, entries[i]->d_name) == 0;
        if (reader->chain && !is_same_log)
            audit_chain_forget(reader->chain);
        if (!path)
            status = SB_FAIL_NOMEM(error);
        else if (sb_path_is_folder(path))
            status = read_folder(reader, path, depth + 1, error);
        else if (rotation_suffix(entries[i]->d_name))
            status = verify_read_records(reader, path, error);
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
