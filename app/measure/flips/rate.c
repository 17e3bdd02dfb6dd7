#include "measure/flips/rate.h"

#include "base/alloc.h"
#include "base/util.h"

#include <math.h>

/* Every figure is a product of these totals, each to the power 1 or −1. */
enum { TOKENS, FLIPS, GAPS, NEAR_TIES, CHANGES, CHANGE_SUM, TOTAL_COUNT };

typedef struct {
    double of[TOTAL_COUNT];
} totals;

typedef struct {
    totals all, *groups;
    size_t count;
} grouped_totals;

typedef struct {
    double factor;
    int powers[TOTAL_COUNT]; /* they add up to zero */
} formula;

static const formula MEASURED = {1, {[FLIPS] = 1, [TOKENS] = -1}};
static const formula NEAR_SHARE = {1, {[NEAR_TIES] = 1, [GAPS] = -1}};
static const formula GAP_ERROR = {1, {[CHANGE_SUM] = 1, [CHANGES] = -1}};
static const formula PREDICTED = {0.5 / FLIP_DENSITY_GAP,
                                  {[NEAR_TIES] = 1, [GAPS] = -1, [CHANGE_SUM] = 1, [CHANGES] = -1}};
static const formula RATIO = {
    0.5 / FLIP_DENSITY_GAP,
    {[NEAR_TIES] = 1, [GAPS] = -1, [CHANGE_SUM] = 1, [CHANGES] = -1, [TOKENS] = 1, [FLIPS] = -1}};

static void count_sample(totals *sums, gap_sample sample) {
    sums->of[TOKENS]++;
    sums->of[FLIPS] += sample.flipped;
    sums->of[GAPS] += !isnan(sample.gap);
    sums->of[NEAR_TIES] += (double)sample.gap < FLIP_DENSITY_GAP;
    if ((double)sample.gap < FLIP_ERROR_GAP && !isnan(sample.change)) {
        sums->of[CHANGES]++;
        sums->of[CHANGE_SUM] += fabs((double)sample.change);
    }
}

static double evaluate(const totals *sums, const formula *figure) {
    double value = figure->factor;
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        value *= pow(sums->of[i], figure->powers[i]);
    return isfinite(value) ? value : (double)NAN;
}

/* The variance of the figure's logarithm, from each group's first-order pull on it. */
static double relative_variance(const grouped_totals *data, const formula *figure) {
    double squares = 0;
    for (size_t group = 0; group < data->count; group++) {
        double pull = 0;
        for (size_t i = 0; i < TOTAL_COUNT; i++)
            if (figure->powers[i])
                pull += figure->powers[i] * data->groups[group].of[i] / data->all.of[i];
        squares += pull * pull;
    }
    return squares * (double)data->count / (double)(data->count - 1);
}

static estimate estimate_size(const grouped_totals *data, const formula *figure) {
    double value = evaluate(&data->all, figure);
    if (data->count < 2 || !(value > 0))
        return (estimate){value, (double)NAN, (double)NAN};
    double spread =
        exp(statistics_student_975(data->count - 1) * sqrt(relative_variance(data, figure)));
    return (estimate){value, value / spread, value * spread};
}

/* Wilson's interval, for as many independent trials as would vary this much. With no event to show
 * any clustering, it is the rule of three. */
static estimate estimate_share(const grouped_totals *data, const formula *figure, double trials) {
    double share = evaluate(&data->all, figure);
    if (share == 0)
        return (estimate){0, 0, fmin(1, 3 / trials)};
    if (data->count < 2 || isnan(share))
        return (estimate){share, (double)NAN, (double)NAN};
    trials = fmin(trials, (1 - share) / (share * relative_variance(data, figure)));
    return statistics_wilson(share, trials, statistics_student_975(data->count - 1));
}

static void add_up(const gap_log *log, grouped_totals *data, flip_rate *out) {
    for (const gap_group *group = log->groups; group < log->groups + log->count; group++) {
        totals sums = {0};
        for (const run_pair *pair = group->pairs; pair < group->pairs + group->count; pair++)
            for (size_t i = 0; i < pair->compared; i++)
                count_sample(&sums, pair->samples[i]);
        for (size_t i = 0; i < TOTAL_COUNT; i++)
            data->all.of[i] += sums.of[i];
        if (sums.of[TOKENS] > 0)
            data->groups[data->count++] = sums;
        out->pairs += group->count;
    }
    out->groups = data->count;
    out->tokens = (size_t)data->all.of[TOKENS];
    out->flips = (size_t)data->all.of[FLIPS];
    out->gaps = (size_t)data->all.of[GAPS];
    out->near_ties = (size_t)data->all.of[NEAR_TIES];
}

static sb_status describe_gaps(const gap_log *log, flip_rate *out, sb_error *error) {
    if (!out->gaps)
        return SB_OK;
    float *gaps = sb_alloc(out->gaps, sizeof *gaps);
    if (!gaps)
        return SB_FAIL_NOMEM(error);
    size_t count = 0;
    for (const gap_group *group = log->groups; group < log->groups + log->count; group++)
        for (const run_pair *pair = group->pairs; pair < group->pairs + group->count; pair++)
            for (size_t i = 0; i < pair->compared; i++)
                if (!isnan(pair->samples[i].gap))
                    gaps[count++] = pair->samples[i].gap;
    statistics_sort(gaps, count);
    out->median_gap = statistics_quantile(gaps, count, 0.5);
    while (out->exact_ties < count && gaps[out->exact_ties] == 0)
        out->exact_ties++;
    sb_free(gaps);
    return SB_OK;
}

sb_status flip_rate_estimate(const gap_log *log, flip_rate *out, sb_error *error) {
    grouped_totals data = {.groups = sb_alloc(SB_MAX(log->count, 1), sizeof(totals))};
    if (!data.groups)
        return SB_FAIL_NOMEM(error);
    *out = (flip_rate){.median_gap = (double)NAN};
    add_up(log, &data, out);

    estimate near = estimate_share(&data, &NEAR_SHARE, data.all.of[GAPS]);
    out->density = (estimate){near.value / FLIP_DENSITY_GAP, near.low / FLIP_DENSITY_GAP,
                              near.high / FLIP_DENSITY_GAP};
    out->gap_error = estimate_size(&data, &GAP_ERROR);
    out->predicted = estimate_size(&data, &PREDICTED);
    out->measured = estimate_share(&data, &MEASURED, data.all.of[TOKENS]);
    out->ratio = estimate_size(&data, &RATIO);
    sb_free(data.groups);
    if (!out->tokens)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "there is no token to compare: every run is empty");
    return describe_gaps(log, out, error);
}
