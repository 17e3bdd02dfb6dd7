/* Threads for work that would hold up an event loop. */
#ifndef SB_NET_WORKERS_H
#define SB_NET_WORKERS_H

#include "samebits/base.h"

#include <event2/event.h>
#include <sys/queue.h>

typedef struct workers workers;

/* It must stay where it is until `done` is called, which may free or submit it again. */
typedef struct worker_task {
    void (*run)(void *context);  /* on a worker */
    void (*done)(void *context); /* then on the loop's thread */
    void *context;
    STAILQ_ENTRY(worker_task) link;
} worker_task;

/* Release *out whatever the result. */
sb_status workers_create(struct event_base *loop, uint32_t threads, workers **out, sb_error *error);

/* No task may be unfinished. */
void workers_free(workers *pool);

/* Tasks start in the order in which they were submitted. */
void workers_submit(workers *pool, worker_task *task);

#endif
