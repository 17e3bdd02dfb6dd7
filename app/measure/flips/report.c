#include "measure/flips/fliprate.h"

#include "base/alloc.h"
#include "base/util.h"
#include "files/report_values.h"

#include <math.h>
#include <string.h>

/* ---- S(t), the chance that two runs still agree after t tokens. A run that ends stays agreed. */

/* A curve is reported as its steps; smaller drops wait for the next one. */
static const double LEAST_DROP = 0.001;

/* Each holds S(0) to S(length). */
typedef struct {
    double *predicted, *measured;
    size_t length;
} curves;

/* The product of 1 − p is exp(−Σp) while each p is small, and holds at a tie, where p is ½. */
static void add_pair(const curves *sums, const run_pair *pair, double gap_error, double weight) {
    double predicted = 1, measured = 1;
    for (size_t t = 0; t <= sums->length; t++) {
        sums->predicted[t] += weight * predicted;
        sums->measured[t] += weight * measured;
        if (t < pair->count && !isnan(pair->samples[t].gap))
            predicted *= 1 - flip_chance((double)pair->samples[t].gap, gap_error);
        if (t < pair->compared && pair->samples[t].flipped)
            measured = 0;
    }
}

static json_t *steps_json(const double *curve, size_t length) {
    json_t *steps = json_array();
    double shown = HUGE_VAL;
    for (size_t t = 0; t <= length; t++) {
        if (shown - curve[t] < LEAST_DROP && t < length)
            continue;
        shown = curve[t];
        steps = report_append(steps, json_pack("[I, o]", (json_int_t)t, report_number(shown)));
    }
    return steps;
}

/* Over all pairs of these groups. Predictions come from each token's own gap and `gap_error`, and
 * are null if that is NaN. */
static json_t *curves_json(const gap_group *groups, size_t count, double gap_error) {
    size_t length = 0, pairs = 0;
    for (const gap_group *group = groups; group < groups + count; group++) {
        for (size_t i = 0; i < group->count; i++)
            length = SB_MAX(length, group->pairs[i].count);
        pairs += group->count;
    }
    double *memory = sb_alloc_zeroed(length + 1, 2 * sizeof *memory);
    if (!memory)
        return NULL;
    curves sums = {memory, memory + length + 1, length};
    for (const gap_group *group = groups; group < groups + count; group++)
        for (size_t i = 0; i < group->count; i++)
            add_pair(&sums, &group->pairs[i], gap_error, 1 / (double)pairs);
    json_t *report = json_pack("{s:o, s:o}", "predicted",
                               isnan(gap_error) ? json_null() : steps_json(sums.predicted, length),
                               "measured", steps_json(sums.measured, length));
    sb_free(memory);
    return report;
}

static json_t *survival_report(const gap_log *log, double gap_error) {
    json_t *each = json_array();
    for (const gap_group *group = log->groups; group < log->groups + log->count; group++) {
        json_t *named = json_pack("{s:o}", "name", report_string(group->name, strlen(group->name)));
        each = report_append(each, report_merge(named, curves_json(group, 1, gap_error)));
    }
    return report_merge(curves_json(log->groups, log->count, gap_error),
                        json_pack("{s:o}", "each", each));
}

/* ---- The other figures ---- */

enum { GAP_BINS = 24, NEAR_BINS = 8, FEW_GROUPS = 8, FEW_TIES = 5 };

typedef struct {
    size_t tokens, flips;
    double expected_flips;
} gap_bin;

/* Tokens by their gap. Those past the last bin are left out. */
static json_t *histogram_json(const gap_log *log, double width, size_t count, double gap_error) {
    if (!(width > 0))
        return json_null();
    gap_bin bins[SB_MAX(GAP_BINS, NEAR_BINS)] = {0};
    for (const gap_group *group = log->groups; group < log->groups + log->count; group++) {
        for (const run_pair *pair = group->pairs; pair < group->pairs + group->count; pair++) {
            for (size_t i = 0; i < pair->compared; i++) {
                double gap = (double)pair->samples[i].gap;
                if (!(gap >= 0 && gap / width < (double)count))
                    continue;
                gap_bin *bin = &bins[(size_t)(gap / width)];
                bin->tokens++;
                bin->flips += pair->samples[i].flipped;
                bin->expected_flips += flip_chance(gap, gap_error);
            }
        }
    }
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list =
            report_append(list, json_pack("{s:I, s:I, s:o}", "tokens", (json_int_t)bins[i].tokens,
                                          "flips", (json_int_t)bins[i].flips, "expected_flips",
                                          report_number(bins[i].expected_flips)));
    return json_pack("{s:o, s:o}", "width", report_number(width), "bins", list);
}

