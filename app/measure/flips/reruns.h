/* Asks the same prompts again and again, for `fliprate`. */
#ifndef SB_MEASURE_FLIPS_RERUNS_H
#define SB_MEASURE_FLIPS_RERUNS_H

#include "measure/endpoint/endpoint.h"
#include "measure/flips/gap_log.h"

typedef struct {
    endpoint *target;
    const json_t *prompts; /* an array, as in measure/inputs/prompts.h */
    uint32_t runs, max_tokens;
    uint32_t concurrency; /* the most requests in flight */
} rerun_plan;

/* Runs every prompt at temperature 0, a round at a time, in a new order and under another load each
 * round. Each answer is paired with the one before it, in one group of `log` for each prompt.
 *
 * agreeing[i] gets the number of runs that gave prompt i's commonest answer. After a failure, the
 * log holds the rounds that were finished. */
sb_status reruns_observe(const rerun_plan *plan, gap_log *log, uint32_t *agreeing, sb_error *error);

/* An agreement_sampler whose context is a rerun_plan. Each run has a seed of its own. */
sb_status reruns_sample(void *plan, double temperature, uint32_t *agreeing, sb_error *error);

#endif
