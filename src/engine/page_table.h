/* The pages of one sequence, and how it finds them in the prefix cache. A part of the scheduler. */
#ifndef SB_ENGINE_PAGE_TABLE_H
#define SB_ENGINE_PAGE_TABLE_H

#include "base/util.h"
#include "engine/scheduler.h"
#include "ops/attention.h"

static inline uint32_t sb_pages_for(uint32_t tokens) {
    return (uint32_t)sb_divide_up(tokens, SB_PAGE_TOKENS);
}

static inline uint32_t sb_pages_lacking(const sb_sequence *sequence) {
    return sb_pages_for(sequence->count) - sequence->page_count;
}

sb_place sb_table_place(const sb_scheduler *scheduler, const sb_sequence *sequence, uint32_t index);

/* Keeps only the pages of the first `computed` positions, and no rows. */
void sb_table_shrink(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t computed);

/* Takes pages for this many tokens. If they run out, it keeps those that it got. */
bool sb_table_grow(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t tokens);

/* Skips over the cached full pages, and returns the best match for the page after them. */
sb_page_match sb_table_share_cached(sb_scheduler *scheduler, sb_sequence *sequence);

/* The same, but it also copies that match, and counts the positions from `from` on as hits. */
void sb_table_use_cache(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t from);

/* Tells the cache that the page at `index` now holds `count` of the sequence's tokens. */
void sb_table_record(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t index,
                     uint32_t count);

#endif
