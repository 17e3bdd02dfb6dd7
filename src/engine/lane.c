#include "engine/lane.h"

#include "base/error.h"
#include "base/util.h"
#include "model/forward.h"

enum { POOL_GROWTH_BYTES = 32 << 20 };

sb_status sb_lane_init(sb_lane *lane, const sb_model *model, sb_device *device,
                       const sb_engine_options *options, uint32_t idle_page_limit,
                       sb_error *error) {
    sb_kv_shape shape = sb_model_kv_shape(model);
    *lane = (sb_lane){.pool_growth = (uint32_t)sb_divide_up(POOL_GROWTH_BYTES,
                                                            SB_MAX(sb_kv_page_bytes(&shape), 1))};
    SB_TRY(sb_batch_runner_create(model, device, options, &lane->runner, error));
    lane->scheduler = (sb_scheduler){
        .pages = sb_pages_create(options->kv_tokens / SB_PAGE_TOKENS, idle_page_limit),
        .max_batch = options->max_batch,
        .prefill_chunk = options->prefill_chunk,
        .copy_page = sb_batch_runner_copy_page,
        .copy_context = lane->runner,
    };
    return lane->scheduler.pages ? SB_OK : SB_FAIL_NOMEM(error);
}

void sb_lane_free(sb_lane *lane) {
    sb_pages_free(lane->scheduler.pages);
    sb_batch_runner_free(lane->runner);
}

/* The KV pool takes its memory just before it may be needed, since planning never allocates. */
static void grow_pool(sb_lane *lane) {
    sb_pages *pages = lane->scheduler.pages;
    while (sb_pages_backed(pages) < sb_scheduler_pages_wanted(&lane->scheduler)) {
        uint32_t count = SB_MIN(sb_pages_backed(pages) + lane->pool_growth, sb_pages_count(pages));
        if (!sb_batch_runner_grow_pool(lane->runner, count) || !sb_pages_back(pages, count))
            return;
    }
}

sb_sequence *sb_lane_plan(sb_lane *lane) {
    grow_pool(lane);
    return sb_scheduler_plan(&lane->scheduler);
}
