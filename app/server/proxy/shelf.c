#include "server/proxy/shelf.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/util.h"
#include "io/atomic_file.h"
#include "io/output.h"
#include "server/proxy/cassette.h"
#include "server/proxy/difference.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* One request, and its recordings in order. */
typedef struct {
    json_t *request;
    char **paths;
    size_t count, capacity;
    size_t inherited; /* how many were there at the start */
    size_t answered;  /* in this run */
    request_fate fate;
} entry;

struct shelf {
    shelf_options options;
    int descriptor; /* of the folder */
    pthread_mutex_t lock;
    json_t *places; /* key: index in `entries` */
    entry *entries;
    size_t count, capacity;
};

/* Adds it if it is new. NULL without memory. */
static entry *entry_for(shelf *self, const canonical_request *request) {
    const json_t *place = json_object_get(self->places, request->key);
    if (place)
        return &self->entries[json_integer_value(place)];
    if (!SB_RESERVE(self->entries, self->capacity, self->count + 1) ||
        json_object_set_new(self->places, request->key, json_integer((json_int_t)self->count)))
        return NULL;
    self->entries[self->count] = (entry){.request = json_incref(request->value)};
    return &self->entries[self->count++];
}

/* ---- Names: KEY.json, then KEY.2.json and so on for repeats ---- */

static bool ends_with(const char *name, const char *ending) {
    size_t length = strlen(name);
    return length > strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0;
}

static bool starts_with_key(const char *name) {
    return strspn(name, "0123456789abcdef") == SHA256_HEX_SIZE - 1 &&
           name[SHA256_HEX_SIZE - 1] == '.';
}

