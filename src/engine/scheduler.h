/* Decides which rows each step computes. It knows tokens and page numbers, but no tensor, and it
 * never allocates. None of its decisions can change an answer. */
#ifndef SB_ENGINE_SCHEDULER_H
#define SB_ENGINE_SCHEDULER_H

#include "engine/queue.h"

/* Fill in the first group of fields, and zero the rest. */
typedef struct {
    sb_pages *pages;
    uint32_t max_batch, prefill_chunk;
    void (*copy_page)(void *context, uint32_t to, uint32_t from);
    void *copy_context;

    sb_sequence_list running; /* oldest first */
    sb_queue waiting;
    uint64_t plans, preemptions, hit_tokens;
} sb_scheduler;

void sb_scheduler_add(sb_scheduler *scheduler, sb_sequence *sequence);
void sb_scheduler_add_first(sb_scheduler *scheduler, sb_sequence *sequence);

/* Releases its pages. It may be running, waiting or neither. */
void sb_scheduler_remove(sb_scheduler *scheduler, sb_sequence *sequence);

/* How many pages should be backed for the next step. With fewer, it is as if the
 * pool were smaller. */
uint32_t sb_scheduler_pages_wanted(const sb_scheduler *scheduler);

/* Sets `rows` for every running sequence, and gives it pages for them. A sequence with one row to
 * go gets it; the others share `prefill_chunk` rows. If any sequence is there, some row is planned.
 * The cost does not depend on how many are waiting. It returns NULL, or else a sequence that cannot
 * go on even alone, since too few pages are backed; nothing is running then. */
sb_sequence *sb_scheduler_plan(sb_scheduler *scheduler);

/* After a plan: the pages that are left once every prompt has all of its own, and all sequences but
 * one have another to grow into. */
uint32_t sb_scheduler_spare_pages(const sb_scheduler *scheduler);

/* For drafts: gives a sequence whose plan reaches `count` up to `wanted` rows beyond it, as far as
 * the spare pages go. Returns how many. */
uint32_t sb_scheduler_add_rows(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t wanted,
                               uint32_t *spare_pages);

/* Marks the sequence's rows as computed. The owner lowers `rows` first, to drop wrong guesses. */
void sb_scheduler_commit(sb_scheduler *scheduler, sb_sequence *sequence);

#endif
