#include "engine/prefix_cache.h"

#include "engine/page_table.h"
#include "engine/states.h"

#include <assert.h>

/* The furthest position from which the sequence can go on. It also notes where the sequence parts
 * from all cached texts, which may be further. */
static uint32_t furthest_start(const sb_scheduler *scheduler, sb_sequence *sequence) {
    const sb_pages *pages = scheduler->pools[SB_KV_PAGES];
    uint32_t furthest = sequence->computed, index = furthest / SB_PAGE_TOKENS;
    uint32_t unbroken_from = 0; /* no window page is missing from this one on */
    if (furthest >= sequence->logits_from)
        return furthest;
    sb_place place = sb_table_place(scheduler, sequence, index);
    for (uint32_t start; (start = index * SB_PAGE_TOKENS) < sequence->logits_from; index++) {
        const sb_token *tokens = sequence->tokens + start;
        sb_page_match match = sb_pages_find(
            pages, place, tokens, SB_MIN(sequence->logits_from - start, (uint32_t)SB_PAGE_TOKENS));
        uint32_t in_window = match.count;
        if (scheduler->window)
            in_window =
                sb_pages_find(scheduler->pools[SB_KV_WINDOWS], place, tokens, match.count).count;
        uint32_t usable = in_window;
        if (sb_has_states(scheduler))
            usable =
                sb_pages_find_within(scheduler->pools[SB_KV_STATES], place, tokens, usable).count;

        if (usable && sb_first_page(scheduler, SB_KV_WINDOWS, start + usable) >= unbroken_from)
            furthest = SB_MAX(furthest, start + usable);
        if (in_window < SB_PAGE_TOKENS)
            unbroken_from = index + 1;
        if (start + match.count > sequence->computed)
            sequence->fork = start + match.count;
        if (match.count < SB_PAGE_TOKENS)
            break;
        place = sb_pages_place_after(pages, match.page);
    }
    return furthest;
}

static uint32_t cached_page(const sb_scheduler *scheduler, sb_kv_kind kind,
                            const sb_sequence *sequence, uint32_t index, uint32_t count) {
    sb_page_match match =
        sb_pages_find(scheduler->pools[kind], sb_table_place(scheduler, sequence, index),
                      sequence->tokens + index * SB_PAGE_TOKENS, count);
    assert(match.count == count);
    return match.page;
}

void sb_cache_share(sb_scheduler *scheduler, sb_sequence *sequence) {
    uint32_t position = furthest_start(scheduler, sequence);
    if (position == sequence->computed)
        return;
    for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler); kind++)
        sb_table_discard(scheduler->pools[kind], &sequence->tables[kind],
                         sequence->computed / SB_PAGE_TOKENS);
    sb_table_slide(scheduler, sequence, position);
    for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler); kind++) {
        sb_page_table *table = &sequence->tables[kind];
        for (; table->end < position / SB_PAGE_TOKENS; table->end++) {
            table->pages[table->end] =
                cached_page(scheduler, kind, sequence, table->end, SB_PAGE_TOKENS);
            sb_pages_hold(scheduler->pools[kind], table->pages[table->end]);
        }
    }
    sequence->computed = position;
}

static bool copy_last_page(sb_scheduler *scheduler, sb_sequence *sequence) {
    uint32_t index = sequence->computed / SB_PAGE_TOKENS, sources[SB_PAGE_KINDS];
    uint32_t count = sequence->computed % SB_PAGE_TOKENS;
    if (!count)
        return true;
    sb_kv_kind kinds = sb_page_kinds(scheduler);
    for (sb_kv_kind kind = 0; kind < kinds; kind++)
        sources[kind] = cached_page(scheduler, kind, sequence, index, count);
    if (!sb_table_grow(scheduler, sequence, sequence->computed))
        return false;
    for (sb_kv_kind kind = 0; kind < kinds; kind++) {
        /* An idle source may be the very page that was just recycled, with its contents intact. */
        uint32_t page = sequence->tables[kind].pages[index];
        if (page != sources[kind])
            scheduler->copy(scheduler->copy_context, kind, page, sources[kind]);
    }
    /* Recycling may have taken the source out of the cache, and the next in line needs it. */
    sb_table_record(scheduler, sequence, index, count);
    return true;
}

bool sb_cache_copy(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t skipped_from) {
    if (sequence->computed == skipped_from)
        return true;
    if (!copy_last_page(scheduler, sequence))
        return false;
    if (sb_has_states(scheduler))
        sb_state_borrow(scheduler, sequence);
    uint32_t hits = sequence->counts_hits ? sequence->computed - skipped_from : 0;
    sequence->hit_tokens += hits;
    scheduler->hit_tokens += hits;
    return true;
}

/* One that has begun cannot go back, so it first makes sure of the pages for its next row. It gives
 * those up as it skips, so there are free ones to copy to. One that starts over takes none, since
 * that might recycle the very page that it is about to find. */
void sb_cache_catch_up(sb_scheduler *scheduler, sb_sequence *sequence) {
    uint32_t from = sequence->computed;
    if (furthest_start(scheduler, sequence) == from ||
        (from && !sb_table_grow(scheduler, sequence, from + 1)))
        return;
    sb_cache_share(scheduler, sequence);
    if (!sb_cache_copy(scheduler, sequence, from))
        sb_table_shrink(scheduler, sequence, 0);
}

void sb_cache_renew_fork(sb_scheduler *scheduler, const sb_sequence *sequence) {
    sb_pages *windows = scheduler->pools[SB_KV_WINDOWS];
    uint32_t end = SB_MIN(sb_pages_for(sequence->fork), sequence->tables[SB_KV_WINDOWS].first);
    for (uint32_t i = sb_first_page(scheduler, SB_KV_WINDOWS, sequence->fork); i < end; i++) {
        sb_page_match match = sb_pages_find(windows, sb_table_place(scheduler, sequence, i),
                                            sequence->tokens + i * SB_PAGE_TOKENS, SB_PAGE_TOKENS);
        if (match.count == SB_PAGE_TOKENS) {
            sb_pages_hold(windows, match.page);
            sb_pages_release(windows, match.page);
        }
    }
}
