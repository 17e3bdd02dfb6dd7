/* The slots that hold recurrent states. A part of the scheduler.
 *
 * A sequence that computes has a slot of its own. A state cannot be shortened, so the other slots
 * keep snapshots at positions from which some text is likely to go on. The cache finds a snapshot
 * as it does a page: by its place, and the tokens of its last page. */
#ifndef SB_ENGINE_STATES_H
#define SB_ENGINE_STATES_H

#include "engine/scheduler.h"

enum {
    SB_WORTH_A_SNAPSHOT = 16, /* computing fewer tokens costs about as much as copying a state */
    SB_SNAPSHOT_SPACING = 256,
};

static inline bool sb_has_states(const sb_scheduler *scheduler) {
    return scheduler->pools[SB_KV_STATES] != NULL;
}

/* The most slots that one step takes. */
uint64_t sb_slots_for_a_step(uint64_t sequences, uint32_t prefill_chunk);

/* Moves it to the snapshot at `computed`, which must be cached. It only borrows that, since it may
 * well skip again before it gets a row. */
void sb_state_borrow(sb_scheduler *scheduler, sb_sequence *sequence);

/* Gives it a slot of its own, if it has rows. Returns false if none is free. */
bool sb_state_provide(sb_scheduler *scheduler, sb_sequence *sequence);

/* Asks a twin, which is at the same position, for a snapshot as late as the sequence can use. */
void sb_state_await(const sb_sequence *sequence, sb_sequence *twin);

/* Takes slots for the snapshots that are due in its planned rows, as far as there are any. */
void sb_state_plan_snapshots(sb_scheduler *scheduler, sb_sequence *sequence);

/* Puts those up to `position` in the cache, and drops the rest. */
void sb_state_record_snapshots(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t position);

/* Whether its slot and the journal no longer give the state at `computed`: the slot has taken in
 * tokens that were then dropped, or a pass without this sequence has overwritten the journal. */
bool sb_state_is_lost(const sb_sequence *sequence);

/* Its slot becomes a snapshot. Call it while the sequence still holds its pages. */
void sb_state_release(sb_scheduler *scheduler, sb_sequence *sequence);

/* Completes the span of its rows in a pass, and notes where that leaves the state. `guesses` counts
 * those of the pass so far. */
void sb_state_fill_span(sb_sequence *sequence, sb_span *span, uint32_t *guesses);

#endif
