#include "engine/states.h"

#include "engine/page_table.h"

#include <assert.h>

enum {
    EVENLY_SPACED = 4096, /* beyond this, there are four for each doubling of the position */
    /* The tokens with which a chat template opens the answer, and which it may write differently
     * once that answer is history. */
    OPENING_TOKENS = 16,
};

typedef struct {
    sb_place place;
    const sb_token *tokens;
    uint32_t count;
} snapshot_key;

static snapshot_key key_at(const sb_scheduler *scheduler, const sb_sequence *sequence,
                           uint32_t position) {
    uint32_t index = (position - 1) / SB_PAGE_TOKENS, start = index * SB_PAGE_TOKENS;
    return (snapshot_key){sb_table_place(scheduler, sequence, index), sequence->tokens + start,
                          position - start};
}

/* The slot that has this snapshot, with one more holder, or SB_NO_PAGE. */
static uint32_t find_and_hold(sb_pages *slots, snapshot_key key) {
    sb_page_match match = sb_pages_find_within(slots, key.place, key.tokens, key.count);
    if (match.count < key.count)
        return SB_NO_PAGE;
    sb_pages_hold(slots, match.page);
    return match.page;
}

static bool is_regular(uint32_t position) {
    uint32_t spacing = SB_SNAPSHOT_SPACING;
    while (position > EVENLY_SPACED && spacing <= position / 8)
        spacing *= 2;
    return position % spacing == 0;
}

/* Other texts branch off there. The rest end a prompt or an answer, and the next turn has more. */
static bool is_lasting(const sb_sequence *sequence, uint32_t position) {
    return position == sequence->fork || position == sequence->state.awaited ||
           is_regular(position);
}

/* Lets go of a slot. It stays in the cache if it has a new snapshot, of `valid` tokens at most. */
static void release(sb_scheduler *scheduler, const sb_sequence *sequence, sb_snapshot snapshot,
                    uint32_t valid) {
    sb_pages *slots = scheduler->pools[SB_KV_STATES];
    if (snapshot.position && snapshot.position <= valid) {
        snapshot_key key = key_at(scheduler, sequence, snapshot.position);
        uint32_t known = find_and_hold(slots, key);
        if (known == SB_NO_PAGE) {
            sb_pages_record(slots, snapshot.slot, key.place, key.tokens, key.count);
            if (!is_lasting(sequence, snapshot.position))
                sb_pages_mark_transient(slots, snapshot.slot);
            scheduler->snapshots_saved++;
        } else {
            sb_pages_release(slots, known); /* which now counts as just used */
        }
    }
    sb_pages_release(slots, snapshot.slot);
}

uint64_t sb_slots_for_a_step(uint64_t sequences, uint32_t prefill_chunk) {
    enum { EACH = 6 }; /* its own, and one for each reason in is_due() */
    return EACH * sequences + prefill_chunk / SB_SNAPSHOT_SPACING;
}

void sb_state_borrow(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_pages *slots = scheduler->pools[SB_KV_STATES];
    sb_sequence_state *state = &sequence->state;
    if (state->tenure != SB_NO_SLOT)
        sb_pages_release(slots, state->slot);
    state->tenure = SB_BORROWED_SLOT;
    state->slot = find_and_hold(slots, key_at(scheduler, sequence, sequence->computed));
    state->position = state->restored_at = sequence->computed;
}

bool sb_state_provide(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_pages *slots = scheduler->pools[SB_KV_STATES];
    sb_sequence_state *state = &sequence->state;
    if (!slots || !sequence->rows || state->tenure == SB_OWN_SLOT)
        return true;
    bool restores = state->tenure == SB_BORROWED_SLOT;
    if (restores) /* so that it gets the snapshot's own slot, if no other is free */
        sb_pages_release(slots, state->slot);
    uint32_t slot = sb_pages_take(slots);
    if (slot == SB_NO_PAGE) {
        if (restores)
            sb_pages_hold(slots, state->slot);
        return false;
    }
    if (restores && slot != state->slot)
        scheduler->copy(scheduler->copy_context, SB_KV_STATES, slot, state->slot);
    scheduler->snapshots_restored += restores;
    state->tenure = SB_OWN_SLOT;
    state->slot = slot;
    return true;
}

