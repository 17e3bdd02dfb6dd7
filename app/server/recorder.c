#include "server/recorder.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "files/log.h"
#include "net/workers.h"

static const double STALL_SECONDS = 5;

typedef STAILQ_HEAD(entry_queue, recorder_entry) entry_queue;

typedef struct {
    entry_queue entries;
    bool reopens;
    bool tried, failed; /* whether anything was written, or probed, and how that went */
} group;

struct recorder {
    audit_log *log;
    workers *writer;
    worker_task task;
    group current; /* the writer's, while `busy` */

    /* The loop's thread alone */
    entry_queue waiting;
    bool busy, failed, must_reopen;
    double busy_since;
    audit_link last;
    recorder_counts counts;
};

/* ---- On the writer ---- */

/* The cause names a path, which is for the operator and not for clients. */
static void note_failure(group *current, const sb_error *cause) {
    if (!current->failed)
        log_line("samebits: the audit log failed: %s", cause->message);
    current->tried = current->failed = true;
}

static sb_status write_entry(audit_log *log, recorder_entry *entry, sb_error *error) {
    if (entry->is_probe)
        return audit_log_probe(log, error);
    return entry->record ? audit_log_append(log, &entry->record, entry->length, error)
                         : SB_FAIL_NOMEM(error);
}

static void write_group(void *context) {
    recorder *self = context;
    group *current = &self->current;
    sb_error cause;
    if (current->reopens && audit_log_reopen(self->log, &cause) != SB_OK)
        note_failure(current, &cause);

    recorder_entry *entry;
    STAILQ_FOREACH(entry, &current->entries, link) {
        entry->status = write_entry(self->log, entry, &cause);
        sb_free(entry->record);
        current->tried = true;
        if (entry->status != SB_OK)
            note_failure(current, &cause);
    }
    if (audit_log_sync(self->log, &cause) == SB_OK)
        return;
    note_failure(current, &cause);
    STAILQ_FOREACH(entry, &current->entries, link)
    entry->status = cause.status;
}

/* ---- On the loop's thread ---- */

static void after_group(void *context);

static void start_group(recorder *self) {
    if (self->busy || (STAILQ_EMPTY(&self->waiting) && !self->must_reopen))
        return;
    self->current = (group){.reopens = self->must_reopen};
    STAILQ_INIT(&self->current.entries);
    STAILQ_CONCAT(&self->current.entries, &self->waiting);
    self->must_reopen = false;
    self->busy = true;
    self->busy_since = sb_clock_seconds();
    self->task = (worker_task){.run = write_group, .done = after_group, .context = self};
    workers_submit(self->writer, &self->task);
}

static void count_group(recorder_counts *counts, const entry_queue *entries) {
    uint64_t records_before = counts->records;
    const recorder_entry *entry;
    STAILQ_FOREACH(entry, entries, link) {
        if (entry->is_probe)
            continue;
        counts->waiting--;
        counts->records += entry->status == SB_OK;
        counts->failures += entry->status != SB_OK;
    }
    counts->commits += counts->records > records_before;
}

static void after_group(void *context) {
    recorder *self = context;
    count_group(&self->counts, &self->current.entries);
    recorder_entry *entry = STAILQ_FIRST(&self->current.entries);
    if (self->current.tried)
        self->failed = self->current.failed;
    self->last = audit_log_last(self->log);
    self->busy = false;
    start_group(self);
    for (recorder_entry *next; entry; entry = next) {
        next = STAILQ_NEXT(entry, link);
        entry->done(entry->context, entry->status);
    }
}

sb_status recorder_create(struct event_base *loop, audit_log *log, recorder **out,
                          sb_error *error) {
    recorder *self = *out = SB_NEW(recorder);
    if (!self)
        return SB_FAIL_NOMEM(error);
    *self = (recorder){.log = log, .last = audit_log_last(log)};
    STAILQ_INIT(&self->waiting);
    return workers_create(loop, 1, &self->writer, error);
}

void recorder_free(recorder *self) {
    if (!self)
        return;
    workers_free(self->writer);
    sb_free(self);
}

void recorder_submit(recorder *self, recorder_entry *entry) {
    self->counts.waiting += !entry->is_probe;
    STAILQ_INSERT_TAIL(&self->waiting, entry, link);
    start_group(self);
}

void recorder_reopen(recorder *self) {
    self->must_reopen = true;
    start_group(self);
}

recorder_health recorder_check(const recorder *self) {
    if (!self->busy)
        return self->failed ? RECORDER_FAILED : RECORDER_WELL;
    bool is_stalled = sb_clock_seconds() - self->busy_since > STALL_SECONDS;
    return self->failed || is_stalled ? RECORDER_FAILING : RECORDER_WELL;
}

recorder_counts recorder_count(const recorder *self) {
    return self->counts;
}

const char *recorder_last_hash(const recorder *self) {
    return self->last.hex;
}
