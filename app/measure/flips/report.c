#include "measure/flips/report.h"

#include "base/util.h"
#include "files/report_values.h"
#include "measure/flips/chance.h"
#include "measure/flips/survival.h"

#include <string.h>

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

json_t *flip_report_background(const background_temperature *background, const char *reference) {
    json_t *trials = json_array();
    for (size_t i = 0; i < background->trial_count; i++) {
        const temperature_trial *trial = &background->trials[i];
        trials = report_append(trials, json_pack("{s:o, s:o, s:o}", "temperature",
                                                 report_number(trial->temperature), "distance",
                                                 report_number(trial->distance), "mean_agreement",
                                                 report_number(trial->mean_agreement)));
    }
    json_t *details =
        json_pack("{s:o, s:o, s:o, s:o}", "reference", report_string(reference, strlen(reference)),
                  "distance", report_number(background->distance), "mean_agreement",
                  report_number(background->mean_agreement), "trials", trials);
    return report_merge(statistics_json("background_temperature", background->temperature),
                        json_pack("{s:o}", "background_fit", details));
}
