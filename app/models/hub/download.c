/* One file from the hub into the cache: locked, resumed, checked, and only then given its name. */
#include "models/hub/repository.h"

#include "base/file.h"
#include "base/util.h"
#include "files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { FRUITLESS_TRIES = 4, ANNOUNCED_BYTES = 10 << 20, CHUNK_BYTES = 64 << 10 };

/* A GGUF header does not say how long it is, so it is tried whenever the file has doubled. */
enum { FIRST_CHECK_BYTES = 64 << 10, LAST_CHECK_BYTES = 512 << 20 };

typedef struct {
    hub_repository *repository;
    const char *file;
    const hub_file *wanted;
    hub_path partial_path;
    int partial;         /* opened to append */
    uint64_t have;       /* its size */
    bool receiving;      /* the body of the current response has begun */
    bool broken;         /* this side failed, so asking again would not help */
    bool checks_header;  /* until that is decided */
    uint64_t next_check; /* the size at which to try */
    progress_bar bar;
} download;

static sb_status start_over(download *d, sb_error *error) {
    d->have = 0;
    if (ftruncate(d->partial, 0) != 0)
        return SB_FAIL_ERRNO(error, "write", d->partial_path.text);
    return SB_OK;
}

static sb_status begin_body(download *d, const http_response *response, sb_error *error) {
    const char *range = http_header(response, "content-range");
    hub_path expected = hub_format("bytes %" PRIu64 "-", d->have);
    if (response->status != 206)
        SB_TRY(start_over(d, error));
    else if (!range || strncmp(range, expected.text, strlen(expected.text)) != 0)
        return SB_FAIL(error, SB_ERR_SYSTEM,
                       "the server sent another part of the file than was asked");
    d->receiving = true;
    d->bar =
        progress_start(d->repository->options.observer, d->file, NULL, d->have, d->wanted->size);
    return SB_OK;
}

static sb_status check_header(download *d, sb_error *error) {
    if (!d->checks_header || d->have < SB_MIN(d->next_check, d->wanted->size))
        return SB_OK;
    bool is_decided;
    SB_TRY(hub_check_gguf(d->repository, d->partial_path.text, d->file, &is_decided, error));
    d->checks_header = !is_decided && d->have < LAST_CHECK_BYTES;
    d->next_check = 2 * d->have;
    return SB_OK;
}

static sb_status store(download *d, const http_response *response, const char *bytes, size_t length,
                       sb_error *error) {
    if (!d->receiving)
        SB_TRY(begin_body(d, response, error));
    if (length > d->wanted->size - d->have) {
        unlink(d->partial_path.text);
        return SB_FAIL(error, SB_ERR_SYSTEM,
                       "the server sent more than the %" PRIu64 " bytes it named", d->wanted->size);
    }
    SB_TRY(output_write(d->partial, d->partial_path.text, bytes, length, error));
    d->have += length;
    progress_update(&d->bar, d->have);
    return check_header(d, error);
}

static sb_status on_body(void *context, const http_response *response, const char *bytes,
                         size_t length, sb_error *error) {
    download *d = context;
    sb_status status = store(d, response, bytes, length, error);
    d->broken = status != SB_OK;
    return status;
}

/* It starts from the hub each time, because the signed address that it redirects to expires. */
static sb_status request_rest(download *d, sb_error *error) {
    hub_path url = hub_file_url(d->repository, d->file);
    hub_path range = hub_format("Range: bytes=%" PRIu64 "-", d->have);
    const char *headers[] = {"Accept-Encoding: identity", d->have ? range.text : NULL, NULL};
    http_request request = {.url = url.text,
                            .headers = headers,
                            .follow = HTTP_FOLLOW_ALL,
                            .timeout = d->repository->settings.download_timeout,
                            .receive = on_body,
                            .context = d};
    http_response response;
    d->receiving = false;
    sb_status status = hub_send(d->repository, request, &response, error);
    progress_clear(&d->bar);
    if (status == SB_OK && !http_succeeded(&response)) {
        status = hub_explain(d->repository, &response, error);
        d->broken = true;
    } else if (status == SB_OK && d->have < d->wanted->size) {
        status = SB_FAIL(error, SB_ERR_SYSTEM, "it ended after %" PRIu64 " of %" PRIu64 " bytes",
                         d->have, d->wanted->size);
    }
    http_response_free(&response);
    return status;
}

/* Goes on for as long as the file keeps growing. */
static sb_status receive_rest(download *d, sb_error *error) {
    uint64_t most = d->have;
    for (unsigned fruitless = 0; d->have < d->wanted->size;) {
        sb_error cause;
        sb_status status = request_rest(d, &cause);
        if (status == SB_OK)
            break;
        fruitless = d->have > most ? 0 : fruitless + 1;
        most = d->have > most ? d->have : most;
        if (d->broken || status != SB_ERR_SYSTEM || fruitless == FRUITLESS_TRIES)
            return SB_FAIL(error, status, "%s", cause.message);
        observer_note(d->repository->options.observer, "%s: %s; resuming", d->file, cause.message);
        usleep(250000 * fruitless);
    }
    return SB_OK;
}

