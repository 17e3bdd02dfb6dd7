#include "engine/scheduler.h"

#include "engine/admission.h"
#include "engine/page_table.h"
#include "engine/prefix_cache.h"
#include "engine/states.h"

#include <string.h>

/* Fewer common tokens than this cost less to compute twice than a step's wait does. */
enum { WORTH_WAITING_FOR = 4 };

static uint32_t rows_left(const sb_sequence *sequence) {
    return sequence->count - sequence->computed - sequence->rows;
}

static uint32_t grant(sb_sequence *sequence, uint32_t budget) {
    uint32_t rows = SB_MIN(rows_left(sequence), budget);
    sequence->rows += rows;
    return rows;
}

/* One that computes the sequence's next tokens in this step, which it can then find cached. */
static sb_sequence *twin_of(const sb_scheduler *scheduler, const sb_sequence *sequence) {
    uint32_t index = sequence->computed / SB_PAGE_TOKENS, start = index * SB_PAGE_TOKENS;
    uint32_t end =
        sequence->computed + (sb_has_states(scheduler) ? SB_WORTH_A_SNAPSHOT : WORTH_WAITING_FOR);
    if (sequence->rows || end > sequence->logits_from)
        return NULL;
    sb_place place = sb_table_place(scheduler, sequence, index);
    for (sb_sequence *other = scheduler->running.first; other; other = other->next) {
        if (other->rows && other->computed == sequence->computed && other->count >= end &&
            !sb_place_compare(sb_table_place(scheduler, other, index), place) &&
            !memcmp(other->tokens + start, sequence->tokens + start,
                    (end - start) * sizeof(sb_token)))
            return other;
    }
    return NULL;
}

/* A prompt counts once for each running sequence of its group, so that many count as a long one. */
static uint64_t prompt_length(const sb_sequence *sequence) {
    return (uint64_t)rows_left(sequence) * sequence->group->running;
}

static sb_sequence *shortest_prompt(const sb_scheduler *scheduler) {
    sb_sequence *shortest = NULL;
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        if (!sequence->considered &&
            (!shortest || prompt_length(sequence) < prompt_length(shortest)))
            shortest = sequence;
    }
    return shortest;
}

/* Half of the chunk goes to the oldest prompt, so that none starves, and the rest to those nearest
 * their end, so that short ones do not wait behind a long one. An odd row goes to each in turn. */
static void share_out_rows(sb_scheduler *scheduler) {
    uint32_t budget = scheduler->prefill_chunk;
    uint32_t for_oldest = budget / 2 + (budget & scheduler->plans & 1);
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        sequence->considered = sequence->count - sequence->computed == 1;
        sequence->rows = sequence->considered;
        if (!sequence->considered) {
            budget -= grant(sequence, for_oldest);
            for_oldest = 0;
        }
    }
    for (sb_sequence *sequence; budget && (sequence = shortest_prompt(scheduler));) {
        sequence->considered = true;
        if (!twin_of(scheduler, sequence))
            budget -= grant(sequence, budget);
    }
}

/* Gives every sequence pages and a slot for its rows, or else preempts one and returns it. */
static sb_sequence *provide_pages(sb_scheduler *scheduler) {
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        if (!sb_table_grow(scheduler, sequence, sequence->computed + sequence->rows) ||
            !sb_state_provide(scheduler, sequence))
            return sb_preempt(scheduler);
    }
    return NULL;
}

static void plan_snapshots(sb_scheduler *scheduler) {
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        sb_sequence *twin = twin_of(scheduler, sequence);
        if (twin)
            sb_state_await(sequence, twin);
    }
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
        sb_state_plan_snapshots(scheduler, sequence);
}

static bool has_rows(const sb_scheduler *scheduler) {
    const sb_sequence *sequence = scheduler->running.first;
    while (sequence && !sequence->rows)
        sequence = sequence->next;
    return sequence != NULL;
}

