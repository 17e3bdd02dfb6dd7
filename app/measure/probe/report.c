#include "measure/probe/causes.h"

#include "base/alloc.h"
#include "base/util.h"
#include "files/report_values.h"
#include "measure/inputs/prompts.h"
#include "measure/probe/comparison.h"

#include <math.h>
#include <string.h>

/* ---- Conditions ---- */

typedef enum { ALONE, STREAMED, LATER, RETURNING, COLD, LOAD, SEEDED, CONDITION_COUNT } condition;

static const char *const condition_names[] = {"alone", "streamed", "later", "returning",
                                              "cold",  "load",     "seeded"};

typedef struct {
    size_t compared, splits, logprobs_only, shared;
    double largest_error;
    json_t *split_at; /* where each split was, from 1 */
    double *errors;   /* the largest at each token */
    size_t error_count, error_capacity;
    bool failed;
} condition_sum;

static void add_pair(condition_sum *sum, const endpoint_answer *reference,
                     const endpoint_answer *answer) {
    comparison difference = compare_answers(reference, answer);
    sum->compared++;
    sum->splits += difference.splits;
    sum->logprobs_only += !difference.splits && difference.largest_error > 0;
    sum->shared += difference.shared;
    sum->largest_error = fmax(sum->largest_error, difference.largest_error);
    if (difference.splits)
        sum->split_at =
            report_append(sum->split_at, json_integer((json_int_t)difference.shared + 1));
    sum->failed |= !SB_RESERVE(sum->errors, sum->error_capacity, difference.positions + 1);
    for (size_t i = 0; i < difference.positions && !sum->failed; i++) {
        if (i == sum->error_count)
            sum->errors[sum->error_count++] = 0;
        sum->errors[i] =
            fmax(sum->errors[i], compare_tokens(&reference->tokens[i], &answer->tokens[i]));
    }
}

/* Every answer is set against a warm, unloaded answer to the same request. */
static void add_trial(condition_sum *sums, const probe_trials *trials, size_t trial) {
    const endpoint_answer *at = probe_answer(trials, trial, 0), *alone = &at[SLOT_ALONE];
    add_pair(&sums[ALONE], &at[SLOT_WARM], &at[SLOT_WARM_AGAIN]);
    add_pair(&sums[ALONE], alone, &at[SLOT_ALONE_AGAIN]);
    add_pair(&sums[STREAMED], alone, &at[SLOT_STREAMED]);
    size_t first_visit = trial % probe_prompt_count(trials);
    if (first_visit < trial)
        add_pair(&sums[LATER], probe_answer(trials, first_visit, SLOT_ALONE), alone);
    add_pair(&sums[RETURNING], alone, &at[SLOT_RETURNING]);
    add_pair(&sums[COLD], &at[SLOT_WARM], &at[SLOT_COLD]);
    for (size_t slot = SLOT_LOADED; slot < probe_trial_size(trials); slot++)
        add_pair(&sums[LOAD], alone, &at[slot]);
    add_pair(&sums[SEEDED], &at[SLOT_SEEDED], &at[SLOT_SEEDED_AGAIN]);
}

static json_t *describe_condition(const char *name, const condition_sum *sum) {
    json_t *errors = sum->failed ? NULL : json_array();
    for (size_t i = 0; i < sum->error_count; i++)
        errors = report_append(errors, report_number(sum->errors[i]));
    return json_pack("{s:s, s:I, s:I, s:I, s:o, s:o, s:o}", "name", name, "compared",
                     (json_int_t)sum->compared, "text_differs", (json_int_t)sum->splits,
                     "only_logprobs_differ", (json_int_t)sum->logprobs_only, "largest_difference",
                     report_number(sum->error_count ? sum->largest_error : (double)NAN), "splits",
                     json_incref(sum->split_at), "difference_by_token", errors);
}

/* After a split the contexts differ, and no later token was a chance to flip. */
static json_t *describe_flips(const condition_sum *sums) {
    size_t flips = 0, chances = 0;
    for (condition c = 0; c < SEEDED; c++) {
        flips += sums[c].splits;
        chances += sums[c].shared + sums[c].splits;
    }
    return json_pack("{s:I, s:I, s:s, s:o, s:o}", "seen", (json_int_t)flips, "compared",
                     (json_int_t)chances, "unit", sums[ALONE].error_count ? "token" : "word",
                     "rate", report_number((double)flips / (double)chances), "upper_bound",
                     report_number(flips ? (double)NAN : fmin(1, 3 / (double)chances)));
}