static bool hash_contents(const download *d, EVP_MD_CTX *state) {
    bool is_git_hash = strlen(d->wanted->etag) == HUB_SHA1_DIGITS;
    hub_path header = hub_format("blob %" PRIu64, d->have);
    if (!EVP_DigestInit_ex(state, is_git_hash ? EVP_sha1() : EVP_sha256(), NULL) ||
        (is_git_hash && !EVP_DigestUpdate(state, header.text, strlen(header.text) + 1)))
        return false;
    char chunk[CHUNK_BYTES];
    for (off_t at = 0;;) {
        ssize_t length = pread(d->partial, chunk, sizeof chunk, at);
        if (length <= 0 || !EVP_DigestUpdate(state, chunk, (size_t)length))
            return length == 0;
        at += length;
    }
}

/* Reads the file back, so that what is checked is what the disk holds. */
static sb_status check_hash(const download *d, sb_error *error) {
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    bool hashed = state && hash_contents(d, state) && EVP_DigestFinal_ex(state, hash, &length);
    EVP_MD_CTX_free(state);
    if (!hashed)
        return SB_FAIL_ERRNO(error, "hash", d->partial_path.text);
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (unsigned i = 0; i < length; i++)
        snprintf(text + 2 * i, 3, "%02x", hash[i]);
    if (strcmp(text, d->wanted->etag) != 0)
        return SB_FAIL(error, SB_ERR_FORMAT, "it arrived with hash %s instead of %s", text,
                       d->wanted->etag);
    return SB_OK;
}

static sb_status check_room(const download *d, sb_error *error) {
    struct statvfs disk;
    if (fstatvfs(d->partial, &disk) != 0 || !disk.f_blocks)
        return SB_OK;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize, rest = d->wanted->size - d->have;
    if (rest > room)
        return SB_FAIL(error, SB_ERR_SYSTEM,
                       "it needs %.0f MB, and the disk of %s has %.0f MB free", (double)rest / 1e6,
                       d->repository->settings.cache.text, (double)room / 1e6);
    return SB_OK;
}

static sb_status complete(download *d, sb_error *error) {
    if (d->have > d->wanted->size)
        SB_TRY(start_over(d, error));
    SB_TRY(check_header(d, error));
    SB_TRY(check_room(d, error));
    bool resumed = d->have > 0;
    if (resumed || d->wanted->size >= ANNOUNCED_BYTES)
        observer_note(d->repository->options.observer, "%s %s (%.0f MB)",
                      resumed ? "resuming" : "downloading", d->file, (double)d->wanted->size / 1e6);
    SB_TRY(receive_rest(d, error));
    sb_status status = check_hash(d, error);
    if (status != SB_ERR_FORMAT)
        return status;
    if (resumed) { /* the damage may be in what an earlier run left */
        SB_TRY(start_over(d, error));
        return complete(d, error);
    }
    unlink(d->partial_path.text);
    if (error)
        error->status = SB_ERR_SYSTEM;
    return SB_ERR_SYSTEM;
}

/* A failed sync is reported once, and memory goes on showing the bytes that the disk lacks. They
 * would pass the next run's check, so they cannot be kept. */
static sb_status name_blob(const download *d, const char *blob, sb_error *error) {
    if (fsync(d->partial) != 0) {
        sb_error_from_errno(error, "write", blob);
        unlink(d->partial_path.text);
        return SB_ERR_SYSTEM;
    }
    return rename(d->partial_path.text, blob) == 0 ? SB_OK : SB_FAIL_ERRNO(error, "write", blob);
}

static sb_status fetch_blob(download *d, sb_error *error) {
    hub_path blob = hub_blob_path(d->repository, d->wanted->etag);
    if (hub_has_size(blob.text, d->wanted->size))
        return SB_OK;
    SB_TRY(output_make_parent_folder(blob.text, error));
    d->partial_path = hub_format("%s.incomplete", blob.text);
    d->partial = open(d->partial_path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (d->partial < 0)
        return SB_FAIL_ERRNO(error, "write", d->partial_path.text);
    d->have = (uint64_t)lseek(d->partial, 0, SEEK_END);
    bool is_ours = d->have == 0;
    sb_status status = complete(d, error);
    if (status == SB_ERR_UNSUPPORTED && is_ours)
        unlink(d->partial_path.text);
    if (status == SB_OK)
        status = name_blob(d, blob.text, error);
    close(d->partial);
    return status;
}

/* The lock that huggingface_hub takes. On a file system without locks, the hash check remains. */
static sb_status lock_blob(const download *d, int *lock, sb_error *error) {
    hub_path path = hub_lock_path(d->repository, d->wanted->etag);
    SB_TRY(output_make_parent_folder(path.text, error));
    for (;;) {
        *lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (*lock < 0)
            return SB_FAIL_ERRNO(error, "create", path.text);
        if (flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            observer_note(d->repository->options.observer,
                          "waiting for another process that is downloading %s", d->file);
            while (flock(*lock, LOCK_EX) != 0 && errno == EINTR)
                continue;
        }
        if (output_still_has_name(*lock, path.text)) /* some holders remove it as they leave */
            return SB_OK;
        close(*lock);
    }
}

sb_status hub_download(hub_repository *repository, const char *file, const hub_file *found,
                       bool checks_header, sb_error *error) {
    download d = {.repository = repository,
                  .file = file,
                  .wanted = found,
                  .checks_header = checks_header,
                  .next_check = FIRST_CHECK_BYTES};
    int lock;
    SB_TRY(lock_blob(&d, &lock, error));
    sb_status status = fetch_blob(&d, error);
    if (status == SB_OK)
        status = hub_link_blob(repository, file, found->etag, error);
    close(lock);
    if (status != SB_OK && status != SB_ERR_UNSUPPORTED)
        sb_error_prefix(error, "cannot download %s", file);
    return status;
}
