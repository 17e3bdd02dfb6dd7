/* Reads and writes the cache, which huggingface_hub shares. */
#include "models/hub/repository.h"

#include "base/file.h"
#include "base/hub_cache.h"
#include "files/atomic_file.h"
#include "files/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FOLDER_DEPTH_LIMIT = 8 };

/* "<cache>/<prefix>models--owner--name/<path>". */
static hub_path cache_path(const hub_repository *repository, const char *prefix, const char *path) {
    const char *id = repository->name.id, *slash = strchr(id, '/');
    return hub_format("%s/%s" SB_HUB_REPOSITORY "%.*s" SB_HUB_SLASH "%s/%s",
                      repository->settings.cache.text, prefix, (int)(slash - id), id, slash + 1,
                      path);
}

static hub_path commit_path(const hub_repository *repository, const char *folder,
                            const char *file) {
    hub_path path = hub_format("%s/%s%s%s", folder, repository->commit, *file ? "/" : "", file);
    return cache_path(repository, "", path.text);
}

hub_path hub_snapshot_path(const hub_repository *repository, const char *file) {
    return commit_path(repository, SB_HUB_SNAPSHOTS, file);
}

hub_path hub_blob_path(const hub_repository *repository, const char *etag) {
    return cache_path(repository, "", hub_format(SB_HUB_BLOBS "/%s", etag).text);
}

hub_path hub_lock_path(const hub_repository *repository, const char *etag) {
    return cache_path(repository, ".locks/", hub_format("%s.lock", etag).text);
}

bool hub_has_size(const char *path, uint64_t size) {
    struct stat info;
    return stat(path, &info) == 0 && (uint64_t)info.st_size == size;
}

/* The draft stays out of the file's folder, where huggingface_hub would take it for a branch. */
static sb_status write_whole(const hub_repository *repository, const char *path, const char *text,
                             sb_error *error) {
    SB_TRY(output_make_parent_folder(path, error));
    hub_path draft_stem = cache_path(repository, "", "note");
    return atomic_file_write_via(path, draft_stem.text, text, strlen(text), error);
}

static hub_path ref_path(const hub_repository *repository) {
    hub_path path = hub_format("refs/%s", repository->name.revision);
    return cache_path(repository, "", path.text);
}

static hub_path cached_commit(const hub_repository *repository) {
    if (hub_is_hash(repository->name.revision, HUB_SHA1_DIGITS))
        return hub_format("%s", repository->name.revision);
    hub_path path = ref_path(repository);
    char *text;
    size_t length;
    if (sb_file_read(path.text, HUB_PATH_SIZE, &text, &length, NULL) != SB_OK)
        return (hub_path){0};
    hub_path commit = hub_format("%.*s", (int)strcspn(text, "\r\n"), text);
    sb_free(text);
    return commit;
}

bool hub_read_ref(hub_repository *repository) {
    hub_path commit = cached_commit(repository);
    if (!hub_is_hash(commit.text, HUB_SHA1_DIGITS))
        return false;
    memcpy(repository->commit, commit.text, sizeof repository->commit);
    return true;
}

sb_status hub_write_ref(const hub_repository *repository, sb_error *error) {
    hub_path known = cached_commit(repository), path = ref_path(repository);
    if (strcmp(known.text, repository->commit) == 0)
        return SB_OK;
    return write_whole(repository, path.text, repository->commit, error);
}

bool hub_is_known_absent(const hub_repository *repository, const char *file) {
    hub_path path = commit_path(repository, ".no_exist", file);
    return sb_path_exists(path.text);
}

/* What cannot be remembered, in a cache that is read-only, is asked again next time. */
void hub_remember_absent(const hub_repository *repository, const char *file) {
    hub_path path = commit_path(repository, ".no_exist", file);
    if (output_make_parent_folder(path.text, NULL) != SB_OK)
        return;
    int empty = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (empty >= 0)
        close(empty);
}

static hub_path listing_path(const hub_repository *repository) {
    return commit_path(repository, ".samebits", "files.json");
}

void hub_remember_listing(const hub_repository *repository, const json_t *files) {
    hub_path path = listing_path(repository);
    sb_buffer text = {0};
    sb_json_write(&text, files, NULL);
    if (!text.failed)
        write_whole(repository, path.text, text.bytes, NULL);
    sb_buffer_free(&text);
}

json_t *hub_read_listing(const hub_repository *repository) {
    hub_path path = listing_path(repository);
    json_t *files;
    bool sound = sb_json_read_file(path.text, &files, NULL) == SB_OK && json_is_array(files);
    for (size_t i = 0; sound && i < json_array_size(files); i++) {
        const char *file = json_string_value(json_array_get(files, i));
        sound = file && hub_is_safe_path(file);
    }
    if (sound)
        return files;
    json_decref(files);
    return NULL;
}

static void list_folder(const hub_repository *repository, const char *folder, int depth,
                        json_t *files) {
    hub_path path = hub_snapshot_path(repository, folder);
    DIR *entries = opendir(path.text);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        hub_path file = hub_format("%s%s%s", folder, *folder ? "/" : "", entry->d_name);
        if (!hub_is_safe_path(file.text))
            continue;
        path = hub_snapshot_path(repository, file.text);
        if (!sb_path_is_folder(path.text))
            json_array_append_new(files, json_string(file.text));
        else if (depth < FOLDER_DEPTH_LIMIT)
            list_folder(repository, file.text, depth + 1, files);
    }
    closedir(entries);
}

json_t *hub_list_snapshot(const hub_repository *repository) {
    json_t *files = json_array();
    list_folder(repository, "", 0, files);
    return files;
}

sb_status hub_link_blob(const hub_repository *repository, const char *file, const char *etag,
                        sb_error *error) {
    hub_path link_path = hub_snapshot_path(repository, file);
    SB_TRY(output_make_parent_folder(link_path.text, error));
    hub_path target = hub_format("../../" SB_HUB_BLOBS "/%s", etag);
    for (const char *slash = file; (slash = strchr(slash, '/')); slash++)
        target = hub_format("../%s", target.text);
    if (sb_path_exists(link_path.text))
        return SB_OK;
    unlink(link_path.text); /* one that dangles */
    if (symlink(target.text, link_path.text) == 0)
        return SB_OK;
    /* On a file system without links, the snapshot takes the blob itself. */
    bool no_links = errno == EPERM || errno == EOPNOTSUPP;
    hub_path blob = hub_blob_path(repository, etag);
    if (no_links && rename(blob.text, link_path.text) == 0)
        return SB_OK;
    return SB_FAIL_ERRNO(error, "create", link_path.text);
}
