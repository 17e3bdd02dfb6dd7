/* One fault shows under many conditions: a second backend answers some of every kind of request,
 * and load pushes prompts out of a cache. So causes are judged in order, and each one that may be
 * at work is held fixed while the later ones are judged. */
#include "measure/probe/causes.h"

#include "base/alloc.h"
#include "base/util.h"
#include "measure/probe/permutation.h"

#include <math.h>

/* Where repeats already differ, a further cause needs far stronger evidence than a sole one. */
static const double LEVEL_IF_QUIET = 0.05, LEVEL_IF_NOISY = 0.001;

enum { BACKEND_GROUP_SIZE = 32 };

typedef struct {
    const probe_trials *trials;
    probe_findings *findings;
    bool backend_matters, cache_matters;
    tally repeats; /* warm, alone and back to back: the control of every cause but the backend */
} inquiry;

static bool differ(const endpoint_answer *a, const endpoint_answer *b) {
    return comparison_differs(compare_answers(a, b));
}

static bool are_comparable(const inquiry *q, const endpoint_answer *a, const endpoint_answer *b) {
    return !q->backend_matters || answers_share_backend(a, b);
}

static void count_pair(const inquiry *q, tally *sum, const endpoint_answer *a,
                       const endpoint_answer *b) {
    if (!are_comparable(q, a, b))
        return;
    sum->compared++;
    sum->differing += differ(a, b);
}

static void judge(finding *cause) {
    bool is_quiet = cause->control.differing == 0;
    if (cause->treated.differing == 0)
        cause->verdict = VERDICT_NOT_SHOWN;
    else if (cause->p_value <= (is_quiet ? LEVEL_IF_QUIET : LEVEL_IF_NOISY))
        cause->verdict = VERDICT_NAMED;
    else
        cause->verdict = is_quiet ? VERDICT_SUSPECTED : VERDICT_NOT_SHOWN;
}

static void join(const inquiry *q, answer_group *group, const endpoint_answer *answer) {
    if (group->count == 0 || are_comparable(q, group->members[0], answer))
        group->members[group->count++] = answer;
}

static answer_group controls_from(const inquiry *q, size_t trial, size_t first, size_t last) {
    answer_group group = {0};
    for (size_t slot = first; slot <= last; slot++)
        join(q, &group, probe_answer(q->trials, trial, slot));
    group.controls = group.count;
    return group;
}

static void weigh(const inquiry *q, const answer_group *group, group_test *test, finding *cause) {
    for (size_t i = group->controls; i < group->count; i++)
        count_pair(q, &cause->treated, group->members[0], group->members[i]);
    group_test_add(test, group, comparison_distance);
}

/* ---- backend ---- */

/* The answers of the group's commonest backend become its controls. */
static void weigh_backends(const inquiry *q, const answer_group *mixed, group_test *test) {
    finding *cause = &q->findings->of[CAUSE_BACKEND];
    answer_group best = {0};
    for (size_t i = 0; i < mixed->count; i++) {
        answer_group alike = {0};
        for (size_t j = 0; j < mixed->count; j++)
            if (answers_share_backend(mixed->members[i], mixed->members[j]))
                alike.members[alike.count++] = mixed->members[j];
        if (alike.members[0] != mixed->members[i])
            count_pair(q, &cause->control, alike.members[0], mixed->members[i]);
        if (alike.count > best.count)
            best = alike;
    }
    best.controls = best.count;
    for (size_t i = 0, next_control = 0; i < mixed->count; i++) {
        if (next_control < best.controls && best.members[next_control] == mixed->members[i])
            next_control++;
        else
            best.members[best.count++] = mixed->members[i];
    }
    weigh(q, &best, test, cause);
}

/* Every group spans all rounds, so that a deployment in the middle shows. */
static void weigh_backends_of(const inquiry *q, size_t prompt, size_t first, size_t end,
                              group_test *test) {
    size_t stride = probe_prompt_count(q->trials), slots = end - first;
    size_t total = sb_divide_up(q->trials->count - prompt, stride) * slots;
    size_t groups = sb_divide_up(total, BACKEND_GROUP_SIZE);
    for (size_t g = 0; g < groups; g++) {
        answer_group group = {0};
        for (size_t i = g; i < total; i += groups)
            join(q, &group,
                 probe_answer(q->trials, prompt + i / slots * stride, first + i % slots));
        weigh_backends(q, &group, test);
    }
}

