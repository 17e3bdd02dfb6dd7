#include "engine/scheduler.h"

#include "base/util.h"
#include "ops/attention.h"

#include <string.h>

/* Fewer common tokens than this cost less to compute twice than a step's wait does. */
enum { WORTH_WAITING_FOR = 4 };

static void insert_before(sb_sequence_list *list, sb_sequence *sequence, sb_sequence *next) {
    sequence->list = list;
    sequence->next = next;
    sequence->previous = next ? next->previous : list->last;
    *(sequence->previous ? &sequence->previous->next : &list->first) = sequence;
    *(next ? &next->previous : &list->last) = sequence;
    list->count++;
}

static void unlink_sequence(sb_sequence *sequence) {
    sb_sequence_list *list = sequence->list;
    if (!list)
        return;
    *(sequence->previous ? &sequence->previous->next : &list->first) = sequence->next;
    *(sequence->next ? &sequence->next->previous : &list->last) = sequence->previous;
    list->count--;
    sequence->list = NULL;
    sequence->previous = sequence->next = NULL;
}

static uint32_t pages_for(uint32_t tokens) {
    return (uint32_t)sb_divide_up(tokens, SB_PAGE_TOKENS);
}

static uint32_t pages_lacking(const sb_sequence *sequence) {
    return pages_for(sequence->count) - sequence->page_count;
}

static sb_place place_of(const sb_scheduler *scheduler, const sb_sequence *sequence,
                         uint32_t index) {
    return index ? sb_pages_place_after(scheduler->pages, sequence->pages[index - 1])
                 : sequence->scope;
}

/* The last page goes first, so that the cache loses the end of a text before its start. */
static void shrink(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t computed) {
    while (sequence->page_count > pages_for(computed))
        sb_pages_release(scheduler->pages, sequence->pages[--sequence->page_count]);
    sequence->computed = computed;
    sequence->rows = 0;
}

static bool grow(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t tokens) {
    while (sequence->page_count < pages_for(tokens)) {
        uint32_t page = sb_pages_take(scheduler->pages);
        if (page == SB_NO_PAGE)
            return false;
        sequence->pages[sequence->page_count++] = page;
    }
    return true;
}

void sb_scheduler_add(sb_scheduler *scheduler, sb_sequence *sequence) {
    insert_before(&scheduler->waiting, sequence, NULL);
}

void sb_scheduler_add_first(sb_scheduler *scheduler, sb_sequence *sequence) {
    insert_before(&scheduler->waiting, sequence, scheduler->waiting.first);
}

void sb_scheduler_remove(sb_scheduler *scheduler, sb_sequence *sequence) {
    shrink(scheduler, sequence, 0);
    unlink_sequence(sequence);
}

/* Puts a full page at `index`, in place of any that the sequence had started there. */
static void share_page(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t index,
                       uint32_t page) {
    sb_pages_hold(scheduler->pages, page);
    if (index < sequence->page_count) {
        sb_pages_forget(scheduler->pages, sequence->pages[index]);
        sb_pages_release(scheduler->pages, sequence->pages[index]);
    } else {
        sequence->page_count++;
    }
    sequence->pages[index] = page;
}

/* Skips over the cached full pages, and returns the best match for the page after them. */
static sb_page_match share_cached_pages(sb_scheduler *scheduler, sb_sequence *sequence) {
    while (sequence->computed < sequence->logits_from) {
        uint32_t index = sequence->computed / SB_PAGE_TOKENS;
        uint32_t start = index * SB_PAGE_TOKENS;
        sb_page_match match = sb_pages_find(
            scheduler->pages, place_of(scheduler, sequence, index), sequence->tokens + start,
            SB_MIN(sequence->logits_from - start, (uint32_t)SB_PAGE_TOKENS));
        if (match.count < SB_PAGE_TOKENS)
            return match;
        share_page(scheduler, sequence, index, match.page);
        sequence->computed = start + SB_PAGE_TOKENS;
    }
    return (sb_page_match){SB_NO_PAGE, 0};
}

static void count_hits(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t tokens) {
    if (!sequence->counts_hits)
        return;
    sequence->hit_tokens += tokens;
    scheduler->hit_tokens += tokens;
}

/* Runs before every chunk, since a neighbour may have computed the same tokens meanwhile. */
static void use_cache(sb_scheduler *scheduler, sb_sequence *sequence) {
    uint32_t before = sequence->computed;
    sb_page_match part = share_cached_pages(scheduler, sequence);
    uint32_t index = sequence->computed / SB_PAGE_TOKENS;
    uint32_t end = index * SB_PAGE_TOKENS + part.count;
    if (end > sequence->computed && grow(scheduler, sequence, end)) {
        /* An idle source may be the very page that was just recycled, with its contents intact. */
        if (sequence->pages[index] != part.page)
            scheduler->copy_page(scheduler->copy_context, sequence->pages[index], part.page);
        sequence->computed = end;
        /* Recycling may have taken the source out of the cache, and the next in line needs it. */
        sb_pages_record(scheduler->pages, sequence->pages[index],
                        place_of(scheduler, sequence, index),
                        sequence->tokens + index * SB_PAGE_TOKENS, part.count);
    }
    count_hits(scheduler, sequence, sequence->computed - before);
}

