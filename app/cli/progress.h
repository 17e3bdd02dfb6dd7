/* A one-line progress bar on stderr. It draws only on a terminal, at most ten times a second, and
 * not at all for work that ends at once. One thread at a time. */
#ifndef SB_CLI_PROGRESS_H
#define SB_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *label, *unit;
    uint64_t total; /* 0: unknown. It may be changed at any time. */
    uint64_t done_at_start;
    double started, next_draw;
    bool enabled, visible;
} progress_bar;

/* `label` and `unit` ("lines") are borrowed. A NULL unit means bytes, shown as MB. `done` is what
 * an earlier run finished: it does not count towards the rate. */
progress_bar progress_start(const char *label, const char *unit, uint64_t done, uint64_t total);

void progress_update(progress_bar *bar, uint64_t done);

/* Erases the bar: at the end, and before printing anything else. An update brings it back. */
void progress_clear(progress_bar *bar);

#endif
