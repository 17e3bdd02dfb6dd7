#include "engine/page_table.h"

sb_place sb_table_place(const sb_scheduler *scheduler, const sb_sequence *sequence,
                        uint32_t index) {
    return index ? sb_pages_place_after(scheduler->pages, sequence->pages[index - 1])
                 : sequence->scope;
}

/* The last page goes first, so that the cache loses the end of a text before its start. */
void sb_table_shrink(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t computed) {
    while (sequence->page_count > sb_pages_for(computed))
        sb_pages_release(scheduler->pages, sequence->pages[--sequence->page_count]);
    sequence->computed = computed;
    sequence->rows = 0;
}

bool sb_table_grow(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t tokens) {
    while (sequence->page_count < sb_pages_for(tokens)) {
        uint32_t page = sb_pages_take(scheduler->pages);
        if (page == SB_NO_PAGE)
            return false;
        sequence->pages[sequence->page_count++] = page;
    }
    return true;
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

sb_page_match sb_table_share_cached(sb_scheduler *scheduler, sb_sequence *sequence) {
    while (sequence->computed < sequence->logits_from) {
        uint32_t index = sequence->computed / SB_PAGE_TOKENS;
        uint32_t start = index * SB_PAGE_TOKENS;
        sb_page_match match = sb_pages_find(
            scheduler->pages, sb_table_place(scheduler, sequence, index), sequence->tokens + start,
            SB_MIN(sequence->logits_from - start, (uint32_t)SB_PAGE_TOKENS));
        if (match.count < SB_PAGE_TOKENS)
            return match;
        share_page(scheduler, sequence, index, match.page);
        sequence->computed = start + SB_PAGE_TOKENS;
    }
    return (sb_page_match){SB_NO_PAGE, 0};
}

void sb_table_use_cache(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t from) {
    sb_page_match part = sb_table_share_cached(scheduler, sequence);
    uint32_t index = sequence->computed / SB_PAGE_TOKENS;
    uint32_t end = index * SB_PAGE_TOKENS + part.count;
    if (end > sequence->computed && sb_table_grow(scheduler, sequence, end)) {
        /* An idle source may be the very page that was just recycled, with its contents intact. */
        if (sequence->pages[index] != part.page)
            scheduler->copy_page(scheduler->copy_context, sequence->pages[index], part.page);
        sequence->computed = end;
        /* Recycling may have taken the source out of the cache, and the next in line needs it. */
        sb_pages_record(scheduler->pages, sequence->pages[index],
                        sb_table_place(scheduler, sequence, index),
                        sequence->tokens + index * SB_PAGE_TOKENS, part.count);
    }
    uint32_t hits = sequence->counts_hits ? sequence->computed - from : 0;
    sequence->hit_tokens += hits;
    scheduler->hit_tokens += hits;
}

/* Twins that filled the same page keep one copy of it, so that their later pages share a place. */
void sb_table_record(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t index,
                     uint32_t count) {
    sb_place place = sb_table_place(scheduler, sequence, index);
    const sb_token *tokens = sequence->tokens + index * SB_PAGE_TOKENS;
    sb_page_match twin = {SB_NO_PAGE, 0};
    if (count == SB_PAGE_TOKENS)
        twin = sb_pages_find(scheduler->pages, place, tokens, count);
    if (twin.count == SB_PAGE_TOKENS)
        share_page(scheduler, sequence, index, twin.page);
    else
        sb_pages_record(scheduler->pages, sequence->pages[index], place, tokens, count);
}
