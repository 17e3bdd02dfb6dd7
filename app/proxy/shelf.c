#include "proxy/shelf.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/util.h"
#include "files/atomic_file.h"
#include "files/output.h"
#include "proxy/cassette.h"
#include "proxy/difference.h"
#include "proxy/file_names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* One repeat of a request. */
struct shelf_slot {
    char *path; /* NULL until there is a file */
    unsigned long number;
    size_t turns; /* for which this run has taken it */
    bool is_inherited, is_loose;
};

typedef struct {
    json_t *request; /* only to explain a miss, so NULL unless the mode is MODE_REPLAY */
    shelf_slot **slots;
    size_t count, capacity;
    request_fate fate;
} entry;

struct shelf {
    shelf_options options;
    int descriptor; /* of the folder */
    pthread_mutex_t lock;
    json_t *places; /* key: index in `entries` */
    entry *entries;
    size_t count, capacity;
    bool has_loose;
};

static entry *find_entry(const shelf *self, const request_key *key) {
    const json_t *place = key->value ? json_object_get(self->places, key->hash) : NULL;
    return place ? &self->entries[json_integer_value(place)] : NULL;
}

/* NULL without memory. */
static shelf_slot *add_slot(shelf *self, const request_key *key, unsigned long number) {
    if (!find_entry(self, key)) {
        if (!SB_RESERVE(self->entries, self->capacity, self->count + 1) ||
            json_object_set_new(self->places, key->hash, json_integer((json_int_t)self->count)))
            return NULL;
        bool can_miss = self->options.mode == MODE_REPLAY;
        self->entries[self->count++] =
            (entry){.request = can_miss ? json_incref(key->value) : NULL};
    }
    entry *place = find_entry(self, key);
    shelf_slot *slot =
        SB_RESERVE(place->slots, place->capacity, place->count + 1) ? SB_NEW(shelf_slot) : NULL;
    if (slot) {
        slot->number = number;
        place->slots[place->count++] = slot;
    }
    return slot;
}

/* The slots that answer to a request. Start from {0}. */
typedef struct {
    shelf_slot *slot;
    size_t index;
} cursor;

static bool next_slot(const entry *exact, const entry *loose, cursor *at) {
    size_t own = exact ? exact->count : 0,
           total = own + (loose && loose != exact ? loose->count : 0);
    while (at->index < total) {
        bool is_own = at->index < own;
        at->slot = is_own ? exact->slots[at->index] : loose->slots[at->index - own];
        at->index++;
        if (is_own || at->slot->is_loose)
            return true;
    }
    return false;
}

typedef struct {
    shelf_slot *next;   /* the first of those that have had the fewest turns */
    shelf_slot *latest; /* the last with a file */
    size_t files;
    unsigned long last_number;
    bool is_inherited;
} repeats;

static repeats survey(const shelf *self, const shelf_request *request, bool files_only) {
    const entry *exact = find_entry(self, &request->exact),
                *loose = find_entry(self, &request->loose);
    repeats found = {0};
    for (cursor at = {0}; next_slot(exact, loose, &at);) {
        shelf_slot *slot = at.slot, *next = found.next;
        found.last_number = SB_MAX(found.last_number, slot->number);
        found.is_inherited |= slot->is_inherited;
        found.files += slot->path != NULL;
        if (slot->path && (!found.latest || slot->number >= found.latest->number))
            found.latest = slot;
        bool comes_first = !next || slot->turns < next->turns ||
                           (slot->turns == next->turns && slot->number < next->number);
        if (comes_first && (slot->path || !files_only))
            found.next = slot;
    }
    return found;
}

/* ---- Opening ---- */

static sb_status add_record(shelf *self, const json_t *record, const char *path, sb_error *error) {
    request_key key;
    sb_status status = key_of(record, &self->options.rules, &key, error);
    unsigned long number = file_name_repeat(strrchr(path, '/') + 1);
    shelf_slot *slot = status == SB_OK ? add_slot(self, &key, number) : NULL;
    json_decref(key.value);
    SB_TRY(status);
    if (!slot || !(slot->path = sb_strdup(path)))
        return SB_FAIL_NOMEM(error);
    slot->is_inherited = true;
    slot->is_loose = !json_is_true(json_object_get(record, "exact"));
    self->has_loose |= slot->is_loose;
    return SB_OK;
}

