/* The engine and its jobs, as engine.c, job.c, step.c and batch.c share them.
 *
 * `mutex` guards only what callers and the stepping thread exchange, and is never held for long.
 * All else belongs to whichever thread has set `stepping`. */
#ifndef SB_ENGINE_INTERNAL_H
#define SB_ENGINE_INTERNAL_H

#include "engine/choice.h"
#include "engine/groups.h"
#include "engine/lane.h"
#include "engine/speculation.h"

#include <pthread.h>
#include <stdatomic.h>

struct sb_job {
    sb_engine *engine;
    sb_order order;
    /* One for the caller, one until every choice has ended, and one for each list that it is on. */
    atomic_uint references;

    /* Under the engine's mutex */
    sb_event_queue events;
    uint32_t finishes_to_poll;
    bool in_mailbox, cancelled;
    sb_job *next_in_mailbox;

    bool abandoned; /* under the engine's wake_mutex */

    sb_event_node *polled; /* the caller's */

    /* The stepping thread's */
    sb_event_queue outgoing;
    bool in_outbox;
    sb_job *next_in_outbox;
    sb_place scope;
    sb_group *group;
    uint32_t started, unfinished; /* of the choices */
    sb_choice choices[];
};

struct sb_engine {
    sb_engine_info info;
    char fingerprint[64];
    sb_terms terms;
    sb_speculation speculation;
    sb_device *device;

    /* The stepping thread's */
    sb_lane lane;
    sb_groups groups;
    sb_job *outbox;            /* jobs with events to send at the end of the step */
    sb_engine_counters tally;  /* but for those that are worked out when they are published */
    uint64_t choices_finished; /* in this step */

    pthread_mutex_t mutex;
    pthread_cond_t work_arrived, step_ended;
    sb_job *mailbox_first, *mailbox_last; /* jobs that are new or were cancelled */
    uint64_t choices_unfinished;
    uint64_t deliveries; /* how often events were handed to jobs */
    sb_engine_counters counters;
    bool stepping, has_thread, stopping;
    pthread_t thread;

    /* Apart from `mutex`, so that a callback may take a lock under which its owner polls. */
    pthread_mutex_t wake_mutex;
};

/* Called with the mutex held and no step running. It lets go of the mutex while it computes. */
bool sb_engine_step_locked(sb_engine *engine);

void sb_job_release(sb_job *job);

#endif
