/* The flip rate as measured, beside p ≈ f(0)·E|Δ|/2.
 *
 * Tokens of one window share a context, and runs of one prompt meet the same near-ties again. So
 * every interval comes from how the groups differ, not from the number of tokens. */
#ifndef SB_MEASURE_FLIPS_RATE_H
#define SB_MEASURE_FLIPS_RATE_H

#include "measure/flips/gap_log.h"
#include "measure/statistics.h"

/* f(0) comes from the gaps under the first, and E|Δ| from those under the second. */
#define FLIP_DENSITY_GAP 0.25
#define FLIP_ERROR_GAP 0.5

/* What cannot be told, such as f(0) without logprobs, is NaN. */
typedef struct {
    size_t groups, pairs, tokens, flips;
    size_t gaps, near_ties, exact_ties; /* known; under FLIP_DENSITY_GAP; zero */
    double median_gap;
    estimate density, gap_error;  /* f(0) and E|Δ| */
    estimate predicted, measured; /* flips a token */
    estimate ratio;               /* predicted over measured */
} flip_rate;

sb_status flip_rate_estimate(const gap_log *log, flip_rate *out, sb_error *error);

#endif
