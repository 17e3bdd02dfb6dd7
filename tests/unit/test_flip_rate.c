/* Plants a truth many times over, and counts how often the intervals hold it. */
#include "support/testing.h"

#include "base/random.h"
#include "base/util.h"
#include "measure/flips/background_temperature.h"
#include "measure/flips/fliprate.h"

#include <math.h>

static double uniform(uint64_t *seed) {
    return ((double)(sb_random_next(seed) >> 11) + 0.5) * 0x1p-53;
}

static double normal(uint64_t *seed) {
    double radius = sqrt(-2 * log(uniform(seed)));
    return radius * cos(2 * M_PI * uniform(seed));
}

static bool holds(estimate figure, double truth) {
    return figure.low <= truth && truth <= figure.high;
}

static const double DEVIATION = 0.04;

/* A prompt's gaps are uniform up to 1 or up to 3, so f(0) is 2/3 overall. All of its pairs meet the
 * same gaps, as reruns do. */
static sb_status plant_prompt(gap_log *log, uint64_t *seed, sb_error *error) {
    enum { PAIRS = 4, TOKENS = 50 };
    SB_TRY(gap_log_add_group(log, "prompt", error));
    double widest = uniform(seed) < 0.5 ? 1 : 3;
    uint64_t gap_seed = sb_random_next(seed);
    for (size_t i = 0; i < PAIRS; i++) {
        run_pair *pair = gap_group_add_pair(&log->groups[log->count - 1], TOKENS);
        if (!pair)
            return SB_FAIL_NOMEM(error);
        uint64_t gaps = gap_seed;
        for (size_t t = 0; t < TOKENS; t++) {
            double gap = widest * uniform(&gaps), change = DEVIATION * normal(seed);
            pair->samples[t] = (gap_sample){(float)gap, (float)change, gap + change < 0};
        }
    }
    return SB_OK;
}

TEST(test_intervals_hold_the_truth_19_times_in_20_although_reruns_share_their_gaps) {
    enum { TRIALS = 400, PROMPTS = 24 };
    const double density = 2.0 / 3, gap_error = DEVIATION * sqrt(2 / M_PI);
    const double truth = density * gap_error / 2;
    uint64_t seed = 1;
    int hits[5] = {0}, naive_hits = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        sb_error error;
        gap_log log = {0};
        for (size_t i = 0; i < PROMPTS; i++)
            assert_ok(plant_prompt(&log, &seed, &error));
        flip_rate rate;
        assert_ok(flip_rate_estimate(&log, &rate, &error));
        hits[0] += holds(rate.density, density);
        hits[1] += holds(rate.gap_error, gap_error);
        hits[2] += holds(rate.predicted, truth);
        hits[3] += holds(rate.measured, truth);
        hits[4] += holds(rate.ratio, 1);
        naive_hits += holds(statistics_wilson(rate.measured.value, (double)rate.tokens, 2), truth);
        gap_log_free(&log);
    }
    for (size_t i = 0; i < SB_COUNT(hits); i++)
        assert_in_range(hits[i], 366, 394);
    /* The control: an interval that takes tokens as independent misses the truth too often. */
    assert_in_range(naive_hits, 0, 355);
}

/* Each run leaves the usual answer at a token with this chance, and is paired with the run before
 * it, so one slip spoils two pairs. A pair ends at its first flip. */
static void plant_slips(gap_group *group, double chance, uint64_t *seed) {
    enum { RUNS_OF_PROMPT = 4, TOKENS = 24 };
    uint32_t earlier = 0;
    for (size_t run = 0; run < RUNS_OF_PROMPT; run++) {
        uint32_t slips = 0;
        for (size_t t = 0; t < TOKENS; t++)
            slips |= (uint32_t)(uniform(seed) < chance) << t;
        run_pair *pair = run ? gap_group_add_pair(group, TOKENS) : NULL;
        if (pair && slips != earlier) {
            pair->compared = (size_t)__builtin_ctz(slips ^ earlier) + 1;
            pair->samples[pair->compared - 1].flipped = true;
        }
        earlier = slips;
    }
}

TEST(test_a_planted_flip_rate_is_held_19_times_in_20_when_pairs_end_at_their_flip) {
    uint64_t seed = 1;
    int hits = 0;
    for (int trial = 0; trial < 1000; trial++) {
        sb_error error;
        gap_log log = {0};
        for (size_t i = 0; i < 16; i++) {
            assert_ok(gap_log_add_group(&log, "prompt", &error));
            plant_slips(&log.groups[i], 0.02, &seed);
        }
        flip_rate rate;
        assert_ok(flip_rate_estimate(&log, &rate, &error));
        hits += holds(rate.measured, 2 * 0.02 * 0.98);
        gap_log_free(&log);
    }
    assert_in_range(hits, 930, 980);
}

TEST(test_the_chances_of_evenly_spread_gaps_add_up_to_half_the_gap_error) {
    double sum = 0;
    for (int i = 0; i < 1000; i++)
        sum += flip_chance((i + 0.5) / 1000, 0.03) / 1000;
    assert_float_equal(sum, 0.015, 1e-5);
    assert_true(flip_chance(0, 0.03) == 0.5 && flip_chance(0, 0) == 0);
}

