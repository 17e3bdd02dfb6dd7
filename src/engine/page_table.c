#include "engine/page_table.h"

uint32_t sb_first_page(const sb_scheduler *scheduler, sb_kv_kind kind, uint32_t position) {
    if (kind != SB_KV_WINDOWS || !scheduler->window || position < scheduler->window)
        return 0;
    return (position + 1 - scheduler->window) / SB_PAGE_TOKENS;
}

uint32_t sb_pages_lacking(const sb_scheduler *scheduler, sb_kv_kind kind,
                          const sb_sequence *sequence) {
    const sb_page_table *table = &sequence->tables[kind];
    uint32_t end = sb_pages_for(sequence->count);
    if (kind == SB_KV_WINDOWS)
        end = SB_MIN(end,
                     table->first + sb_window_pages(scheduler->window, scheduler->prefill_chunk));
    return end - SB_MIN(table->end, end);
}

sb_place sb_table_place(const sb_scheduler *scheduler, const sb_sequence *sequence,
                        uint32_t index) {
    if (!index)
        return sequence->scope;
    return sb_pages_place_after(scheduler->pools[SB_KV_PAGES],
                                sequence->tables[SB_KV_PAGES].pages[index - 1]);
}

bool sb_table_grow(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t tokens) {
    for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler); kind++) {
        for (sb_page_table *table = &sequence->tables[kind]; table->end < sb_pages_for(tokens);) {
            uint32_t page = sb_pages_take(scheduler->pools[kind]);
            if (page == SB_NO_PAGE)
                return false;
            table->pages[table->end++] = page;
        }
    }
    return true;
}

/* The last page goes first, so that the cache loses the end of a text before its start. */
void sb_table_shrink(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t computed) {
    for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler); kind++) {
        sb_page_table *table = &sequence->tables[kind];
        while (table->end > SB_MAX(table->first, sb_pages_for(computed)))
            sb_pages_release(scheduler->pools[kind], table->pages[--table->end]);
        if (!computed)
            table->first = table->end = 0;
    }
    sequence->computed = computed;
    sequence->rows = sequence->rows_done = 0;
}

void sb_table_slide(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t position) {
    sb_page_table *table = &sequence->tables[SB_KV_WINDOWS];
    uint32_t first = sb_first_page(scheduler, SB_KV_WINDOWS, position);
    for (uint32_t index = table->first; index < SB_MIN(first, table->end); index++)
        sb_pages_release(scheduler->pools[SB_KV_WINDOWS], table->pages[index]);
    table->first = SB_MAX(table->first, first);
    table->end = SB_MAX(table->end, first);
}

static void discard(sb_pages *pool, uint32_t page) {
    sb_pages_forget(pool, page);
    sb_pages_release(pool, page);
}

void sb_table_discard(sb_pages *pool, sb_page_table *table, uint32_t index) {
    while (table->end > index)
        discard(pool, table->pages[--table->end]);
}

/* Twins that filled the same page keep one copy of it, so that their later pages share a place. */
void sb_table_record(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t index,
                     uint32_t count) {
    sb_place place = sb_table_place(scheduler, sequence, index);
    const sb_token *tokens = sequence->tokens + index * SB_PAGE_TOKENS;
    for (sb_kv_kind kind = 0; kind < sb_page_kinds(scheduler); kind++) {
        sb_pages *pool = scheduler->pools[kind];
        uint32_t *page = &sequence->tables[kind].pages[index];
        sb_page_match twin = {SB_NO_PAGE, 0};
        if (count == SB_PAGE_TOKENS)
            twin = sb_pages_find(pool, place, tokens, count);
        if (twin.count == SB_PAGE_TOKENS) {
            sb_pages_hold(pool, twin.page);
            discard(pool, *page);
            *page = twin.page;
        } else {
            sb_pages_record(pool, *page, place, tokens, count);
            /* A long answer must not push its prompt's window out of the cache. */
            if (kind == SB_KV_WINDOWS && index >= sb_pages_for(sequence->prompt_count))
                sb_pages_mark_transient(pool, *page);
        }
    }
}
