#include "measure/agree/agreement.h"

#include "base/alloc.h"
#include "files/input.h"
#include "files/report_values.h"
#include "measure/agree/case_statistics.h"
#include "measure/agree/cases.h"

#include <math.h>

enum { RESULTS_VERSION = 1 };

static const estimate unknown = {(double)NAN, (double)NAN, (double)NAN};

static const json_t *runs_of(const json_t *entry) {
    return json_object_get(entry, "runs");
}

static const json_t *in_run(const json_t *entry, size_t run, const char *name) {
    return json_object_get(json_array_get(runs_of(entry), run), name);
}

static bool is_graded(const json_t *entry) {
    return json_is_boolean(in_run(entry, 0, "correct"));
}

static case_tally tally_of(const json_t *entry) {
    case_tally tally = {.runs = (uint32_t)json_array_size(runs_of(entry))};
    for (uint32_t run = 0; run < tally.runs; run++)
        tally.passes += json_is_true(in_run(entry, run, "correct"));
    return tally;
}

static bool is_constant(const json_t *entry, const char *name) {
    for (size_t run = 1; run < json_array_size(runs_of(entry)); run++)
        if (in_run(entry, run, name) != in_run(entry, 0, name) &&
            !json_equal(in_run(entry, run, name), in_run(entry, 0, name)))
            return false;
    return true;
}

static size_t count_missing(const json_t *entries) {
    size_t missing = 0, i;
    const json_t *entry;
    json_array_foreach (entries, i, entry) {
        for (size_t run = 0; run < json_array_size(runs_of(entry)); run++)
            missing += !in_run(entry, run, "answer");
    }
    return missing;
}

static estimate constant_share(const json_t *entries, const char *name) {
    double count = (double)json_array_size(entries), constant = 0;
    if (json_array_size(cases_runs(entries, 0)) < 2)
        return unknown;
    for (size_t i = 0; i < json_array_size(entries); i++)
        constant += is_constant(json_array_get(entries, i), name);
    return statistics_wilson(constant / count, count, NORMAL_975);
}

static json_t *run_scores(const json_t *entries, size_t graded) {
    json_t *scores = json_array();
    for (size_t run = 0; graded && run < json_array_size(cases_runs(entries, 0)); run++) {
        double passes = 0;
        for (size_t i = 0; i < json_array_size(entries); i++)
            passes += json_is_true(in_run(json_array_get(entries, i), run, "correct"));
        scores = report_append(scores, report_number(passes / (double)graded));
    }
    return scores;
}

static json_t *score_summary(const json_t *entries) {
    case_tally *tallies = sb_alloc(json_array_size(entries), sizeof *tallies);
    if (!tallies)
        return NULL;
    json_t *flaky = json_array();
    size_t graded = 0, i;
    const json_t *entry;
    json_array_foreach (entries, i, entry) {
        if (is_graded(entry))
            tallies[graded++] = tally_of(entry);
        if (!is_constant(entry, is_graded(entry) ? "correct" : "answer"))
            flaky = report_append(flaky, json_incref(json_object_get(entry, "id")));
    }
    case_score result = {unknown, (double)NAN, (double)NAN};
    if (graded)
        result = case_statistics_score(tallies, graded);
    sb_free(tallies);
    json_t *spread = json_pack("{s:o, s:o, s:o, s:o}", "run_scores", run_scores(entries, graded),
                               "rerun_deviation", report_number(result.rerun_deviation),
                               "rerun_share", report_number(result.rerun_share), "flaky", flaky);
    return report_merge(statistics_json("score", result.score), spread);
}

/* `seen` is a set of names. */
static json_t *add_backend(json_t *seen, const json_t *outcome) {
    const char *fingerprint = report_text(outcome, "fingerprint");
    const char *provider = report_text(outcome, "provider");
    if (!fingerprint && !provider)
        return seen;
    sb_buffer name = {0};
    sb_buffer_printf(&name, "%s\n%s\n%g", fingerprint ? fingerprint : "", provider ? provider : "",
                     fmax(report_get(outcome, "text_rules"), 1));
    seen = report_merge(seen, name.failed ? NULL : json_pack("{s:n}", name.bytes));
    sb_buffer_free(&name);
    return seen;
}

