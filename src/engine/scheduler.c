#include "engine/scheduler.h"

#include "engine/admission.h"
#include "engine/page_table.h"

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

/* Whether this step already computes the sequence's next tokens, which it can then find cached. */
static bool repeats_a_neighbour(const sb_scheduler *scheduler, const sb_sequence *sequence) {
    uint32_t index = sequence->computed / SB_PAGE_TOKENS;
    uint32_t start = index * SB_PAGE_TOKENS, end = sequence->computed + WORTH_WAITING_FOR;
    if (sequence->rows || end > sequence->logits_from)
        return false;
    sb_place place = sb_table_place(scheduler, sequence, index);
    for (const sb_sequence *other = scheduler->running.first; other; other = other->next) {
        if (other->rows && other->computed == sequence->computed && other->count >= end &&
            !sb_place_compare(sb_table_place(scheduler, other, index), place) &&
            !memcmp(other->tokens + start, sequence->tokens + start,
                    (end - start) * sizeof(sb_token)))
            return true;
    }
    return false;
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
        if (!repeats_a_neighbour(scheduler, sequence))
            budget -= grant(sequence, budget);
    }
}

/* Gives every sequence pages for its rows, or else preempts one and returns it. */
static sb_sequence *provide_pages(sb_scheduler *scheduler) {
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        if (!sb_table_grow(scheduler, sequence, sequence->computed + sequence->rows))
            return sb_preempt(scheduler);
    }
    return NULL;
}

static bool has_rows(const sb_scheduler *scheduler) {
    const sb_sequence *sequence = scheduler->running.first;
    while (sequence && !sequence->rows)
        sequence = sequence->next;
    return sequence != NULL;
}

uint32_t sb_scheduler_pages_wanted(const sb_scheduler *scheduler) {
    enum { FOR_A_SEQUENCE = 2 }; /* one that is copied, and one that its rows start */
    uint64_t sequences =
        SB_MIN(scheduler->running.count + scheduler->waiting.count, (uint64_t)scheduler->max_batch);
    uint64_t wanted = sb_pages_touched(scheduler->pages) + FOR_A_SEQUENCE * sequences +
                      (sequences ? sb_pages_for(scheduler->prefill_chunk) : 0);
    return (uint32_t)SB_MIN(wanted, sb_pages_count(scheduler->pages));
}

sb_sequence *sb_scheduler_plan(sb_scheduler *scheduler) {
    /* Before every chunk, since a neighbour may have computed the same tokens meanwhile. */
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
        sb_table_use_cache(scheduler, sequence, sequence->computed);
    sb_admit(scheduler);
    do {
        share_out_rows(scheduler);
        scheduler->plans++;
        for (sb_sequence *preempted; (preempted = provide_pages(scheduler));) {
            if (!scheduler->running.first)
                return preempted;
        }
    } while (scheduler->running.first && !has_rows(scheduler));
    return NULL;
}

uint32_t sb_scheduler_spare_pages(const sb_scheduler *scheduler) {
    uint32_t spare = sb_pages_available(scheduler->pages);
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
        spare -= SB_MIN(spare, sb_pages_lacking(sequence) + (sequence->next != NULL));
    return spare;
}

uint32_t sb_scheduler_add_rows(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t wanted,
                               uint32_t *spare_pages) {
    uint32_t held = sequence->page_count;
    uint32_t end = SB_MIN(sequence->count + wanted, (held + *spare_pages) * SB_PAGE_TOKENS);
    if (!sb_table_grow(scheduler, sequence, end))
        end = sequence->page_count * SB_PAGE_TOKENS;
    *spare_pages -= sequence->page_count - held;
    sequence->rows = end - sequence->computed;
    return end - sequence->count;
}

void sb_scheduler_commit(sb_scheduler *scheduler, sb_sequence *sequence) {
    uint32_t end = sequence->computed + sequence->rows;
    for (uint32_t at = sequence->computed; at < end;) {
        uint32_t index = at / SB_PAGE_TOKENS;
        at = SB_MIN(end, (index + 1) * SB_PAGE_TOKENS);
        sb_table_record(scheduler, sequence, index, at - index * SB_PAGE_TOKENS);
    }
    sb_table_shrink(scheduler, sequence, end);
}