uint32_t sb_scheduler_units_wanted(const sb_scheduler *scheduler, sb_kv_kind kind) {
    enum { PAGES_EACH = 2 }; /* one that is copied, and one that its rows start */
    const sb_pages *pool = scheduler->pools[kind];
    uint64_t sequences =
        SB_MIN(scheduler->running.count + scheduler->waiting.count, (uint64_t)scheduler->max_batch);
    uint64_t more = kind == SB_KV_STATES
                        ? sb_slots_for_a_step(sequences, scheduler->prefill_chunk)
                        : PAGES_EACH * sequences + sb_pages_for(scheduler->prefill_chunk);
    return (uint32_t)SB_MIN(sb_pages_touched(pool) + (sequences ? more : 0), sb_pages_count(pool));
}

sb_sequence *sb_scheduler_plan(sb_scheduler *scheduler) {
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        if (sb_state_is_lost(sequence)) {
            sb_start_over(scheduler, sequence);
            sequence->counts_hits = false;
        }
        sb_cache_catch_up(scheduler, sequence);
    }
    sb_admit(scheduler);
    do {
        share_out_rows(scheduler);
        scheduler->plans++;
        for (sb_sequence *preempted; (preempted = provide_pages(scheduler));) {
            if (!scheduler->running.first)
                return preempted;
        }
    } while (scheduler->running.first && !has_rows(scheduler));
    if (sb_has_states(scheduler))
        plan_snapshots(scheduler);
    return NULL;
}

uint32_t sb_scheduler_spare_pages(const sb_scheduler *scheduler) {
    uint32_t least = UINT32_MAX;
    for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler); kind++) {
        uint32_t spare = sb_pages_available(scheduler->pools[kind]);
        for (sb_sequence *other = scheduler->running.first; other; other = other->next)
            spare -=
                SB_MIN(spare, sb_pages_lacking(scheduler, kind, other) + (other->next != NULL));
        least = SB_MIN(least, spare);
    }
    return least;
}

uint32_t sb_scheduler_add_rows(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t wanted,
                               uint32_t *spare_pages) {
    uint32_t held = sb_pages_for(sequence->computed + sequence->rows), pages = held;
    while (pages < sb_pages_for(sequence->count + wanted) && pages < held + *spare_pages &&
           sb_table_grow(scheduler, sequence, (pages + 1) * SB_PAGE_TOKENS))
        pages++;
    *spare_pages -= pages - held;
    uint32_t end = SB_MIN(sequence->count + wanted, pages * SB_PAGE_TOKENS);
    sequence->rows = end - sequence->computed;
    return end - sequence->count;
}

sb_span sb_scheduler_span(sb_sequence *sequence, uint32_t *guesses) {
    sb_span span = {.first_position = sequence->computed + sequence->rows_done,
                    .row_count = sequence->rows - sequence->rows_done,
                    .pages = sequence->tables[SB_KV_PAGES].pages,
                    .window_pages = sequence->tables[SB_KV_WINDOWS].pages};
    sb_state_fill_span(sequence, &span, guesses);
    return span;
}

void sb_scheduler_commit(sb_scheduler *scheduler, sb_sequence *sequence) {
    uint32_t end = sequence->computed + sequence->rows;
    for (uint32_t at = sequence->computed; at < end;) {
        uint32_t index = at / SB_PAGE_TOKENS;
        at = SB_MIN(end, (index + 1) * SB_PAGE_TOKENS);
        sb_table_record(scheduler, sequence, index, at - index * SB_PAGE_TOKENS);
    }
    sb_state_record_snapshots(scheduler, sequence, end);
    /* From its last row on, since the other choices of a request compute that row again. */
    if (sequence->rows)
        sb_table_slide(scheduler, sequence, end - 1);
    if (sequence->computed < sequence->prompt_count)
        sb_cache_renew_fork(scheduler, sequence);
    sb_table_shrink(scheduler, sequence, end);
}
