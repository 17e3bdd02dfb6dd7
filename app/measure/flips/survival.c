#include "measure/flips/survival.h"

#include "base/alloc.h"
#include "base/util.h"
#include "files/report_values.h"
#include "measure/flips/chance.h"

#include <string.h>

/* A curve is reported as its steps; smaller drops wait for the next one. */
static const double LEAST_DROP = 0.001;

/* Each holds S(0) to S(length). */
typedef struct {
    double *predicted, *measured;
    size_t length;
} curves;

/* The product of 1 − p is exp(−Σp) while each p is small, and stays right at a tie, where p is ½.
 */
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

static json_t *curves_json(const curves *both, double gap_error) {
    return json_pack("{s:o, s:o}", "predicted",
                     isnan(gap_error) ? json_null() : steps_json(both->predicted, both->length),
                     "measured", steps_json(both->measured, both->length));
}

static size_t longest_run(const gap_group *group) {
    size_t length = 0;
    for (size_t i = 0; i < group->count; i++)
        length = SB_MAX(length, group->pairs[i].count);
    return length;
}

/* `scratch` has room for the longest run of any group. */
static json_t *group_json(const gap_group *group, double gap_error, curves scratch) {
    scratch.length = longest_run(group);
    for (size_t t = 0; t <= scratch.length; t++)
        scratch.predicted[t] = scratch.measured[t] = 0;
    for (size_t i = 0; i < group->count; i++)
        add_pair(&scratch, &group->pairs[i], gap_error, 1 / (double)group->count);
    json_t *report = json_pack("{s:o}", "name", report_string(group->name, strlen(group->name)));
    return report_merge(report, curves_json(&scratch, gap_error));
}

json_t *survival_report(const gap_log *log, double gap_error) {
    size_t length = 0, pairs = 0;
    for (size_t i = 0; i < log->count; i++) {
        length = SB_MAX(length, longest_run(&log->groups[i]));
        pairs += log->groups[i].count;
    }
    size_t points = length + 1;
    double *memory = sb_alloc_zeroed(points, 4 * sizeof *memory);
    if (!memory)
        return NULL;
    curves mixture = {memory, memory + points, length};
    curves scratch = {memory + 2 * points, memory + 3 * points, length};

    json_t *groups = json_array();
    for (const gap_group *group = log->groups; group < log->groups + log->count; group++) {
        for (size_t i = 0; i < group->count; i++)
            add_pair(&mixture, &group->pairs[i], gap_error, 1 / (double)pairs);
        groups = report_append(groups, group_json(group, gap_error, scratch));
    }
    json_t *report =
        report_merge(curves_json(&mixture, gap_error), json_pack("{s:o}", "each", groups));
    sb_free(memory);
    return report;
}
