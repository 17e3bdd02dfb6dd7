#include "engine/speculation.h"

#include "base/util.h"
#include "engine/choice.h"

/* A step with one row waits for memory, so a second is cheap, unless it needs experts of its own.
 * The costs are those of a CPU with little arithmetic for its bandwidth, so that drafts slow none
 * down. They are not measured as the engine runs: the same load always takes the same steps. */
sb_speculation sb_speculation_for(const sb_model_info *model, const sb_engine_options *options) {
    return (sb_speculation){.most = (uint32_t)SB_MAX(options->speculate, 0),
                            .row_cost = model->experts ? 0.6f : 0.3f};
}

/* A draft grows for as long as that raises the tokens that the step can expect for its cost. The
 * more rows the step has already, the nearer to certain a guess must be. */
static uint32_t best_length(const sb_drafter *drafter, sb_speculation policy, uint32_t rows) {
    float tokens = (float)rows, cost = 1 + policy.row_cost * (float)(rows - 1), chance = 1;
    uint32_t length = 0;
    for (; length < policy.most; length++) {
        chance *= sb_drafter_chance(drafter, length);
        if (chance / policy.row_cost <= tokens / cost)
            break;
        tokens += chance;
        cost += policy.row_cost;
    }
    return length;
}

/* The draft lies in the sequence's tokens after `count`, where sb_choice_take_row() checks it.
 * Without memory there is none. */
static uint32_t draft(sb_scheduler *scheduler, sb_choice *choice, sb_speculation policy,
                      uint32_t rows, uint32_t *spare_pages) {
    sb_sequence *sequence = &choice->sequence;
    policy.most = SB_MIN(policy.most, sb_choice_room_for_drafts(choice));
    if (!policy.most || !sb_drafter_follow(&choice->drafter, sequence->tokens, sequence->count))
        return 0;
    uint32_t wanted = best_length(&choice->drafter, policy, rows);
    if (!wanted || !sb_sequence_reserve(sequence, sequence->count + wanted))
        return 0;
    uint32_t count = sb_scheduler_add_rows(scheduler, sequence, wanted, spare_pages);
    sb_drafter_write(&choice->drafter, sequence->tokens, count);
    return count;
}

void sb_speculate(const sb_speculation *policy, sb_scheduler *scheduler) {
    uint32_t rows = 0;
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
        rows += sequence->rows;
    if (!policy->most || rows >= SB_DRAFTING_ROWS)
        return;
    sb_speculation each = *policy;
    each.most = SB_MIN(each.most, (SB_DRAFTING_ROWS - rows) / scheduler->running.count);
    uint32_t spare_pages = sb_scheduler_spare_pages(scheduler);
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        sb_choice *choice = (sb_choice *)sequence;
        choice->drafted = draft(scheduler, choice, each, rows, &spare_pages);
    }
}