static unsigned long repeat_number(const char *name) {
    if (!ends_with(name, ".json"))
        return 0;
    const char *end = name + strlen(name) - strlen(".json"), *digits = end;
    while (digits > name && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    bool is_numbered = digits > name && digits < end && end - digits < 10 && digits[-1] == '.';
    return is_numbered ? strtoul(digits, NULL, 10) : 1;
}

static int compare_names(const struct dirent **a, const struct dirent **b) {
    unsigned long left = repeat_number((*a)->d_name), right = repeat_number((*b)->d_name);
    return left != right ? (left > right) - (left < right) : strcmp((*a)->d_name, (*b)->d_name);
}

/* A name may be taken by an edited cassette, or by another proxy's. NULL without memory. */
static char *free_path(const shelf *self, const entry *earlier, const char *key) {
    unsigned long number = earlier->count ? repeat_number(earlier->paths[earlier->count - 1]) : 0;
    for (number++;; number++) {
        char name[SHA256_HEX_SIZE + 32];
        snprintf(name, sizeof name, number > 1 ? "%s.%lu.json" : "%s.json", key, number);
        char *path = sb_path_join(self->options.folder, name);
        if (!path || !sb_path_exists(path))
            return path;
        sb_free(path);
    }
}

/* ---- Opening ---- */

static sb_status add_record(shelf *self, const json_t *record, const char *path, sb_error *error) {
    canonical_request request;
    sb_status status = request_canonical(record, &self->options.rules, &request, error);
    entry *place = status == SB_OK ? entry_for(self, &request) : NULL;
    json_decref(request.value);
    SB_TRY(status);
    if (!place || !SB_RESERVE(place->paths, place->capacity, place->count + 1) ||
        !(place->paths[place->count] = sb_strdup(path)))
        return SB_FAIL_NOMEM(error);
    place->inherited = ++place->count;
    return SB_OK;
}

static sb_status load_file(shelf *self, const char *name, sb_error *error) {
    char *path = sb_path_join(self->options.folder, name);
    if (!path)
        return SB_FAIL_NOMEM(error);
    if (self->options.mode != MODE_REPLAY)
        atomic_file_remove_if_abandoned(path);
    if (*name == '.' || !ends_with(name, ".json")) {
        sb_free(path);
        return SB_OK;
    }
    json_t *record = NULL;
    sb_status status = sb_path_is_folder(path) ? SB_OK : cassette_read(path, &record, error);
    if (record)
        status = add_record(self, record, path, error);
    else if (status == SB_OK && starts_with_key(name))
        status = SB_FAIL(error, SB_ERR_FORMAT, "%s: it has no \"url\" and no \"request\"", path);
    json_decref(record);
    sb_free(path);
    return status;
}

static sb_status load_folder(shelf *self, sb_error *error) {
    struct dirent **files;
    int count = scandir(self->options.folder, &files, NULL, compare_names);
    if (count < 0)
        return SB_FAIL_ERRNO(error, "read", self->options.folder);
    sb_status status = SB_OK;
    for (int i = 0; i < count; i++) {
        if (status == SB_OK)
            status = load_file(self, files[i]->d_name, error);
        free(files[i]);
    }
    free(files);
    return status;
}

static sb_status open_folder(shelf *self, sb_error *error) {
    const char *folder = self->options.folder;
    bool writes = self->options.mode != MODE_REPLAY;
    if (writes)
        SB_TRY(output_make_folder(folder, error));
    if ((self->descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return SB_FAIL_ERRNO(error, "open the cassette folder", folder);
    flock(self->descriptor, writes ? LOCK_EX : LOCK_SH);
    sb_status status = load_folder(self, error);
    flock(self->descriptor, LOCK_UN);
    return status;
}

sb_status shelf_open(const shelf_options *options, shelf **out, sb_error *error) {
    *out = NULL;
    shelf *self = SB_NEW(shelf);
    if (!self)
        return SB_FAIL_NOMEM(error);
    *self = (shelf){.options = *options, .descriptor = -1, .places = json_object()};
    pthread_mutex_init(&self->lock, NULL);
    sb_status status = self->places ? open_folder(self, error) : SB_FAIL_NOMEM(error);
    if (status == SB_OK)
        *out = self;
    else
        shelf_close(self);
    return status;
}

void shelf_close(shelf *self) {
    if (!self)
        return;
    for (entry *each = self->entries; self->count--; each++) {
        for (size_t i = 0; i < each->count; i++)
            sb_free(each->paths[i]);
        sb_free(each->paths);
        json_decref(each->request);
    }
    if (self->descriptor >= 0)
        close(self->descriptor);
    pthread_mutex_destroy(&self->lock);
    json_decref(self->places);
    sb_free(self->entries);
    sb_free(self);
}

/* ---- Replaying and recording ---- */

const char *shelf_next(shelf *self, const canonical_request *request) {
    pthread_mutex_lock(&self->lock);
    entry *found = self->options.mode == MODE_RECORD ? NULL : entry_for(self, request);
    const char *path = NULL;
    if (found && found->inherited && (found->answered < found->count || self->options.many_runs))
        path = found->paths[found->answered++ % found->count];
    pthread_mutex_unlock(&self->lock);
    return path;
}

const char *shelf_latest(shelf *self, const canonical_request *request) {
    pthread_mutex_lock(&self->lock);
    bool replays = self->options.many_runs && self->options.mode == MODE_AUTO;
    const entry *found = replays ? entry_for(self, request) : NULL;
    const char *path = found && found->count ? found->paths[found->count - 1] : NULL;
    pthread_mutex_unlock(&self->lock);
    return path;
}

/* A repeat gets its number when its reply is whole, so a failure leaves no gap. */
static sb_status store(shelf *self, const canonical_request *request, const sb_buffer *cassette,
                       const char **path, sb_error *error) {
    entry *place = entry_for(self, request);
    if (!place || cassette->failed || !SB_RESERVE(place->paths, place->capacity, place->count + 1))
        return SB_FAIL_NOMEM(error);
    bool is_new = place->answered >= place->count;
    char *target = is_new ? free_path(self, place, request->key) : place->paths[place->answered];
    sb_status status = target ? atomic_file_write(target, cassette->bytes, cassette->length, error)
                              : SB_FAIL_NOMEM(error);
    if (status != SB_OK) {
        sb_free(is_new ? target : NULL);
        return status;
    }
    if (is_new)
        place->paths[place->count++] = target;
    place->answered++;
    place->fate = FATE_ANSWERED;
    *path = target;
    return SB_OK;
}

sb_status shelf_store(shelf *self, const canonical_request *request, const sb_buffer *cassette,
                      const char **path, sb_error *error) {
    pthread_mutex_lock(&self->lock);
    flock(self->descriptor, LOCK_EX);
    sb_status status = store(self, request, cassette, path, error);
    flock(self->descriptor, LOCK_UN);
    pthread_mutex_unlock(&self->lock);
    return status;
}

void shelf_set_fate(shelf *self, const canonical_request *request, request_fate fate) {
    pthread_mutex_lock(&self->lock);
    entry *found = entry_for(self, request);
    if (found)
        found->fate = fate;
    pthread_mutex_unlock(&self->lock);
}

size_t shelf_count_fate(shelf *self, request_fate fate) {
    size_t count = 0;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->count; i++)
        count += self->entries[i].fate == fate;
    pthread_mutex_unlock(&self->lock);
    return count;
}

static const entry *nearest_entry(const shelf *self, const json_t *request) {
    const entry *nearest = NULL;
    double least = 0;
    for (size_t i = 0; i < self->count; i++) {
        const entry *each = &self->entries[i];
        if (!each->count)
            continue;
        /* Between equals, the one that this run still lacks is the likelier original. */
        double distance = difference_measure(each->request, request);
        distance *= each->answered ? 1.01 : 1;
        if (!nearest || distance < least) {
            nearest = each;
            least = distance;
        }
    }
    return nearest;
}

void shelf_explain_miss(shelf *self, const canonical_request *request, sb_buffer *out) {
    pthread_mutex_lock(&self->lock);
    const entry *nearest = nearest_entry(self, request->value);
    if (!nearest) {
        sb_buffer_printf(out, "%s holds no cassettes", self->options.folder);
    } else if (json_equal(nearest->request, request->value)) {
        sb_buffer_printf(out, "this run has already replayed the %zu recording%s of it (%s)",
                         nearest->count, nearest->count == 1 ? "" : "s", nearest->paths[0]);
    } else {
        sb_buffer_printf(out, "the nearest is %s", nearest->paths[0]);
        difference_explain(out, nearest->request, request->value);
    }
    pthread_mutex_unlock(&self->lock);
}

size_t shelf_count_unused(shelf *self) {
    size_t count = 0;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->count; i++)
        count += self->entries[i].count - SB_MIN(self->entries[i].answered, self->entries[i].count);
    pthread_mutex_unlock(&self->lock);
    return count;
}

sb_status shelf_prune(shelf *self, size_t *removed, sb_error *error) {
    sb_status status = SB_OK;
    *removed = 0;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->count; i++) {
        entry *each = &self->entries[i];
        while (status == SB_OK && each->count > each->answered) {
            char *path = each->paths[each->count - 1];
            if (unlink(path) != 0 && errno != ENOENT) {
                status = SB_FAIL_ERRNO(error, "remove", path);
            } else {
                sb_free(path);
                each->count--;
                ++*removed;
            }
        }
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}
