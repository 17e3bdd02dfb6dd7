#include "engine/admission.h"

#include "engine/page_table.h"
#include "engine/prefix_cache.h"
#include "engine/states.h"

/* A prompt that lacks this many times the pages of another will not need most of them before the
 * other is under way. */
enum { FAR_LONGER = 4 };

void sb_scheduler_add(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_queue_add(&scheduler->waiting, sequence);
}

void sb_scheduler_add_first(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_queue_add_first(&scheduler->waiting, sequence);
}

void sb_start_over(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_state_release(scheduler, sequence);
    sb_table_shrink(scheduler, sequence, 0);
}

static void stop_running(sb_scheduler *scheduler, sb_sequence *sequence) {
    sb_start_over(scheduler, sequence);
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

static sb_sequence *first_to_give_way(const sb_scheduler *scheduler) {
    sb_sequence *chosen = scheduler->running.last;
    for (sb_sequence *sequence = chosen; sequence; sequence = sequence->previous) {
        if (sequence->group->running > chosen->group->running)
            chosen = sequence;
    }
    return chosen;
}

sb_sequence *sb_preempt(sb_scheduler *scheduler) {
    sb_sequence *sequence = first_to_give_way(scheduler);
    stop_running(scheduler, sequence);
    sb_queue_add_first(&scheduler->waiting, sequence);
    sequence->counts_hits = false;
    scheduler->preemptions++;
    return sequence;
}

/* Whether another group runs so many more sequences that it should hand one place to this one. */
static bool is_owed_a_place(const sb_scheduler *scheduler, const sb_group *group) {
    const sb_sequence *other = first_to_give_way(scheduler);
    return other && other->group->running > group->running + 1;
}

static bool has_place_for(const sb_scheduler *scheduler, const sb_group *group) {
    return scheduler->running.count < scheduler->max_batch || is_owed_a_place(scheduler, group);
}

static bool is_oldest_of_group(const sb_sequence *sequence) {
    return sequence == sequence->group->oldest;
}

/* There must be pages for every token that is known so far. But the first sequence of a group may
 * borrow those that a far longer prompt has yet to reach. */
static bool has_pages_for(const sb_scheduler *scheduler, const sb_sequence *sequence,
                          bool beside_the_oldest) {
    for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler); kind++) {
        uint64_t needed = sb_pages_lacking(scheduler, kind, sequence);
        uint64_t most_for_one = sequence->group->running ? UINT64_MAX : FAR_LONGER * needed;
        for (const sb_sequence *other = scheduler->running.first; other; other = other->next) {
            if (!beside_the_oldest || is_oldest_of_group(other))
                needed += SB_MIN(sb_pages_lacking(scheduler, kind, other), most_for_one);
        }
        if (needed > sb_pages_available(scheduler->pools[kind]))
            return false;
    }
    return true;
}

static void for_pages_of_the_younger(sb_scheduler *scheduler, void (*act)(sb_pages *, uint32_t)) {
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler) && !is_oldest_of_group(sequence);
             kind++) {
            const sb_page_table *table = &sequence->tables[kind];
            for (uint32_t i = table->first; i < table->end; i++)
                act(scheduler->pools[kind], table->pages[i]);
        }
    }
}

/* Whether it would have pages if each group ran only its oldest sequence. Pages may be shared in
 * any way, so the others let go of theirs for a moment. */
static bool could_have_pages(sb_scheduler *scheduler, const sb_sequence *sequence) {
    for (sb_sequence *other = scheduler->running.last; other; other = other->previous)
        other->group->oldest = other;
    for_pages_of_the_younger(scheduler, sb_pages_release);
    bool enough = has_pages_for(scheduler, sequence, true);
    for_pages_of_the_younger(scheduler, sb_pages_hold);
    return enough;
}

/* For a group's first sequence, larger groups give up pages too, if that is enough. */
static bool make_room_for(sb_scheduler *scheduler, const sb_sequence *sequence) {
    if (!has_pages_for(scheduler, sequence, false) &&
        (sequence->group->running || !could_have_pages(scheduler, sequence)))
        return false;
    while (!has_pages_for(scheduler, sequence, false))
        sb_preempt(scheduler);
    if (scheduler->running.count == scheduler->max_batch)
        sb_preempt(scheduler);
    return true;
}

/* Starts the next sequence of a group that has a place. */
static bool try_to_start(sb_scheduler *scheduler, sb_group *group) {
    sb_sequence *sequence = group->waiting.first;
    sb_cache_share(scheduler, sequence);
    if (!make_room_for(scheduler, sequence) || !sb_cache_copy(scheduler, sequence, 0)) {
        sb_start_over(scheduler, sequence);
        return false;
    }
    sb_queue_remove(&scheduler->waiting, sequence);
    sb_sequence_link(sequence, &scheduler->running, NULL);
    group->running++;
    return true;
}

/* The pages that may still start ahead of a waiting sequence: in all, half as many as it has. */
static uint32_t patience(const sb_sequence *sequence) {
    uint32_t in_all = sb_pages_for(sequence->count) / 2;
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
        uint32_t size = sb_pages_for(group->waiting.first->count);
        if (size > allowed || !has_place_for(scheduler, group) || !try_to_start(scheduler, group)) {
            allowed = SB_MIN(allowed, patience(group->waiting.first));
            continue;
        }
        allowed -= size;
        for (sb_group *passed = blocked; passed != next; passed = passed->next)
            passed->waiting.first->overtaken += passed->running ? 0 : size;
    }
}

/* Nor do pages lie idle while groups in their first turn could use them: choices share a prompt, so
 * they cost few, and they give those up as soon as that lets the waiting group start. */
static void widen_running_groups(sb_scheduler *scheduler) {
    for (sb_sequence *sequence = scheduler->running.first;
         sequence && scheduler->running.count < scheduler->max_batch; sequence = sequence->next) {
        if (sequence->group->waiting.first && sequence->group->finished < SB_TURN)
            try_to_start(scheduler, sequence->group);
    }
}

void sb_admit(sb_scheduler *scheduler) {
    for (sb_group *group;
         (group = sb_queue_neediest(&scheduler->waiting)) && has_place_for(scheduler, group);) {
        if (!try_to_start(scheduler, group)) {
            let_small_ones_pass(scheduler, group);
            widen_running_groups(scheduler);
            return;
        }
    }
}
