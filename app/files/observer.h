/* How work that prints nothing tells of its progress and of things worth a note. The command
 * supplies the observer and passes it down. A NULL observer is told nothing. */
#ifndef SB_FILES_OBSERVER_H
#define SB_FILES_OBSERVER_H

#include "base/error.h"

typedef struct progress_bar progress_bar;

typedef struct {
    void (*note)(const char *line); /* from any thread */
    void (*show_progress)(const progress_bar *bar, uint64_t done);
    void (*hide_progress)(void);
} observer;

/* The caller owns it, so one piece of work may interrupt another. One thread at a time. */
struct progress_bar {
    const observer *observer;
    const char *label, *unit;
    uint64_t total; /* 0: unknown. It may be changed at any time. */
    uint64_t done_at_start;
    double started;
};

/* One line, without its newline. The bar need not be cleared first. */
void observer_note(const observer *to, const char *format, ...) SB_PRINTF(2);

/* For work that goes on after a failure, to save what it has. If `status` is SB_OK, `later` becomes
 * the failure in *error. Otherwise the first failure stands, and `later` is a note. */
sb_status observer_add_failure(const observer *to, sb_status status, sb_error *error,
                               const sb_error *later);

/* `label` and `unit` ("lines") are borrowed. A NULL unit means bytes. `done` is what an earlier run
 * finished: it does not count towards the rate. */
progress_bar progress_start(const observer *to, const char *label, const char *unit, uint64_t done,
                            uint64_t total);

void progress_update(const progress_bar *bar, uint64_t done);

/* Call it at the end, and before printing a result. An update brings the bar back. */
void progress_clear(const progress_bar *bar);

#endif