/* In order of arrival, while there are pages for every token that is known so far. */
static void admit(sb_scheduler *scheduler) {
    uint64_t promised = 0;
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        use_cache(scheduler, sequence);
        promised += pages_lacking(sequence);
    }
    while (scheduler->waiting.first && scheduler->running.count < scheduler->max_batch) {
        sb_sequence *sequence = scheduler->waiting.first;
        share_cached_pages(scheduler, sequence);
        if (promised + pages_lacking(sequence) > sb_pages_available(scheduler->pages)) {
            shrink(scheduler, sequence, 0);
            return;
        }
        unlink_sequence(sequence);
        insert_before(&scheduler->running, sequence, NULL);
        count_hits(scheduler, sequence, sequence->computed);
        use_cache(scheduler, sequence);
        promised += pages_lacking(sequence);
    }
}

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
    sb_place place = place_of(scheduler, sequence, index);
    for (const sb_sequence *other = scheduler->running.first; other; other = other->next) {
        if (other->rows && other->computed == sequence->computed && other->count >= end &&
            !sb_place_compare(place_of(scheduler, other, index), place) &&
            !memcmp(other->tokens + start, sequence->tokens + start,
                    (end - start) * sizeof(sb_token)))
            return true;
    }
    return false;
}

static sb_sequence *shortest_prompt(const sb_scheduler *scheduler) {
    sb_sequence *shortest = NULL;
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        if (!sequence->considered && (!shortest || rows_left(sequence) < rows_left(shortest)))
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

static void preempt(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_scheduler_remove(scheduler, sequence);
    sb_scheduler_add_first(scheduler, sequence);
    sequence->counts_hits = false;
    scheduler->preemptions++;
}

/* The newest sequences give way. The oldest fits in the pool alone, so it always advances.
 * Returns whether any row is left in the plan. */
static bool provide_pages(sb_scheduler *scheduler) {
    bool any_rows = false;
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        while (!grow(scheduler, sequence, sequence->computed + sequence->rows)) {
            sb_sequence *newest = scheduler->running.last;
            preempt(scheduler, newest);
            if (newest == sequence)
                return any_rows;
        }
        any_rows |= sequence->rows > 0;
    }
    return any_rows;
}

void sb_scheduler_plan(sb_scheduler *scheduler) {
    admit(scheduler);
    do {
        share_out_rows(scheduler);
        scheduler->plans++;
    } while (!provide_pages(scheduler) && scheduler->running.first);
}

uint32_t sb_scheduler_spare_pages(const sb_scheduler *scheduler) {
    uint32_t spare = sb_pages_available(scheduler->pages);
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
        spare -= SB_MIN(spare, pages_lacking(sequence) + (sequence->next != NULL));
    return spare;
}

uint32_t sb_scheduler_add_rows(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t wanted,
                               uint32_t *spare_pages) {
    uint32_t held = sequence->page_count;
    uint32_t end = SB_MIN(sequence->count + wanted, (held + *spare_pages) * SB_PAGE_TOKENS);
    grow(scheduler, sequence, end);
    *spare_pages -= sequence->page_count - held;
    sequence->rows = end - sequence->computed;
    return end - sequence->count;
}

/* Twins that filled the same page keep one copy of it, so that their later pages share a place. */
static void record_page(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t index,
                        uint32_t count) {
    sb_place place = place_of(scheduler, sequence, index);
    const sb_token *tokens = sequence->tokens + index * SB_PAGE_TOKENS;
    sb_page_match twin = {SB_NO_PAGE, 0};
    if (count == SB_PAGE_TOKENS)
        twin = sb_pages_find(scheduler->pages, place, tokens, count);
    if (twin.count == SB_PAGE_TOKENS)
        share_page(scheduler, sequence, index, twin.page);
    else
        sb_pages_record(scheduler->pages, sequence->pages[index], place, tokens, count);
}

void sb_scheduler_commit(sb_scheduler *scheduler, sb_sequence *sequence) {
    uint32_t end = sequence->computed + sequence->rows;
    for (uint32_t at = sequence->computed; at < end;) {
        uint32_t index = at / SB_PAGE_TOKENS;
        at = SB_MIN(end, (index + 1) * SB_PAGE_TOKENS);
        record_page(scheduler, sequence, index, at - index * SB_PAGE_TOKENS);
    }
    shrink(scheduler, sequence, end);
}
