/* The background temperature of Messina and Scotta (TMLR, 2026): the temperature at which a
 * reference model's answers vary as much as an endpoint's do at 0.
 *
 * A prompt's agreement is the share of its runs that gave its commonest answer. The estimate is the
 * temperature whose agreements are nearest to the endpoint's in Kolmogorov–Smirnov distance. */
#ifndef SB_MEASURE_FLIPS_BACKGROUND_TEMPERATURE_H
#define SB_MEASURE_FLIPS_BACKGROUND_TEMPERATURE_H

#include "base/error.h"
#include "measure/statistics.h"

/* 0, then from 2^-10 to 2 in steps of a factor sqrt(2). */
enum { BACKGROUND_TEMPERATURES = 24 };

/* Samples the reference, and fills in how many runs gave each prompt's commonest answer. */
typedef sb_status (*agreement_sampler)(void *context, double temperature, uint32_t *agreeing,
                                       sb_error *error);

typedef struct {
    const uint32_t *agreeing; /* the endpoint's, from 1 to `runs` for each prompt */
    size_t prompts;
    uint32_t runs;
    agreement_sampler sample;
    void *context;
} background_search;

typedef struct {
    double temperature, distance, mean_agreement;
} temperature_trial;

typedef struct {
    estimate temperature; /* `high` is infinite if the highest that is tried fits too */
    double distance;      /* the smallest */
    double mean_agreement;
    temperature_trial trials[BACKGROUND_TEMPERATURES]; /* ascending */
    size_t trial_count;
} background_temperature;

/* Sampling is dear, so it bisects, and then tries neighbours until the interval is enclosed. */
sb_status background_temperature_estimate(const background_search *search,
                                          background_temperature *out, sb_error *error);

#endif
