#include "engine/scheduler.h"

#include "base/util.h"
#include "ops/attention.h"

#include <string.h>

/* Fewer common tokens than this cost less to compute twice than a step's wait does. */
enum { WORTH_WAITING_FOR = 4 };

/* A prompt that lacks this many times the pages of another will not need most of them before the
 * other is under way. */
enum { FAR_LONGER = 4 };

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
    sb_queue_add(&scheduler->waiting, sequence);
}

void sb_scheduler_add_first(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_queue_add_first(&scheduler->waiting, sequence);
}

static void stop_running(sb_scheduler *scheduler, sb_sequence *sequence) {
    shrink(scheduler, sequence, 0);
    sb_sequence_unlink(sequence);
    sequence->group->running--;
}

void sb_scheduler_remove(sb_scheduler *scheduler, sb_sequence *sequence) {
    if (sequence->list == &scheduler->running) {
        stop_running(scheduler, sequence);
        sb_queue_count_finish(&scheduler->waiting, sequence->group);
    } else if (sequence->list) {
        sb_queue_remove(&scheduler->waiting, sequence);
    }
}

static void preempt(sb_scheduler *scheduler, sb_sequence *sequence) {
    stop_running(scheduler, sequence);
    sb_queue_add_first(&scheduler->waiting, sequence);
    sequence->counts_hits = false;
    scheduler->preemptions++;
}

/* The newest sequence of the groups that run the most. It is never the oldest, unless that runs
 * alone, so the oldest always advances. */
static sb_sequence *first_to_give_way(const sb_scheduler *scheduler) {
    sb_sequence *chosen = scheduler->running.last;
    for (sb_sequence *sequence = chosen; sequence; sequence = sequence->previous) {
        if (sequence->group->running > chosen->group->running)
            chosen = sequence;
    }
    return chosen;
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

/* Whether another group runs so many more sequences that it should hand one place to this one. */
static bool is_owed_a_place(const sb_scheduler *scheduler, const sb_group *group) {
    const sb_sequence *other = first_to_give_way(scheduler);
    return other && other->group->running > group->running + 1;
}

static bool has_place_for(const sb_scheduler *scheduler, const sb_group *group) {
    return scheduler->running.count < scheduler->max_batch || is_owed_a_place(scheduler, group);
}

/* There must be pages for every token that is known so far. But the first sequence of a group may
 * borrow those that a far longer prompt has yet to reach. */
static bool has_pages_for(const sb_scheduler *scheduler, const sb_sequence *sequence) {
    uint64_t needed = pages_lacking(sequence);
    uint64_t most_for_one = sequence->group->running ? UINT64_MAX : FAR_LONGER * needed;
    for (const sb_sequence *other = scheduler->running.first; other; other = other->next)
        needed += SB_MIN(pages_lacking(other), most_for_one);
    return needed <= sb_pages_available(scheduler->pages);
}

/* Starts the next sequence of a group that has a place. For its first, larger groups give up pages
 * too, unless it needs more than half of the pool. */
static bool try_to_start(sb_scheduler *scheduler, sb_group *group) {
    sb_sequence *sequence = group->waiting.first;
    share_cached_pages(scheduler, sequence);
    bool may_displace =
        !group->running && pages_lacking(sequence) <= sb_pages_count(scheduler->pages) / 2;
    while (!has_pages_for(scheduler, sequence)) {
        if (!may_displace || !is_owed_a_place(scheduler, group)) {
            shrink(scheduler, sequence, 0);
            return false;
        }
        preempt(scheduler, first_to_give_way(scheduler));
    }
    if (scheduler->running.count == scheduler->max_batch)
        preempt(scheduler, first_to_give_way(scheduler));
    sb_queue_remove(&scheduler->waiting, sequence);
    sb_sequence_link(sequence, &scheduler->running, NULL);
    group->running++;
    count_hits(scheduler, sequence, sequence->computed);
    use_cache(scheduler, sequence);
    return true;
}

/* The pages that may still start ahead of a waiting sequence: in all, half as many as it has. */
static uint32_t patience(const sb_sequence *sequence) {
    uint32_t in_all = pages_for(sequence->count) / 2;
    return in_all - SB_MIN(sequence->overtaken, in_all);
}

/* While a group waits for its first pages, the first sequences of those behind it may start, as far
 * as the patience of all whom they pass goes. */
static void let_small_ones_pass(sb_scheduler *scheduler, sb_group *blocked) {
    uint32_t allowed = patience(blocked->waiting.first), looks = scheduler->max_batch;
    for (sb_group *group = blocked->next, *next; group && allowed && looks; group = next) {
        next = group->next;
        if (group->running)
            continue;
        looks--;
        uint32_t size = pages_for(group->waiting.first->count);
        if (size > allowed || !has_place_for(scheduler, group) || !try_to_start(scheduler, group)) {
            allowed = SB_MIN(allowed, patience(group->waiting.first));
            continue;
        }
        allowed -= size;
        for (sb_group *passed = blocked; passed != next; passed = passed->next)
            passed->waiting.first->overtaken += passed->running ? 0 : size;
    }
}

static void admit(sb_scheduler *scheduler) {
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
        use_cache(scheduler, sequence);
    for (sb_group *group;
         (group = sb_queue_neediest(&scheduler->waiting)) && has_place_for(scheduler, group);) {
        if (!try_to_start(scheduler, group)) {
            let_small_ones_pass(scheduler, group);
            return;
        }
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
        if (!grow(scheduler, sequence, sequence->computed + sequence->rows)) {
            sb_sequence *preempted = first_to_give_way(scheduler);
            preempt(scheduler, preempted);
            return preempted;
        }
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
                      (sequences ? pages_for(scheduler->prefill_chunk) : 0);
    return (uint32_t)SB_MIN(wanted, sb_pages_count(scheduler->pages));
}

sb_sequence *sb_scheduler_plan(sb_scheduler *scheduler) {
    admit(scheduler);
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
        spare -= SB_MIN(spare, pages_lacking(sequence) + (sequence->next != NULL));
    return spare;
}

uint32_t sb_scheduler_add_rows(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t wanted,
                               uint32_t *spare_pages) {
    uint32_t held = sequence->page_count;
    uint32_t end = SB_MIN(sequence->count + wanted, (held + *spare_pages) * SB_PAGE_TOKENS);
    if (!grow(scheduler, sequence, end))
        end = sequence->page_count * SB_PAGE_TOKENS;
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