static json_t *answer_summary(const json_t *entries) {
    uint64_t cut = 0, refused = 0;
    json_t *fingerprints = json_object(), *backends = json_object();
    size_t i, run;
    const json_t *entry, *outcome;
    json_array_foreach (entries, i, entry) {
        json_array_foreach (runs_of(entry), run, outcome) {
            const char *name = json_string_value(json_object_get(outcome, "fingerprint"));
            cut += sb_json_is_text(json_object_get(outcome, "finish_reason"), "length");
            refused += json_object_get(outcome, "refusal") != NULL;
            backends = add_backend(backends, outcome);
            json_int_t seen = json_integer_value(json_object_get(fingerprints, name));
            if (name)
                fingerprints = report_merge(fingerprints, json_pack("{s:I}", name, seen + 1));
        }
    }
    json_t *summary = statistics_json("agreement", constant_share(entries, "answer"));
    summary = report_merge(summary, statistics_json("same_text", constant_share(entries, "text")));
    json_t *count = backends ? json_integer((json_int_t)json_object_size(backends)) : NULL;
    json_decref(backends);
    summary = report_merge(
        summary, json_pack("{s:o, s:o}", "fingerprints", fingerprints, "backends", count));
    return report_add_counts(summary,
                             (report_count[]){{"cut_short", cut}, {"refused", refused}, {0}});
}

json_t *agreement_results(json_t *settings, json_t *entries) {
    bool is_complete = count_missing(entries) == 0;
    json_t *results = json_pack("{s:i, s:O, s:b}", "version", RESULTS_VERSION, "settings", settings,
                                "complete", is_complete);
    if (is_complete)
        results =
            report_merge(report_merge(results, score_summary(entries)), answer_summary(entries));
    return report_merge(results, json_pack("{s:O}", "cases", entries));
}

static sb_status check(const json_t *results, bool must_be_complete, sb_error *error) {
    const json_t *entries = json_object_get(results, "cases"), *entry;
    json_int_t version = json_integer_value(json_object_get(results, "version"));
    if (version < 1 || !json_array_size(entries) ||
        !json_is_object(json_object_get(results, "settings")))
        return SB_FAIL(error, SB_ERR_FORMAT, "these are not results of `samebits agree`");
    if (version > RESULTS_VERSION)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "these results need a newer release of samebits");
    size_t runs = json_array_size(cases_runs(entries, 0)), i;
    json_array_foreach (entries, i, entry) {
        if (!json_is_string(json_object_get(entry, "id")) || !runs ||
            json_array_size(runs_of(entry)) != runs)
            return SB_FAIL(error, SB_ERR_FORMAT,
                           "cases[%zu] needs an \"id\", and as many \"runs\" as the first", i);
    }
    if (must_be_complete && count_missing(entries))
        return SB_FAIL(error, SB_ERR_FORMAT, "%zu answers are missing; finish it with --resume",
                       count_missing(entries));
    return SB_OK;
}

sb_status agreement_read(const char *path, bool must_be_complete, json_t **results,
                         sb_error *error) {
    char *text;
    size_t length;
    *results = NULL;
    SB_TRY(input_read_text(path, &text, &length, error));
    sb_status status = sb_json_parse(text, length, results, error);
    sb_free(text);
    if (status == SB_ERR_FORMAT)
        sb_error_prefix(error, "these are not results of `samebits agree`");
    if (status == SB_OK)
        status = check(*results, must_be_complete, error);
    if (status != SB_OK)
        sb_error_prefix(error, "%s", input_name(path));
    return status;
}

/* ---- Whether two scores differ by more than chance ---- */

static const double SIGNIFICANCE = 0.05;

typedef struct {
    case_tally *first, *second;
    size_t count;
    uint64_t other_expected;
    json_t *changed;
} pairing;

static void add_pair(pairing *pairs, const json_t *first, const json_t *second) {
    case_tally a = pairs->first[pairs->count] = tally_of(first);
    case_tally b = pairs->second[pairs->count++] = tally_of(second);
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

static sb_status pair_up(const json_t *first, const json_t *second, pairing *pairs,
                         sb_error *error) {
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
        if (place && is_graded(entry) && is_graded(partner))
            add_pair(pairs, entry, partner);
        json_object_del(index, id);
    }
    json_decref(index);
    if (!has_room || !pairs->changed)
        return SB_FAIL_NOMEM(error);
    if (!pairs->count)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "the results share no graded case; where prompts differ, give each case an "
                       "\"id\"");
    return SB_OK;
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

sb_status agreement_compare(const char *first_path, const char *second_path, json_t **report,
                            sb_error *error) {
    json_t *first = NULL, *second = NULL;
    pairing pairs = {0};
    *report = NULL;
    sb_status status = agreement_read(first_path, true, &first, error);
    if (status == SB_OK)
        status = agreement_read(second_path, true, &second, error);
    if (status == SB_OK)
        status = pair_up(json_object_get(first, "cases"), json_object_get(second, "cases"), &pairs,
                         error);
    if (status == SB_OK && !(*report = comparison_report(first, second, &pairs)))
        status = SB_FAIL_NOMEM(error);
    sb_free(pairs.first);
    sb_free(pairs.second);
    json_decref(pairs.changed);
    json_decref(first);
    json_decref(second);
    return status;
}