void sb_state_await(const sb_sequence *sequence, sb_sequence *twin) {
    uint32_t end = twin->state.awaited ? twin->state.awaited : twin->computed + twin->rows;
    uint32_t common = sequence->computed;
    while (common < SB_MIN(end, sequence->logits_from) &&
           sequence->tokens[common] == twin->tokens[common])
        common++;
    twin->state.awaited = common;
}

/* Nothing tells where the next request will part from this prompt. Regular snapshots bound what it
 * computes again, and it leaves one at that fork for those after it. */
static bool is_due(const sb_scheduler *scheduler, const sb_sequence *sequence, uint32_t position) {
    const sb_sequence_state *state = &sequence->state;
    if (position == sequence->returns_to || position == state->awaited)
        return true;
    if (scheduler->no_prefix_cache || position < state->restored_at + SB_WORTH_A_SNAPSHOT)
        return false;
    return position == sequence->fork || position + OPENING_TOKENS == sequence->prompt_count ||
           (position + OPENING_TOKENS < sequence->prompt_count && is_regular(position));
}

/* Short of slots, a later position takes the place of an earlier one. */
void sb_state_plan_snapshots(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_sequence_state *state = &sequence->state;
    assert(!state->snapshot_count);
    for (uint32_t row = 1; row <= sequence->rows; row++) {
        uint32_t position = sequence->computed + row;
        if (!is_due(scheduler, sequence, position))
            continue;
        uint32_t slot = state->snapshot_count < SB_COUNT(state->snapshots)
                            ? sb_pages_take(scheduler->pools[SB_KV_STATES])
                            : SB_NO_PAGE;
        if (slot != SB_NO_PAGE)
            state->snapshots[state->snapshot_count++].slot = slot;
        if (state->snapshot_count)
            state->snapshots[state->snapshot_count - 1].position = position;
    }
}

void sb_state_record_snapshots(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t position) {
    sb_sequence_state *state = &sequence->state;
    for (uint32_t i = 0; i < state->snapshot_count; i++)
        release(scheduler, sequence, state->snapshots[i], position);
    state->snapshot_count = state->awaited = 0;
}

bool sb_state_is_lost(const sb_sequence *sequence) {
    const sb_sequence_state *state = &sequence->state;
    return state->tenure != SB_NO_SLOT &&
           (sequence->computed < state->position ||
            sequence->computed > state->position + state->journal_count);
}

void sb_state_release(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_sequence_state *state = &sequence->state;
    sb_state_record_snapshots(scheduler, sequence, sequence->computed);
    if (state->tenure != SB_NO_SLOT)
        release(scheduler, sequence, (sb_snapshot){state->position, state->slot},
                sequence->computed);
    *state = (sb_sequence_state){0};
}

void sb_state_fill_span(sb_sequence *sequence, sb_span *span, uint32_t *guesses) {
    sb_sequence_state *state = &sequence->state;
    state->journal_count = 0;
    if (state->tenure != SB_OWN_SLOT || !span->row_count)
        return;
    uint32_t end = span->first_position + span->row_count;
    span->slot = state->slot;
    if (sequence->rows_done) { /* earlier guesses left no state behind, so they are run again */
        span->first_position = state->position;
        span->row_count = end - state->position;
    } else {
        span->replay_first = state->journal_first;
        span->replay_count = sequence->computed - state->position;
        span->snapshots = state->snapshots;
        span->snapshot_count = state->snapshot_count;
    }
    state->position = SB_MIN(end, sequence->count);
    state->journal_first = *guesses;
    state->journal_count = span->guesses = end - state->position;
    *guesses += span->guesses;
}