static json_t *describe_conditions(const probe_trials *trials) {
    condition_sum sums[CONDITION_COUNT];
    for (condition c = 0; c < CONDITION_COUNT; c++)
        sums[c] = (condition_sum){.split_at = json_array()};
    for (size_t trial = 0; trial < trials->count; trial++)
        add_trial(sums, trials, trial);
    json_t *conditions = json_array(), *flips = describe_flips(sums);
    bool differs = false, has_logprobs = sums[ALONE].error_count;
    for (condition c = 0; c < CONDITION_COUNT; c++) {
        if (sums[c].compared)
            conditions =
                report_append(conditions, describe_condition(condition_names[c], &sums[c]));
        differs |= sums[c].splits || sums[c].logprobs_only;
        json_decref(sums[c].split_at);
        sb_free(sums[c].errors);
    }
    return json_pack("{s:b, s:b, s:o, s:o}", "deterministic", !differs, "logprobs", has_logprobs,
                     "flips", flips, "conditions", conditions);
}

/* ---- Trees ---- */

static labelled_answer label(const probe_trials *trials, size_t trial, size_t slot) {
    static const condition conditions[] = {
        [SLOT_COLD] = COLD,     [SLOT_RETURNING] = RETURNING, [SLOT_STREAMED] = STREAMED,
        [SLOT_SEEDED] = SEEDED, [SLOT_SEEDED_AGAIN] = SEEDED, [SLOT_LOADED] = LOAD};
    return (labelled_answer){probe_answer(trials, trial, slot),
                             condition_names[conditions[SB_MIN(slot, (size_t)SLOT_LOADED)]]};
}

static json_t *describe_request(const probe_trials *trials, size_t trial, const char *kind,
                                const labelled_answer *answers, size_t count) {
    const json_t *prompt = json_array_get(trials->prompts, trial % probe_prompt_count(trials));
    return report_merge(json_pack("{s:s, s:s}", "prompt", prompt_text(prompt), "kind", kind),
                        split_tree(answers, count));
}

static json_t *describe_prompt(const probe_trials *trials, size_t prompt) {
    size_t size = probe_trial_size(trials), count = 0;
    labelled_answer *answers = sb_alloc(trials->count * size, sizeof *answers);
    if (!answers)
        return NULL;
    for (size_t trial = prompt; trial < trials->count; trial += probe_prompt_count(trials))
        for (size_t slot = SLOT_RETURNING; slot < size; slot++)
            if (slot <= SLOT_STREAMED || slot >= SLOT_LOADED)
                answers[count++] = label(trials, trial, slot);
    json_t *entry = describe_request(trials, prompt, "greedy", answers, count);
    sb_free(answers);
    return entry;
}

/* Tags and seeds change with every trial, so the trial with the most texts stands for them. */
static json_t *add_example(json_t *trees, const probe_trials *trials, const char *kind,
                           size_t first, size_t last) {
    json_t *best = NULL;
    for (size_t trial = 0; trial < trials->count; trial++) {
        labelled_answer answers[SLOT_LOADED];
        for (size_t slot = first; slot <= last; slot++)
            answers[slot - first] = label(trials, trial, slot);
        json_t *entry = describe_request(trials, trial, kind, answers, last - first + 1);
        if (!entry)
            trees = report_append(trees, NULL);
        bool is_better = report_get(entry, "distinct") > fmax(1, report_get(best, "distinct"));
        json_decref(is_better ? best : entry);
        best = is_better ? entry : best;
    }
    return best ? report_append(trees, best) : trees;
}

static json_t *describe_trees(const probe_trials *trials) {
    json_t *trees = json_array();
    for (size_t prompt = 0; prompt < probe_prompt_count(trials); prompt++)
        trees = report_append(trees, describe_prompt(trials, prompt));
    trees = add_example(trees, trials, "tagged", SLOT_COLD, SLOT_WARM_AGAIN);
    trees = add_example(trees, trials, "seeded", SLOT_SEEDED, SLOT_SEEDED_AGAIN);
    double most = 0;
    for (size_t i = 0; i < json_array_size(trees); i++)
        most = fmax(most, report_get(json_array_get(trees, i), "distinct"));
    return json_pack("{s:I, s:o}", "distinct_completions", (json_int_t)most, "trees", trees);
}

/* ---- Backends and causes ---- */

