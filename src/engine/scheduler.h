/* Decides which rows each step computes. It knows tokens and page numbers, but no tensor, and it
 * never allocates. None of its decisions can change an answer. */
#ifndef SB_ENGINE_SCHEDULER_H
#define SB_ENGINE_SCHEDULER_H

#include "engine/queue.h"

/* Fill in the first group of fields, and zero the rest. */
typedef struct {
    sb_pages *pools[SB_KV_KINDS]; /* NULL for window pages or state slots that the model lacks */
    uint32_t window;              /* the widest of any layer, or 0 */
    uint32_t max_batch, prefill_chunk;
    bool no_prefix_cache; /* then no snapshot is taken for a request that has yet to come */
    void (*copy)(void *context, sb_kv_kind kind, uint32_t to, uint32_t from);
    void *copy_context;

    sb_sequence_list running; /* oldest first */
    sb_queue waiting;
    uint64_t plans, preemptions, hit_tokens, snapshots_saved, snapshots_restored;
} sb_scheduler;

void sb_scheduler_add(sb_scheduler *scheduler, sb_sequence *sequence);
void sb_scheduler_add_first(sb_scheduler *scheduler, sb_sequence *sequence);

/* Releases its pages and its slot, for which it reads its tokens once more. It may be running,
 * waiting or neither. */
void sb_scheduler_remove(sb_scheduler *scheduler, sb_sequence *sequence);

/* How many units of a kind should be backed for the next step. With fewer, it is as if the
 * pool were smaller. */
uint32_t sb_scheduler_units_wanted(const sb_scheduler *scheduler, sb_kv_kind kind);

/* Sets `rows` for every running sequence, and gives it pages for them. A sequence with one row to
 * go gets it; the others share `prefill_chunk` rows. If any sequence is there, some row is planned.
 * The cost does not depend on how many are waiting. It returns NULL, or else a sequence that cannot
 * go on even alone, since too few pages are backed; nothing is running then. Commit or remove every
 * running sequence before the next plan. */
sb_sequence *sb_scheduler_plan(sb_scheduler *scheduler);

/* After a plan: the pages that are left once every prompt has all of its own, and all sequences but
 * one have another to grow into. */
uint32_t sb_scheduler_spare_pages(const sb_scheduler *scheduler);

/* For drafts: gives a sequence whose plan reaches `count` up to `wanted` rows beyond it, as far as
 * the spare pages go. Returns how many. */
uint32_t sb_scheduler_add_rows(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t wanted,
                               uint32_t *spare_pages);

/* Call it for every running sequence in turn, just before a forward pass. The span has those of its
 * rows that are not done, if any. `guesses` starts at 0, and counts the journal's rows. */
sb_span sb_scheduler_span(sb_sequence *sequence, uint32_t *guesses);

/* Marks the sequence's rows as computed. The owner lowers `rows` first, to drop wrong guesses. */
void sb_scheduler_commit(sb_scheduler *scheduler, sb_sequence *sequence);

#endif