/* Loaded answers are compared among themselves, since load may also pick the backend. */
static void judge_backend(inquiry *q) {
    finding *cause = &q->findings->of[CAUSE_BACKEND];
    group_test test = {0};
    for (size_t prompt = 0; prompt < probe_prompt_count(q->trials); prompt++) {
        weigh_backends_of(q, prompt, SLOT_ALONE, SLOT_STREAMED + 1, &test);
        weigh_backends_of(q, prompt, SLOT_LOADED, probe_trial_size(q->trials), &test);
    }
    for (size_t trial = 0; trial < q->trials->count; trial++) {
        answer_group tagged = controls_from(q, trial, SLOT_WARM, SLOT_WARM_AGAIN);
        weigh_backends(q, &tagged, &test);
    }
    cause->p_value = group_test_finish(&test);
    if (cause->control.compared) /* a fingerprint that never recurs explains nothing */
        judge(cause);
    q->backend_matters = cause->verdict != VERDICT_NOT_SHOWN;
}

/* ---- cache and load ---- */

static void count_repeats(inquiry *q) {
    tally whole = {0}, streamed = {0};
    for (size_t trial = 0; trial < q->trials->count; trial++) {
        const endpoint_answer *at = probe_answer(q->trials, trial, 0);
        size_t before =
            are_comparable(q, &at[SLOT_ALONE], &at[SLOT_STREAMED]) ? SLOT_ALONE : SLOT_ALONE_AGAIN;
        count_pair(q, &whole, &at[SLOT_WARM], &at[SLOT_WARM_AGAIN]);
        count_pair(q, &whole, &at[SLOT_ALONE], &at[SLOT_ALONE_AGAIN]);
        count_pair(q, &streamed, &at[before], &at[SLOT_STREAMED]);
    }
    q->repeats = (tally){whole.differing + streamed.differing, whole.compared + streamed.compared};
    q->findings->only_streams_differ = streamed.differing && !whole.differing;
}

static void judge_cache(inquiry *q) {
    finding *cause = &q->findings->of[CAUSE_CACHE];
    group_test test = {0};
    for (size_t trial = 0; trial < q->trials->count; trial++) {
        answer_group tagged = controls_from(q, trial, SLOT_WARM, SLOT_WARM_AGAIN);
        join(q, &tagged, probe_answer(q->trials, trial, SLOT_COLD));
        weigh(q, &tagged, &test, cause);
        answer_group plain = controls_from(q, trial, SLOT_ALONE, SLOT_STREAMED);
        join(q, &plain, probe_answer(q->trials, trial, SLOT_RETURNING));
        weigh(q, &plain, &test, cause);
    }
    cause->control = q->repeats;
    cause->p_value = group_test_finish(&test);
    judge(cause);
    q->cache_matters = cause->verdict != VERDICT_NOT_SHOWN;
}

/* The server says that less was cached, or a request alone once got this very answer cold. */
static bool missed_the_cache(const inquiry *q, size_t trial, const endpoint_answer *answer) {
    const endpoint_answer *warm = probe_answer(q->trials, trial, SLOT_ALONE);
    if (answer->cached_tokens != warm->cached_tokens)
        return true;
    size_t stride = probe_prompt_count(q->trials);
    for (size_t visit = trial % stride; visit < q->trials->count; visit += stride)
        if (!differ(answer, probe_answer(q->trials, visit, SLOT_RETURNING)))
            return differ(answer, warm);
    return false;
}

static void judge_load(const inquiry *q) {
    finding *cause = &q->findings->of[CAUSE_LOAD];
    group_test test = {0};
    for (size_t trial = 0; trial < q->trials->count; trial++) {
        answer_group group = controls_from(q, trial, SLOT_ALONE, SLOT_STREAMED);
        if (!q->cache_matters)
            join(q, &group, probe_answer(q->trials, trial, SLOT_RETURNING));
        group.controls = group.count;
        for (size_t slot = SLOT_LOADED; slot < probe_trial_size(q->trials); slot++) {
            const endpoint_answer *answer = probe_answer(q->trials, trial, slot);
            if (!q->cache_matters || !missed_the_cache(q, trial, answer))
                join(q, &group, answer);
        }
        weigh(q, &group, &test, cause);
    }
    cause->control = q->repeats;
    cause->p_value = group_test_finish(&test);
    judge(cause);
}

/* ---- seed ---- */

static void add_split(const inquiry *q, size_t trial, size_t slot, double *splits, size_t *count) {
    const endpoint_answer *pair = probe_answer(q->trials, trial, slot);
    if (are_comparable(q, &pair[0], &pair[1]))
        splits[(*count)++] = comparison_text_distance(compare_answers(&pair[0], &pair[1]));
}

