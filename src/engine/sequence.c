#include "engine/sequence.h"

#include "base/alloc.h"
#include "base/util.h"
#include "ops/attention.h"

bool sb_sequence_reserve(sb_sequence *sequence, uint32_t count) {
    return SB_RESERVE(sequence->tokens, sequence->token_capacity, count) &&
           SB_RESERVE(sequence->pages, sequence->page_capacity,
                      sb_divide_up(count, SB_PAGE_TOKENS));
}

void sb_sequence_free(sb_sequence *sequence) {
    sb_free(sequence->tokens);
    sb_free(sequence->pages);
    sequence->tokens = NULL;
    sequence->pages = NULL;
}
