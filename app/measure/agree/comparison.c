#include "measure/agree/comparison.h"

#include "base/alloc.h"
#include "files/report_values.h"
#include "measure/agree/agreement.h"
#include "measure/agree/cases.h"

#include <math.h>

static const double SIGNIFICANCE = 0.05;

typedef struct {
    case_tally *first, *second;
    size_t count;
    uint64_t other_expected;
    json_t *changed;
} pairing;

static void add_pair(pairing *pairs, const json_t *first, const json_t *second) {
    case_tally a = pairs->first[pairs->count] = agreement_tally(first);
    case_tally b = pairs->second[pairs->count++] = agreement_tally(second);
    pairs->other_expected +=
        !json_equal(json_object_get(first, "expected"), json_object_get(second, "expected"));
    if ((uint64_t)a.passes * b.runs != (uint64_t)b.passes * a.runs)
        pairs->changed = report_append(
            pairs->changed,
            json_pack("{s:O, s:O*, s:O*, s:o, s:o}", "id", json_object_get(first, "id"), "line",
                      json_object_get(first, "line"), "prompt", json_object_get(first, "prompt"),
                      "first", report_number((double)a.passes / a.runs), "second",
                      report_number((double)b.passes / b.runs)));
}

static bool pair_up(const json_t *first, const json_t *second, pairing *pairs) {
    json_t *index = cases_index(second);
    pairs->first = sb_alloc(json_array_size(first), sizeof *pairs->first);
    pairs->second = sb_alloc(json_array_size(first), sizeof *pairs->second);
    pairs->changed = json_array();
    bool has_room = index && pairs->first && pairs->second;
    for (size_t i = 0; has_room && i < json_array_size(first); i++) {
        const json_t *entry = json_array_get(first, i);
        const char *id = json_string_value(json_object_get(entry, "id"));
        const json_t *place = json_object_get(index, id);
        const json_t *partner = json_array_get(second, (size_t)json_integer_value(place));
        if (place && agreement_is_graded(entry) && agreement_is_graded(partner))
            add_pair(pairs, entry, partner);
        json_object_del(index, id);
    }
    json_decref(index);
    return has_room && pairs->changed;
}

static json_t *side_report(const json_t *results, const case_tally *tallies, size_t count) {
    size_t unpaired = json_array_size(json_object_get(results, "cases")) - count;
    json_t *side = json_pack("{s:O, s:i, s:I}", "settings", json_object_get(results, "settings"),
                             "runs", (int)tallies->runs, "unpaired", (json_int_t)unpaired);
    return report_merge(side,
                        statistics_json("score", case_statistics_score(tallies, count).score));
}

static json_t *comparison_report(const json_t *first, const json_t *second, const pairing *pairs) {
    case_comparison result = case_statistics_compare(pairs->first, pairs->second, pairs->count);
    if (isnan(result.p_value))
        return NULL;
    json_t *report =
        json_pack("{s:o, s:o, s:I, s:I}", "first", side_report(first, pairs->first, pairs->count),
                  "second", side_report(second, pairs->second, pairs->count), "paired",
                  (json_int_t)pairs->count, "other_expected", (json_int_t)pairs->other_expected);
    report = report_merge(report, statistics_json("difference", result.difference));
    return report_merge(
        report, json_pack("{s:o, s:b, s:o, s:o, s:O}", "p_value", report_number(result.p_value),
                          "significant", result.p_value < SIGNIFICANCE, "rerun_deviation",
                          report_number(result.rerun_deviation), "rerun_share",
                          report_number(result.rerun_share), "changed", pairs->changed));
}

sb_status agreement_compare(const json_t *first, const json_t *second, json_t **report,
                            sb_error *error) {
    pairing pairs = {0};
    bool paired =
        pair_up(json_object_get(first, "cases"), json_object_get(second, "cases"), &pairs);
    *report = paired && pairs.count ? comparison_report(first, second, &pairs) : NULL;
    sb_free(pairs.first);
    sb_free(pairs.second);
    json_decref(pairs.changed);
    if (paired && !pairs.count)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "the results share no graded case; where prompts differ, give each case an "
                       "\"id\"");
    return *report ? SB_OK : SB_FAIL_NOMEM(error);
}
