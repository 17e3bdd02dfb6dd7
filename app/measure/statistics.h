/* The statistics that the measuring commands share. A series has `count` > 0 values. */
#ifndef SB_MEASURE_STATISTICS_H
#define SB_MEASURE_STATISTICS_H

#include "json/json.h"

#define NORMAL_975 1.959964

/* With a 95% interval, whose ends are NaN if there is too little to tell. */
typedef struct {
    double value, low, high;
} estimate;

/* Neighbouring tokens are not independent, so the interval comes from the means of about
 * sqrt(count) consecutive blocks. */
estimate statistics_mean(const float *values, size_t count);

/* For values that are 0 or 1: Wilson's interval, widened by what the blocks show. */
estimate statistics_share(const float *values, size_t count);

/* Wilson's interval for a share of that many independent trials, `quantile` deviations wide. */
estimate statistics_wilson(double share, double trials, double quantile);

/* The quantile for a 95% interval from `degrees` + 1 independent values. `degrees` > 0. */
double statistics_student_975(size_t degrees);

/* The members `name` and `name`_interval of a report. NULL without memory. */
json_t *statistics_json(const char *name, estimate figure);

/* Reads them back, with NaN for what is not a number. */
estimate statistics_from_json(const json_t *report, const char *name);

void statistics_sort(float *values, size_t count);

/* Interpolates between the two nearest of the sorted values. */
double statistics_quantile(const float *sorted, size_t count, double share);

/* The KL divergence in nats of the softmax of `logits` from that of `reference`. */
double statistics_divergence(const float *reference, const float *logits, size_t count);

/* The index of the largest value; the lowest among equals, as in the sampler. */
size_t statistics_argmax(const float *values, size_t count);

/* The chance that a rerun picks the runner-up, which trails by `gap`. `noise` is E|Δ|, the mean
 * size of the change in a gap between two runs, as `fliprate` reports it. The change is taken to be
 * normal, with a deviation of noise·sqrt(π/2). Without noise even an exact tie stays as it is. */
double flip_chance(double gap, double noise);

#endif
