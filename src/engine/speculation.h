/* Decides which sequences of a step carry drafts, who writes them, and how long they are. */
#ifndef SB_ENGINE_SPECULATION_H
#define SB_ENGINE_SPECULATION_H

#include "engine/draft_model.h"
#include "samebits/engine.h"

/* Drafts never take a step beyond this many rows, which its sequences share equally. */
enum { SB_DRAFTING_ROWS = SB_MAX_SPECULATION + 1 };

/* Costs are shares of a step with one row. */
typedef struct {
    uint32_t most;       /* tokens for one sequence in one step */
    float copy_row_cost; /* of one more row that is copied from the context */

    bool has_model;
    sb_draft_model model;
    float row_cost;                 /* of one more row that the draft model guessed */
    float pass_cost, pass_row_cost; /* of a pass of the draft model, and of each row in it */
    float usual_answer;             /* tokens, lately */
} sb_speculation;

/* `options` has every default filled in. On failure too, call sb_speculation_free(). */
sb_status sb_speculation_init(sb_speculation *speculation, const sb_model_info *model,
                              sb_device *device, const sb_engine_options *options,
                              const sb_budget *budget, sb_error *error);
void sb_speculation_free(sb_speculation *speculation);

/* Adds rows to the choices that are decoding in the plan that was just made. */
void sb_speculate(sb_speculation *speculation, sb_scheduler *scheduler);

/* For a choice that has ended, before it is retired. */
void sb_speculation_forget(sb_speculation *speculation, sb_choice *choice);

#endif