static json_t *warnings_json(const flip_rate *rate) {
    /* With exponential gaps, the formula is a fifth too high where this begins. */
    bool is_noisy = rate->gap_error.value > rate->median_gap / 4;
    double explained = rate->predicted.value == 0 ? 0 : rate->ratio.high;
    const struct {
        bool applies;
        const char *code, *message;
    } warnings[] = {
        {is_noisy, "large_noise",
         "The gap error is over a quarter of the median gap. The formula needs noise far under the "
         "typical gap, so trust the measured rate."},
        {!is_noisy && rate->flips && explained < 0.5, "unexplained_flips",
         "Changes in the gaps explain under half of the flips. The rest may come from sampling, or "
         "from logprobs that hide the noise."},
        {rate->exact_ties >= FEW_TIES && rate->exact_ties * 10 > rate->near_ties, "coarse_logprobs",
         "Many gaps are exactly 0, as when logits are rounded to 16 bits. f(0) and the prediction "
         "are rough."},
        {!rate->gaps, "no_logprobs",
         "There are no logprobs with alternatives, so nothing is predicted. Where there are none "
         "at all, the token of each flip is estimated from the text."},
        {rate->gaps && isnan(rate->gap_error.value), "no_near_ties",
         "No gap under 0.5 was seen in two runs, so nothing is predicted. More or longer answers "
         "would find some."},
        {rate->groups < FEW_GROUPS, "few_groups",
         "Intervals come from the spread between prompts or windows, and under 8 of them tell "
         "little."},
    };
    json_t *report = json_object();
    for (size_t i = 0; i < SB_COUNT(warnings); i++)
        if (warnings[i].applies)
            report =
                report_merge(report, json_pack("{s:s}", warnings[i].code, warnings[i].message));
    return report;
}

/* 1 − exp(−pL): how often a test that compares `length` tokens exactly fails. */
static estimate flake_rate(estimate flips_per_token, double length) {
    return (estimate){-expm1(-flips_per_token.value * length),
                      -expm1(-flips_per_token.low * length),
                      -expm1(-flips_per_token.high * length)};
}

json_t *flip_report(const gap_log *log, const flip_rate *rate, uint32_t length) {
    const report_count counts[] = {{"groups", rate->groups},
                                   {"pairs", rate->pairs},
                                   {"tokens", rate->tokens},
                                   {"flips", rate->flips},
                                   {"tokens_with_gaps", rate->gaps},
                                   {"length", length},
                                   {0}};
    const struct {
        const char *name;
        estimate figure;
    } figures[] = {
        {"gap_density", rate->density},
        {"gap_error", rate->gap_error},
        {"predicted_rate", rate->predicted},
        {"measured_rate", rate->measured},
        {"ratio", rate->ratio},
        {"flake_rate", flake_rate(rate->measured, length)},
        {"predicted_flake_rate", flake_rate(rate->predicted, length)},
    };
    json_t *report = report_add_counts(json_object(), counts);
    for (size_t i = 0; i < SB_COUNT(figures); i++)
        report = report_merge(report, statistics_json(figures[i].name, figures[i].figure));

    double noise = rate->gap_error.value;
    return report_merge(
        report,
        json_pack("{s:o, s:o, s:o, s:o, s:o}", "median_gap", report_number(rate->median_gap),
                  "warnings", warnings_json(rate), "gap_histogram",
                  histogram_json(log, rate->gaps ? FLIP_DENSITY_GAP : 0, GAP_BINS, noise),
                  "near_tie_histogram", histogram_json(log, noise / 2, NEAR_BINS, noise),
                  "survival", survival_report(log, noise)));
}

static sb_status add_rates(const gap_log *log, uint32_t length, json_t **report, sb_error *error) {
    flip_rate rate;
    sb_status status = flip_rate_estimate(log, &rate, error);
    *report = report_merge(*report, status == SB_OK ? flip_report(log, &rate, length) : NULL);
    return *report || status != SB_OK ? status : SB_FAIL_NOMEM(error);
}

sb_status fliprate_run(const endpoint_options *where, const fliprate_options *options,
                       json_t **report, sb_error *error) {
    const observer *to = where->observer;
    gap_log log = {0};
    sb_status status;
    *report = NULL;
    if (where->url)
        status = flips_observe_url(where, options, &log, report, error);
    else if (options->text)
        status = flips_observe_text(where, options, &log, report, error);
    else if ((status = gap_file_read(options->from, &log, error)) == SB_OK &&
             !(*report = json_object()))
        status = SB_FAIL_NOMEM(error);

    sb_error later;
    if (*report && options->save && gap_file_write(options->save, &log, &later) != SB_OK)
        status = observer_add_failure(to, status, error, &later);
    if (*report && add_rates(&log, options->length, report, &later) != SB_OK)
        status = observer_add_failure(to, status, error, &later);
    gap_log_free(&log);
    return status;
}
