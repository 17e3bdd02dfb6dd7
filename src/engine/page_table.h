/* The pages that one sequence holds. A part of the scheduler. */
#ifndef SB_ENGINE_PAGE_TABLE_H
#define SB_ENGINE_PAGE_TABLE_H

#include "base/util.h"
#include "engine/scheduler.h"

static inline uint32_t sb_pages_for(uint32_t tokens) {
    return (uint32_t)sb_divide_up(tokens, SB_PAGE_TOKENS);
}

/* The most window pages that a sequence needs at once. */
static inline uint32_t sb_window_pages(uint32_t window, uint32_t prefill_chunk) {
    return (uint32_t)sb_divide_up((uint64_t)window + prefill_chunk, SB_PAGE_TOKENS) + 1;
}

/* The kinds of page that the model has are those below this. */
static inline sb_kv_kind sb_page_kinds(const sb_scheduler *scheduler) {
    return scheduler->window ? SB_KV_WINDOWS + 1 : SB_KV_PAGES + 1;
}

/* The index of the first page that a query at this position reads. */
uint32_t sb_first_page(const sb_scheduler *scheduler, sb_kv_kind kind, uint32_t position);

/* How many more it must hold to compute the tokens that are known. */
uint32_t sb_pages_lacking(const sb_scheduler *scheduler, sb_kv_kind kind,
                          const sb_sequence *sequence);

/* Where the cache has all units of its page at `index`, whatever their kind. */
sb_place sb_table_place(const sb_scheduler *scheduler, const sb_sequence *sequence, uint32_t index);

/* Takes pages for this many tokens. If they run out, it keeps those that it got. */
bool sb_table_grow(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t tokens);

/* Keeps only the pages of the first `computed` positions, and no rows. */
void sb_table_shrink(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t computed);

/* Lets go of the window pages that no query from this position on reads. */
void sb_table_slide(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t position);

/* Takes its own page at `index` and any after it out of the cache, and lets go of them. */
void sb_table_discard(sb_pages *pool, sb_page_table *table, uint32_t index);

/* Tells the cache that its pages at `index` now hold `count` of the sequence's tokens. */
void sb_table_record(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t index,
                     uint32_t count);

#endif
