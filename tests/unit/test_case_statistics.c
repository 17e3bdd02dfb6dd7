/* The intervals and the paired test of `agree`, on simulated evaluations whose truth is known. */
#include "support/testing.h"

#include "base/random.h"
#include "measure/agree/case_statistics.h"

#include <math.h>

enum { TRIALS = 2000, MOST_CASES = 200 };

/* A case is flaky, and then passes half of its runs, or else it always passes or always fails. */
typedef struct {
    size_t cases;
    uint32_t runs, second_runs;
    double flaky, right;
} world;

static const world worlds[] = {
    {100, 1, 1, 0.2, 0.5}, {100, 5, 5, 0, 0.7}, {100, 5, 5, 0.2, 0.5}, {200, 5, 2, 0.1, 0.9},
    {20, 5, 5, 0.3, 0.5},  {20, 8, 8, 1, 0},    {20, 8, 8, 0.8, 0.5},  {50, 3, 3, 0.04, 0.02},
};

static bool happens(uint64_t *random, double chance) {
    return (double)(sb_random_next(random) >> 11) * 0x1p-53 < chance;
}

static double draw_case(uint64_t *random, const world *truth) {
    return happens(random, truth->flaky) ? 0.5 : happens(random, truth->right);
}

static case_tally run_case(uint64_t *random, double chance, uint32_t runs) {
    case_tally tally = {.runs = runs};
    while (runs--)
        tally.passes += happens(random, chance);
    return tally;
}

static double true_score(const world *truth) {
    return truth->flaky / 2 + (1 - truth->flaky) * truth->right;
}

static void expect_between(const char *what, double actual, double low, double high) {
    if (!(actual >= low && actual <= high))
        fail_msg("%s is %g, outside %g to %g", what, actual, low, high);
}

TEST(test_the_scores_interval_covers_the_truth_and_rerun_noise_is_recovered) {
    uint64_t random = 1;
    for (const world *truth = worlds; truth < worlds + sizeof worlds / sizeof *worlds; truth++) {
        double covered = 0, variance = 0, share = 0, score = true_score(truth);
        for (int trial = 0; trial < TRIALS; trial++) {
            case_tally cases[MOST_CASES];
            for (size_t i = 0; i < truth->cases; i++)
                cases[i] = run_case(&random, draw_case(&random, truth), truth->runs);
            case_score result = case_statistics_score(cases, truth->cases);
            covered += result.score.low <= score && score <= result.score.high;
            variance += result.rerun_deviation * result.rerun_deviation / TRIALS;
            share += result.rerun_share / TRIALS;
        }
        print_message("score: coverage %.3f\n", covered / TRIALS);
        expect_between("coverage", covered / TRIALS, 0.93, 0.99);
        double planted = truth->flaky / 4;
        if (truth->runs == 1)
            assert_true(isnan(variance) && isnan(share));
        else
            expect_between("rerun variance", variance * (double)truth->cases, 0.95 * planted,
                           1.05 * planted);
        if (truth->runs > 1 && truth->cases >= 100)
            expect_between("rerun share", share - planted / (score * (1 - score)), -0.02, 0.02);
    }
}

typedef struct {
    double covered, significant, share;
} frequencies;

/* The second system always passes a share `mended` of the cases, and is like the first elsewhere.
 */
static frequencies compare_often(uint64_t *random, const world *truth, double mended) {
    frequencies seen = {0};
    double difference = mended * (1 - true_score(truth));
    for (int trial = 0; trial < TRIALS; trial++) {
        case_tally first[MOST_CASES], second[MOST_CASES];
        for (size_t i = 0; i < truth->cases; i++) {
            double chance = draw_case(random, truth);
            first[i] = run_case(random, chance, truth->runs);
            second[i] = run_case(random, happens(random, mended) ? 1 : chance, truth->second_runs);
        }
        case_comparison result = case_statistics_compare(first, second, truth->cases);
        seen.covered += result.difference.low <= difference && difference <= result.difference.high;
        seen.significant += result.p_value < 0.05;
        seen.share += result.rerun_share;
    }
    return (frequencies){seen.covered / TRIALS, seen.significant / TRIALS, seen.share / TRIALS};
}

TEST(test_the_paired_test_keeps_its_level_and_finds_a_planted_gain) {
    uint64_t random = 2;
    for (const world *truth = worlds; truth < worlds + sizeof worlds / sizeof *worlds; truth++) {
        frequencies alike = compare_often(&random, truth, 0);
        frequencies better = compare_often(&random, truth, 0.3);
        print_message("difference: false alarms %.3f, coverage %.3f and %.3f, power %.3f\n",
                      alike.significant, alike.covered, better.covered, better.significant);
        expect_between("false alarms", alike.significant, 0, 0.06);
        expect_between("coverage", fmin(alike.covered, better.covered), 0.93, 1);
        expect_between("coverage of a gain", better.covered, 0, 0.995);
        if (truth->cases >= 100 && truth->runs > 1)
            expect_between("power", better.significant, 0.7, 1);
        if (truth->cases >= 100 && truth->runs > 1 && truth->flaky > 0) {
            expect_between("rerun share between equals", alike.share, 0.8, 1);
            expect_between("rerun share of a gain", better.share, 0, 0.5);
        }
    }
}

static double p_value(size_t worse, size_t better, uint32_t runs) {
    static case_tally first[30000], second[30000];
    for (size_t i = 0; i < worse + better; i++) {
        first[i] = (case_tally){i < worse ? runs : 0, runs};
        second[i] = (case_tally){i < worse ? 0 : runs, runs};
    }
    return case_statistics_compare(first, second, worse + better).p_value;
}

TEST(test_p_values_are_binomial_however_often_a_steady_case_is_run) {
    for (uint32_t runs = 1; runs <= 7; runs += 6) {
        assert_true(p_value(0, 5, runs) == 2.0 / 32);
        assert_true(p_value(9, 1, runs) == 2.0 * 11 / 1024);
        assert_true(p_value(4, 4, runs) == 1);
    }
    /* Two deviations out, on each side of the switch to the normal approximation. */
    expect_between("exact", p_value(4900, 5100, 1), 0.0455, 0.0475);
    expect_between("approximate", p_value(11100, 11400, 1), 0.0455, 0.0475);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_scores_interval_covers_the_truth_and_rerun_noise_is_recovered),
        cmocka_unit_test(test_the_paired_test_keeps_its_level_and_finds_a_planted_gain),
        cmocka_unit_test(test_p_values_are_binomial_however_often_a_steady_case_is_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
