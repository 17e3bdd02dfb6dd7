/* The tokens of an answer that a little noise could change. */
#ifndef SB_MEASURE_PROBE_TIES_H
#define SB_MEASURE_PROBE_TIES_H

#include "measure/endpoint/endpoint.h"

typedef struct {
    double threshold; /* a smaller gap between the top two logprobs is a near-tie */
    double noise;     /* as for flip_chance(); 0 if it is not known */
    uint32_t max_tokens;
} tie_options;

/* One entry of "answers" in docs/reference/measuring.md, or NULL without memory. */
json_t *ties_describe(const json_t *prompt, const endpoint_answer *answer,
                      const tie_options *options);

/* Asks for the greedy answer to each of the array `prompts`. After a failure, *report covers the
 * answers that came before it, or is NULL. Release it. */
sb_status ties_find(const endpoint_options *where, const json_t *prompts,
                    const tie_options *options, json_t **report, sb_error *error);

#endif
