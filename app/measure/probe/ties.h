/* The tokens of an answer that a little noise could change. */
#ifndef SB_MEASURE_PROBE_TIES_H
#define SB_MEASURE_PROBE_TIES_H

#include "measure/endpoint/answer.h"

typedef struct {
    double threshold; /* a smaller gap between the top two logprobs is a near-tie */
    double noise;     /* as for flip_chance(); 0 if it is not known */
} tie_options;

/* One entry of "answers" in docs/reference/measuring.md, or NULL without memory. */
json_t *ties_describe(const json_t *prompt, const completion *answer, const tie_options *options);

#endif