static sb_status load_file(shelf *self, const char *name, sb_error *error) {
    char *path = sb_path_join(self->options.folder, name);
    if (!path)
        return SB_FAIL_NOMEM(error);
    if (self->options.mode != MODE_REPLAY)
        atomic_file_remove_if_abandoned(path);
    if (!file_name_is_json(name)) {
        sb_free(path);
        return SB_OK;
    }
    json_t *record = NULL;
    sb_status status = sb_path_is_folder(path) ? SB_OK : cassette_read(path, &record, error);
    if (record)
        status = add_record(self, record, path, error);
    else if (status == SB_OK && file_name_starts_with_key(name))
        status = SB_FAIL(error, SB_ERR_FORMAT, "%s: it has no \"url\" and no \"request\"", path);
    json_decref(record);
    sb_free(path);
    return status;
}

static sb_status load_folder(shelf *self, sb_error *error) {
    struct dirent **files;
    int count = scandir(self->options.folder, &files, NULL, file_name_compare);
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
    if (!(*out = SB_NEW(shelf)))
        return SB_FAIL_NOMEM(error);
    **out = (shelf){.options = *options, .descriptor = -1, .places = json_object()};
    pthread_mutex_init(&(*out)->lock, NULL);
    return (*out)->places ? open_folder(*out, error) : SB_FAIL_NOMEM(error);
}

