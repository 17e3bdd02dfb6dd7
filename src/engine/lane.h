/* What runs one model: its tensors, and the scheduler that shares out their pages. An engine has
 * one for its model, and another for a draft model. */
#ifndef SB_ENGINE_LANE_H
#define SB_ENGINE_LANE_H

#include "engine/batch.h"

typedef struct {
    sb_batch_runner *runner;
    sb_scheduler scheduler;
    uint32_t pool_growth; /* the pages that the KV pool takes at a time */
} sb_lane;

/* `options` has every default filled in. On failure too, release *lane with sb_lane_free(). */
sb_status sb_lane_init(sb_lane *lane, const sb_model *model, sb_device *device,
                       const sb_engine_options *options, uint32_t idle_page_limit, sb_error *error);
void sb_lane_free(sb_lane *lane);

/* Grows the pool if it can, and then is sb_scheduler_plan(). */
sb_sequence *sb_lane_plan(sb_lane *lane);

#endif
