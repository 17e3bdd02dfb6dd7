#include "engine/sequence.h"

#include "base/alloc.h"
#include "base/util.h"

bool sb_sequence_reserve(sb_sequence *sequence, uint32_t count) {
    for (sb_page_table *table = sequence->tables; table < sequence->tables + SB_PAGE_KINDS;
         table++) {
        if (!SB_RESERVE(table->pages, table->capacity, sb_divide_up(count, SB_PAGE_TOKENS)))
            return false;
    }
    return SB_RESERVE(sequence->tokens, sequence->token_capacity, count);
}

void sb_sequence_free(sb_sequence *sequence) {
    for (sb_page_table *table = sequence->tables; table < sequence->tables + SB_PAGE_KINDS;
         table++) {
        sb_free(table->pages);
        *table = (sb_page_table){0};
    }
    sb_free(sequence->tokens);
    sequence->tokens = NULL;
    sequence->token_capacity = 0;
}