static json_t *describe_backends(const probe_trials *trials) {
    size_t total = trials->count * probe_trial_size(trials), count = 0;
    struct {
        const endpoint_answer *first;
        json_int_t answers;
    } *seen = sb_alloc_zeroed(total, sizeof *seen);
    if (!seen)
        return NULL;
    for (size_t i = 0; i < total; i++) {
        size_t at = 0;
        while (at < count && !answers_share_backend(seen[at].first, &trials->answers[i]))
            at++;
        if (at == count)
            seen[count++].first = &trials->answers[i];
        seen[at].answers++;
    }
    json_t *backends = json_array();
    for (size_t i = 0; i < count; i++) {
        const endpoint_answer *first = seen[i].first;
        json_t *rules = first->text_rules ? json_integer(first->text_rules) : NULL;
        backends = report_append(backends, json_pack("{s:s, s:s?, s:s*, s:o*, s:I}", "fingerprint",
                                                     first->fingerprint, "model", first->model,
                                                     "provider", first->provider, "text_rules",
                                                     rules, "answers", seen[i].answers));
    }
    sb_free(seen);
    return backends;
}

static const struct {
    const char *name, *treated, *control;
} wording[CAUSE_COUNT] = {
    [CAUSE_LOAD] = {"load", "answers under load", "repeats alone"},
    [CAUSE_CACHE] = {"cache", "cold or returning answers", "warm repeats"},
    [CAUSE_SEED] = {"seed", "repeats with one seed", "at temperature 0"},
    [CAUSE_BACKEND] = {"backend", "answers from another backend", "from the same"},
    [CAUSE_UNEXPLAINED] = {"unexplained", "warm repeats alone", NULL},
};

static json_t *explain(const probe_findings *findings, probe_cause cause, endpoint_facts facts) {
    const finding *found = &findings->of[cause];
    bool is_rest = cause == CAUSE_UNEXPLAINED;
    sb_buffer text = {0};
    sb_buffer_printf(&text, "%zu of %zu %s differ", found->treated.differing,
                     found->treated.compared,
                     is_rest && findings->only_rounds_differ ? "answers alone in a later round"
                                                             : wording[cause].treated);
    const char *control =
        cause == CAUSE_SEED && facts.only_samples ? "other seeded repeats" : wording[cause].control;
    if (findings->ignores_seed)
        sb_buffer_append_text(&text, ", as much as with two seeds; there is no temperature 0");
    else if (!is_rest)
        sb_buffer_printf(&text, ", and %zu of %zu %s (p = %.2g)", found->control.differing,
                         found->control.compared, control, found->p_value);
    if (is_rest && findings->only_streams_differ)
        sb_buffer_append_text(&text, ", all of them streamed");
    if (cause == CAUSE_SEED && facts.refuses_seed)
        sb_buffer_append_text(&text, "; the server refuses a seed");
    return report_take_string(&text);
}

static json_t *describe_causes(const probe_findings *findings, endpoint_facts facts) {
    static const char *const verdicts[] = {"not shown", "suspected", "named"};
    json_t *named = json_array(), *evidence = json_array();
    for (probe_cause cause = 0; cause < CAUSE_COUNT; cause++) {
        const finding *found = &findings->of[cause];
        if (found->verdict == VERDICT_NAMED)
            named = report_append(named, json_string(wording[cause].name));
        if (found->treated.compared)
            evidence = report_append(evidence,
                                     json_pack("{s:s, s:s, s:o, s:o}", "cause", wording[cause].name,
                                               "verdict", verdicts[found->verdict], "p_value",
                                               report_number(found->p_value), "summary",
                                               explain(findings, cause, facts)));
    }
    return json_pack("{s:o, s:o}", "causes", named, "evidence", evidence);
}

json_t *probe_report(const probe_trials *trials, const probe_findings *findings,
                     endpoint_facts facts) {
    /* The verdict is filled in below. Naming it here puts it first. */
    json_t *report =
        json_pack("{s:n, s:n, s:n, s:o, s:s, s:I, s:I, s:I, s:I, s:o}", "deterministic", "causes",
                  "distinct_completions", "url", report_string(facts.url, strlen(facts.url)),
                  "model", facts.model, "requests", (json_int_t)facts.requests, "retries",
                  (json_int_t)facts.retries, "max_tokens", (json_int_t)trials->max_tokens, "load",
                  (json_int_t)trials->load, "backends", describe_backends(trials));
    report = report_merge(report, json_pack("{s:b}", "only_seeded", facts.only_samples));
    report = report_merge(report, describe_causes(findings, facts));
    report = report_merge(report, describe_conditions(trials));
    return report_merge(report, describe_trees(trials));
}