void shelf_close(shelf *self) {
    if (!self)
        return;
    for (entry *each = self->entries; self->count--; each++) {
        for (size_t i = 0; i < each->count; i++) {
            sb_free(each->slots[i]->path);
            sb_free(each->slots[i]);
        }
        sb_free(each->slots);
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

bool shelf_has_loose(const shelf *self) {
    return self->has_loose;
}

const char *shelf_next(shelf *self, const shelf_request *request) {
    pthread_mutex_lock(&self->lock);
    repeats found = survey(self, request, true);
    const char *path = NULL;
    if (self->options.mode != MODE_RECORD && found.is_inherited && found.next &&
        (!found.next->turns || self->options.many_runs)) {
        found.next->turns++;
        path = found.next->path;
    }
    pthread_mutex_unlock(&self->lock);
    return path;
}

const char *shelf_latest(shelf *self, const shelf_request *request) {
    pthread_mutex_lock(&self->lock);
    bool replays = self->options.many_runs && self->options.mode == MODE_AUTO;
    const shelf_slot *latest = replays ? survey(self, request, true).latest : NULL;
    const char *path = latest ? latest->path : NULL;
    pthread_mutex_unlock(&self->lock);
    return path;
}

shelf_slot *shelf_reserve(shelf *self, const shelf_request *request) {
    pthread_mutex_lock(&self->lock);
    repeats found = survey(self, request, false);
    shelf_slot *slot = found.next;
    if (!slot || slot->turns) {
        unsigned long number = found.last_number + 1;
        sb_free(file_name_find_free(self->options.folder, request->exact.hash, &number));
        slot = add_slot(self, &request->exact, number);
    }
    if (slot)
        slot->turns++;
    pthread_mutex_unlock(&self->lock);
    return slot;
}

static void set_fate(shelf *self, const shelf_request *request, request_fate fate) {
    entry *place = find_entry(self, &request->exact);
    (place ? place : find_entry(self, &request->loose))->fate = fate;
}

static sb_status store(shelf *self, const char *key, shelf_slot *slot, const sb_buffer *cassette,
                       sb_error *error) {
    char *fresh = slot->path ? NULL : file_name_find_free(self->options.folder, key, &slot->number);
    const char *path = fresh ? fresh : slot->path;
    sb_status status = path && !cassette->failed
                           ? atomic_file_write(path, cassette->bytes, cassette->length, error)
                           : SB_FAIL_NOMEM(error);
    if (status == SB_OK && fresh)
        slot->path = fresh;
    else
        sb_free(fresh);
    return status;
}

sb_status shelf_store(shelf *self, const shelf_request *request, shelf_slot *slot,
                      const sb_buffer *cassette, const char **path, sb_error *error) {
    pthread_mutex_lock(&self->lock);
    flock(self->descriptor, LOCK_EX);
    sb_status status = store(self, request->exact.hash, slot, cassette, error);
    flock(self->descriptor, LOCK_UN);
    if (status == SB_OK) {
        *path = slot->path;
        set_fate(self, request, FATE_ANSWERED);
    } else {
        slot->turns--;
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}

void shelf_release(shelf *self, const shelf_request *request, shelf_slot *slot, request_fate fate) {
    pthread_mutex_lock(&self->lock);
    slot->turns--;
    set_fate(self, request, fate);
    pthread_mutex_unlock(&self->lock);
}

/* ---- What was missed, and what was not used ---- */

static const shelf_slot *first_file(const entry *place) {
    for (size_t i = 0; i < place->count; i++)
        if (place->slots[i]->path)
            return place->slots[i];
    return NULL;
}

static const json_t *as_seen_by(const shelf_slot *slot, const shelf_request *request) {
    return slot->is_loose && request->loose.value ? request->loose.value : request->exact.value;
}

static const entry *nearest_entry(const shelf *self, const shelf_request *request) {
    const entry *nearest = NULL;
    double least = 0;
    for (size_t i = 0; i < self->count; i++) {
        const entry *each = &self->entries[i];
        const shelf_slot *first = first_file(each);
        if (!first)
            continue;
        /* Between equals, the one that this run still lacks is the likelier original. */
        double distance = difference_measure(each->request, as_seen_by(first, request));
        distance *= first->turns ? 1.01 : 1;
        if (!nearest || distance < least) {
            nearest = each;
            least = distance;
        }
    }
    return nearest;
}

void shelf_explain_miss(shelf *self, const shelf_request *request, sb_buffer *out) {
    pthread_mutex_lock(&self->lock);
    repeats found = survey(self, request, true);
    const entry *nearest = found.next ? NULL : nearest_entry(self, request);
    if (found.next) {
        sb_buffer_printf(out, "this run has already replayed the %zu recording%s of it (%s)",
                         found.files, found.files == 1 ? "" : "s", found.next->path);
    } else if (nearest) {
        sb_buffer_printf(out, "the nearest is %s", first_file(nearest)->path);
        difference_explain(out, nearest->request, as_seen_by(first_file(nearest), request));
    } else {
        sb_buffer_printf(out, "%s holds no cassettes", self->options.folder);
    }
    pthread_mutex_unlock(&self->lock);
}

static bool is_unused(const shelf_slot *slot) {
    return slot->path && !slot->turns;
}

shelf_counts shelf_count(const shelf *self) {
    shelf_counts counts = {0};
    for (size_t i = 0; i < self->count; i++) {
        counts.refused += self->entries[i].fate == FATE_REFUSED;
        counts.unreachable += self->entries[i].fate == FATE_UNREACHABLE;
        for (size_t j = 0; j < self->entries[i].count; j++)
            counts.unused += is_unused(self->entries[i].slots[j]);
    }
    return counts;
}

sb_status shelf_prune(shelf *self, size_t *removed, sb_error *error) {
    *removed = 0;
    for (size_t i = 0; i < self->count; i++) {
        for (size_t j = self->entries[i].count; j-- > 0;) {
            shelf_slot *slot = self->entries[i].slots[j];
            if (!is_unused(slot))
                continue;
            if (unlink(slot->path) != 0 && errno != ENOENT)
                return SB_FAIL_SYSTEM(error, "remove", slot->path);
            sb_free(slot->path);
            slot->path = NULL;
            ++*removed;
        }
    }
    return SB_OK;
}
