/* Takes records from the event loop to the audit log, on a thread of its own. Those that come while
 * the disk is busy are written together, and share one sync. */
#ifndef SB_SERVER_RECORDER_H
#define SB_SERVER_RECORDER_H

#include "audit/log.h"

#include <event2/event.h>
#include <sys/queue.h>

typedef struct recorder recorder;

/* It must stay where it is until `done` is called, on the loop's thread. */
typedef struct recorder_entry {
    bool is_probe; /* it has no record, and asks whether one could be written */
    char *record;  /* without `previous`; the recorder releases it. NULL if memory ran out. */
    size_t length;
    void (*done)(void *context, sb_status status); /* SB_OK once the record is on disk */
    void *context;

    sb_status status;
    STAILQ_ENTRY(recorder_entry) link;
} recorder_entry;

typedef enum {
    RECORDER_WELL,
    RECORDER_FAILED,  /* the last write did, and the recorder is idle: a probe would tell more */
    RECORDER_FAILING, /* the same, and it is trying again; or one write is taking seconds */
} recorder_health;

typedef struct {
    uint64_t records, failures, commits, waiting;
} recorder_counts;

/* `log` is borrowed, and nobody else may use it meanwhile. Release *out whatever the result. */
sb_status recorder_create(struct event_base *loop, audit_log *log, recorder **out, sb_error *error);

/* No entry may be unfinished. */
void recorder_free(recorder *self);

void recorder_submit(recorder *self, recorder_entry *entry);

/* Soon calls audit_log_reopen(). */
void recorder_reopen(recorder *self);

recorder_health recorder_check(const recorder *self);
recorder_counts recorder_count(const recorder *self);

/* The hash of the newest record that is on disk. */
const char *recorder_last_hash(const recorder *self);

#endif
