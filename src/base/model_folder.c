#include "base/model_folder.h"

#include "base/file.h"
#include "base/hub_cache.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LINK_TARGETS "SAMEBITS_LINK_TARGETS"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* A clone's .git is the user's, and its config may hold their token. git-annex keeps files there.
 */
static bool is_in_folder(const char *folder, const char *file) {
    const char *rest = sb_path_below(folder, file);
    const char *git = rest ? strcasestr(rest, "/.git/") : NULL;
    return rest && (!git || starts_with(git, "/.git/annex/objects/"));
}

/* A snapshot's blobs are its repository's, or the whole cache's if repositories may share them. */
static bool is_hub_blob(const char *folder, const char *file) {
    for (const char *name = folder, *end; (name = sb_hub_find_repository(name, &end)); name++) {
        const size_t parents[] = {(size_t)(end - folder), (size_t)(name - folder)};
        for (size_t i = 0; i < 2; i++)
            if (strncmp(file, folder, parents[i]) == 0 &&
                starts_with(file + parents[i], "/" SB_HUB_BLOBS "/"))
                return true;
    }
    return false;
}

static bool is_listed_by_user(const char *file) {
    for (const char *list = getenv(LINK_TARGETS); list && *list; list += *list == ':') {
        char given[PATH_MAX], folder[PATH_MAX];
        size_t length = strcspn(list, ":");
        if (length < sizeof given) {
            snprintf(given, sizeof given, "%.*s", (int)length, list);
            if (realpath(given, folder) && sb_path_below(folder, file))
                return true;
        }
        list += length;
    }
    return false;
}

static sb_status check(const char *given_folder, const char *path, sb_error *error) {
    char folder[PATH_MAX], file[PATH_MAX];
    struct stat facts;
    if (!realpath(*given_folder ? given_folder : ".", folder))
        return SB_FAIL_ERRNO(error, "open", given_folder);
    if (!realpath(path, file) || stat(file, &facts) != 0)
        return SB_FAIL_ERRNO(error, "follow the link", path);
    if (!is_in_folder(folder, file) && !is_hub_blob(folder, file) && !is_listed_by_user(file))
        return SB_FAIL(error, SB_ERR_IO,
                       "%s leads out of the model's files. If you trust what it leads to, copy "
                       "that into the model's folder, or name its folder in " LINK_TARGETS ": %s",
                       path, file);
    /* Opening a device can be enough to set it off. */
    if (!S_ISREG(facts.st_mode))
        return SB_FAIL(error, SB_ERR_IO, "%s is not a regular file", path);
    return SB_OK;
}

static sb_status find(const char *folder, const char *name, bool required, char **path,
                      sb_error *error) {
    *path = NULL;
    char *joined = sb_path_join(folder, name);
    if (!joined)
        return SB_FAIL_NOMEM(error);
    struct stat facts;
    bool exists = lstat(joined, &facts) == 0;
    sb_status status = SB_OK;
    if (exists)
        status = check(folder, joined, error);
    else if (required || (errno != ENOENT && errno != ENOTDIR))
        status = SB_FAIL_ERRNO(error, "open", joined);
    if (exists && status == SB_OK)
        *path = joined;
    else
        sb_free(joined);
    return status;
}

sb_status sb_model_folder_find(const char *folder, const char *name, char **path, sb_error *error) {
    return find(folder, name, false, path, error);
}

sb_status sb_model_folder_require(const char *folder, const char *name, char **path,
                                  sb_error *error) {
    return find(folder, name, true, path, error);
}

sb_status sb_model_folder_require_config(const char *folder, char **path, sb_error *error) {
    SB_TRY(sb_model_folder_find(folder, "config.json", path, error));
    if (*path)
        return SB_OK;
    return SB_FAIL(error, SB_ERR_IO,
                   "%s has no config.json: name the subfolder that holds the model, such as a "
                   "checkpoint's, or a GGUF file itself",
                   folder);
}

sb_status sb_model_folder_refuse_adapter(const char *folder, sb_error *error) {
    char *path;
    SB_TRY(sb_model_folder_find(folder, SB_ADAPTER_CONFIG, &path, error));
    if (!path)
        return SB_OK;
    sb_free(path);
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "%s holds a PEFT adapter (" SB_ADAPTER_CONFIG
                   "), and a whole model is needed here: "
                   "merge it into its base with merge_and_unload(), and save that in a new folder",
                   folder);
}