TEST(test_a_gap_is_between_the_top_two_of_the_reference_and_a_third_token_can_flip_it) {
    const float reference[] = {3, 1, 3.5f, 2}, near[] = {3, 1, 3.25f, 2}, third[] = {3, 1, 3.5f, 4};
    gap_sample sample = gap_sample_from_logits(reference, near, 4);
    assert_true(sample.gap == 0.5f && sample.change == -0.25f && !sample.flipped);
    sample = gap_sample_from_logits(reference, third, 4);
    assert_true(sample.gap == 0.5f && sample.change == 0 && sample.flipped);
    sample = gap_sample_from_logits((float[]){2, 1, 2}, (float[]){2, 1, 2.5f}, 3);
    assert_true(sample.gap == 0 && sample.change == -0.5f && sample.flipped);
}

enum { PROMPTS = 16, RUNS = 8, ANSWER_TOKENS = 32 };

/* A model with two candidates at each token, so that an answer is a pattern of bits. */
typedef struct {
    double gaps[PROMPTS][ANSWER_TOKENS];
    uint64_t seed;
} toy_model;

static sb_status sample_toy(void *context, double temperature, uint32_t *agreeing,
                            sb_error *error) {
    (void)error;
    toy_model *model = context;
    for (size_t prompt = 0; prompt < PROMPTS; prompt++) {
        uint32_t answers[RUNS] = {0};
        for (size_t t = 0; t < ANSWER_TOKENS; t++) {
            double chance = 1 / (1 + exp(model->gaps[prompt][t] / temperature));
            for (size_t run = 0; run < RUNS; run++)
                answers[run] |= (uint32_t)(uniform(&model->seed) < chance) << t;
        }
        agreeing[prompt] = 0;
        for (size_t run = 0; run < RUNS; run++) {
            uint32_t same = 0;
            for (size_t other = 0; other < RUNS; other++)
                same += answers[other] == answers[run];
            agreeing[prompt] = SB_MAX(agreeing[prompt], same);
        }
    }
    return SB_OK;
}

static sb_status recover(toy_model *model, double planted, background_temperature *found,
                         sb_error *error) {
    for (size_t prompt = 0; prompt < PROMPTS; prompt++)
        for (size_t t = 0; t < ANSWER_TOKENS; t++)
            model->gaps[prompt][t] = -log(uniform(&model->seed));
    uint32_t agreeing[PROMPTS];
    sample_toy(model, planted, agreeing, error);
    background_search search = {agreeing, PROMPTS, RUNS, sample_toy, model};
    return background_temperature_estimate(&search, found, error);
}

TEST(test_a_planted_temperature_is_inside_a_useful_interval) {
    enum { TRIALS = 100 };
    toy_model model = {.seed = 1};
    int hits = 0, close = 0, narrow = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double planted = 0.02 * pow(5, uniform(&model.seed));
        sb_error error;
        background_temperature found;
        assert_ok(recover(&model, planted, &found, &error));
        hits += holds(found.temperature, planted);
        close += fabs(log2(found.temperature.value / planted)) < 1;
        narrow += found.temperature.high < 8.1 * found.temperature.low;
        assert_in_range(found.trial_count, 5, BACKGROUND_TEMPERATURES - 4);
    }
    assert_in_range(hits, 93, TRIALS);
    assert_in_range(close, 90, TRIALS);
    assert_in_range(narrow, 80, TRIALS);
}

TEST(test_agreement_that_is_total_or_absent_leaves_the_interval_open_on_that_side) {
    toy_model model = {.seed = 1};
    sb_error error;
    background_temperature found;
    assert_ok(recover(&model, 1e-9, &found, &error));
    assert_true(found.temperature.value == 0 && found.temperature.low == 0);
    assert_true(found.temperature.high > 0 && found.temperature.high < 0.02);
    assert_ok(recover(&model, 100, &found, &error));
    assert_true(found.temperature.low > 0.05 && isinf(found.temperature.high));
}

static sb_status report_on_everything(gap_log *log, sb_error *error) {
    toy_model model = {.seed = 1};
    SB_TRY(plant_prompt(log, &model.seed, error));
    flip_rate rate;
    SB_TRY(flip_rate_estimate(log, &rate, error));
    background_temperature found;
    SB_TRY(recover(&model, 0.05, &found, error));
    json_t *report = flip_report(log, &rate, 100);
    sb_status status = report ? SB_OK : SB_FAIL_NOMEM(error);
    json_decref(report);
    return status;
}

TEST(test_any_allocation_may_fail) {
    for (long successes = 0;; successes++) {
        gap_log log = {0};
        fail_allocation_after(successes, false);
        sb_status status = report_on_everything(&log, NULL);
        bool failed = restore_allocation();
        gap_log_free(&log);
        assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
        if (!failed)
            break;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            test_intervals_hold_the_truth_19_times_in_20_although_reruns_share_their_gaps),
        cmocka_unit_test(
            test_a_planted_flip_rate_is_held_19_times_in_20_when_pairs_end_at_their_flip),
        cmocka_unit_test(test_the_chances_of_evenly_spread_gaps_add_up_to_half_the_gap_error),
        cmocka_unit_test(
            test_a_gap_is_between_the_top_two_of_the_reference_and_a_third_token_can_flip_it),
        cmocka_unit_test(test_a_planted_temperature_is_inside_a_useful_interval),
        cmocka_unit_test(
            test_agreement_that_is_total_or_absent_leaves_the_interval_open_on_that_side),
        cmocka_unit_test(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
