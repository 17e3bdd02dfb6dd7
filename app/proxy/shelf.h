/* A folder of cassettes, and how far this run has got through the repeats of each request. Any
 * thread may call these.
 *
 * Keys are computed from what the files hold, under today's rules. So a file may be renamed or
 * edited, and a new --ignore or --scrub applies to what was recorded before it. */
#ifndef SB_PROXY_SHELF_H
#define SB_PROXY_SHELF_H

#include "proxy/key.h"

typedef struct shelf shelf;

typedef enum { MODE_AUTO, MODE_RECORD, MODE_REPLAY } proxy_mode;

/* All of it is borrowed until shelf_close(). */
typedef struct {
    const char *folder; /* created, unless the mode is MODE_REPLAY */
    proxy_mode mode;
    match_rules rules;
    bool many_runs; /* after a request's last recording, the first comes again */
} shelf_options;

/* A cassette that cannot be read fails it. Release *out whatever the result. */
sb_status shelf_open(const shelf_options *options, shelf **out, sb_error *error);
void shelf_close(shelf *self);

/* Whether any cassette lacks "exact", as those of 0.1.0 do. */
bool shelf_has_loose(const shelf *self);

/* A cassette that lacks "exact" also answers to the loose key, whose value may be NULL. */
typedef struct {
    request_key exact, loose;
} shelf_request;

/* The file of the next recording of this request, or NULL. It is valid until shelf_close(). */
const char *shelf_next(shelf *self, const shelf_request *request);

/* With `many_runs`, the latest recording, for when there can be no new one. Otherwise NULL. */
const char *shelf_latest(shelf *self, const shelf_request *request);

/* A repeat takes its place as it arrives, since that is the order in which a replay will ask. NULL
 * without memory. Follow it with shelf_store() or shelf_release(). */
typedef struct shelf_slot shelf_slot;
shelf_slot *shelf_reserve(shelf *self, const shelf_request *request);

/* Returns once the file is on disk. A failure leaves the folder as it was, and the slot free. */
sb_status shelf_store(shelf *self, const shelf_request *request, shelf_slot *slot,
                      const sb_buffer *cassette, const char **path, sb_error *error);

typedef enum {
    FATE_ANSWERED,
    FATE_REFUSED,     /* the upstream's error was passed on */
    FATE_UNREACHABLE, /* no whole reply came */
} request_fate;

/* Frees the slot for the client's next try. A failure stands until the request is answered. */
void shelf_release(shelf *self, const shelf_request *request, shelf_slot *slot, request_fate fate);

/* In MODE_REPLAY, appends why shelf_next() had nothing: how the nearest recorded request differs.
 */
void shelf_explain_miss(shelf *self, const shelf_request *request, sb_buffer *out);

typedef struct {
    size_t refused, unreachable; /* requests, by their fate */
    size_t unused;               /* cassettes that this run has neither replayed nor written */
} shelf_counts;

/* These two are for when the run is over. */
shelf_counts shelf_count(const shelf *self);
sb_status shelf_prune(shelf *self, size_t *removed, sb_error *error);

#endif