/* Do repeats with one seed split sooner than repeats at temperature 0? */
static double seeded_split_test(const inquiry *q) {
    double *splits = sb_alloc(3 * q->trials->count, sizeof *splits);
    if (!splits)
        return (double)NAN;
    size_t count = 0;
    for (size_t trial = 0; trial < q->trials->count; trial++)
        add_split(q, trial, SLOT_SEEDED, splits, &count);
    size_t seeded = count;
    for (size_t trial = 0; trial < q->trials->count; trial++) {
        add_split(q, trial, SLOT_WARM, splits, &count);
        add_split(q, trial, SLOT_ALONE, splits, &count);
    }
    double p_value = rank_test(splits, count, seeded);
    sb_free(splits);
    return p_value;
}

/* Sampling can magnify noise. But then a seed that works still holds two answers together for
 * longer than two seeds do. */
static void judge_seed(const inquiry *q) {
    finding *cause = &q->findings->of[CAUSE_SEED];
    group_test seed_helps = {0};
    for (size_t trial = 0; trial < q->trials->count; trial++) {
        const endpoint_answer *at = probe_answer(q->trials, trial, 0);
        count_pair(q, &cause->treated, &at[SLOT_SEEDED], &at[SLOT_SEEDED_AGAIN]);
        answer_group group = controls_from(q, trial, SLOT_SEEDED, SLOT_SEEDED_AGAIN);
        join(q, &group, &at[SLOT_OTHER_SEED]);
        group_test_add(&seed_helps, &group, comparison_text_distance);
    }
    double p_helps = group_test_finish(&seed_helps);
    cause->control = q->repeats;
    cause->p_value = isnan(p_helps) ? p_helps : seeded_split_test(q);
    judge(cause);
    if (q->repeats.differing && p_helps <= LEVEL_IF_QUIET)
        cause->verdict = VERDICT_NOT_SHOWN;
    q->findings->ignores_seed = q->trials->all_sampled && p_helps > LEVEL_IF_QUIET &&
                                2 * cause->treated.differing > cause->treated.compared;
}

/* Repeats that are all sampled are no control for the seed, nor for anything else without it. */
static void blame_seed_alone(probe_findings *findings) {
    tally seeded = findings->of[CAUSE_SEED].treated;
    *findings = (probe_findings){.ignores_seed = true};
    findings->of[CAUSE_SEED] =
        (finding){.verdict = VERDICT_NAMED, .treated = seeded, .p_value = (double)NAN};
}

/* ---- unexplained ---- */

static tally count_later_rounds(const inquiry *q) {
    tally later = {0};
    size_t stride = probe_prompt_count(q->trials);
    for (size_t trial = stride; trial < q->trials->count; trial++) {
        const endpoint_answer *answer = probe_answer(q->trials, trial, SLOT_ALONE);
        size_t first = trial % stride;
        while (!are_comparable(q, probe_answer(q->trials, first, SLOT_ALONE), answer))
            first += stride;
        if (first < trial)
            count_pair(q, &later, probe_answer(q->trials, first, SLOT_ALONE), answer);
    }
    return later;
}

/* What a cache holds from round to round depends on how it was computed, so either of those causes
 * accounts for an answer that changes only between rounds. */
static void judge_unexplained(const inquiry *q) {
    finding *causes = q->findings->of, *cause = &causes[CAUSE_UNEXPLAINED];
    *cause = (finding){.treated = q->repeats, .p_value = (double)NAN};
    if (!q->repeats.differing && causes[CAUSE_CACHE].verdict != VERDICT_NAMED &&
        causes[CAUSE_LOAD].verdict != VERDICT_NAMED) {
        tally later = count_later_rounds(q);
        q->findings->only_rounds_differ = later.differing > 0;
        cause->treated = later.differing ? later : q->repeats;
    }
    cause->verdict = cause->treated.differing ? VERDICT_NAMED : VERDICT_NOT_SHOWN;
}

sb_status probe_find_causes(const probe_trials *trials, probe_findings *out, sb_error *error) {
    *out = (probe_findings){0};
    inquiry q = {.trials = trials, .findings = out};
    judge_backend(&q);
    count_repeats(&q);
    judge_cache(&q);
    judge_load(&q);
    judge_seed(&q);
    judge_unexplained(&q);
    for (probe_cause cause = 0; cause < CAUSE_UNEXPLAINED; cause++)
        if (isnan(out->of[cause].p_value))
            return SB_FAIL_NOMEM(error);
    if (out->ignores_seed)
        blame_seed_alone(out);
    return SB_OK;
}
