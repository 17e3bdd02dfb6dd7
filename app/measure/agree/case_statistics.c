#include "measure/agree/case_statistics.h"

#include "base/alloc.h"
#include "base/util.h"

#include <math.h>
#include <stdlib.h>

static const double MOST_EXACT_STEPS = 2e8;

static double pass_share(case_tally tally) {
    return (double)tally.passes / tally.runs;
}

/* Unbiased, for the outcome of one run of this case. */
static double rerun_variance(case_tally tally) {
    double share = pass_share(tally);
    return tally.runs > 1 ? share * (1 - share) * tally.runs / (tally.runs - 1) : (double)NAN;
}

/* Agresti and Coull's. Wilson's covers too seldom where only a few cases pass, or fail. */
static estimate score_interval(double score, double trials) {
    double added = NORMAL_975 * NORMAL_975,
           centre = (score * trials + added / 2) / (trials + added);
    double margin = NORMAL_975 * sqrt(centre * (1 - centre) / (trials + added));
    return (estimate){score, fmax(centre - margin, 0), fmin(centre + margin, 1)};
}

static double capped_share(double part, double whole) {
    return part == 0 ? 0 : part >= whole ? 1 : part / whole;
}

case_score case_statistics_score(const case_tally *cases, size_t count) {
    double n = (double)count, sum = 0, squares = 0, within = 0, runs = 0;
    for (size_t i = 0; i < count; i++) {
        double share = pass_share(cases[i]);
        sum += share;
        squares += share * share;
        within += rerun_variance(cases[i]);
        runs += cases[i].runs;
    }
    double score = sum / n, between = fmax(squares / n - score * score, 0);
    /* The number of independent answers that would give this variance. A few cases say little
     * about it, so it starts from that of cases which never vary. */
    double worst = score * (1 - score), variance = (n * between + 2 * worst) / (n + 2);
    double trials = variance > 0 ? fmin(fmax(n * worst / variance, n), runs) : n;
    return (case_score){score_interval(score, trials), sqrt(within) / n,
                        capped_share(within / n, worst)};
}

/* The case's difference, times the product of its numbers of runs. */
static int64_t whole_difference(case_tally first, case_tally second) {
    return (int64_t)second.passes * first.runs - (int64_t)first.passes * second.runs;
}

/* If the two are alike, each case's difference could as well have had the other sign. This is the
 * share of all choices of signs whose sum is as far from 0: McNemar's exact test, for one run. */
static double sign_flip_test(const case_tally *first, const case_tally *second, size_t count) {
    uint64_t unit = 0, total = 0, differing = 0;
    double observed = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t difference = whole_difference(first[i], second[i]);
        unit = sb_common_divisor(unit, (uint64_t)llabs(difference));
        total += (uint64_t)llabs(difference);
        differing += difference != 0;
        observed += (double)difference;
        squares += (double)difference * (double)difference;
    }
    if (!unit || observed == 0)
        return 1;
    total /= unit;
    if ((double)total * (double)differing > MOST_EXACT_STEPS)
        return erfc((fabs(observed) - (double)unit) / sqrt(2 * squares));

    /* chance[s]: that the differences which get a minus add up to s. One tail is enough. */
    size_t tail = (size_t)(total - (uint64_t)fabs(observed) / unit) / 2;
    double *chance = sb_alloc_zeroed(tail + 1, sizeof *chance), sum = 0;
    if (!chance)
        return (double)NAN;
    chance[0] = 1;
    for (size_t i = 0; i < count; i++) {
        size_t step = (size_t)((uint64_t)llabs(whole_difference(first[i], second[i])) / unit);
        for (size_t s = tail + 1; step && s-- > 0;)
            chance[s] = (chance[s] + (s >= step ? chance[s - step] : 0)) / 2;
    }
    for (size_t s = 0; s <= tail; s++)
        sum += chance[s];
    sb_free(chance);
    return fmin(2 * sum, 1);
}

case_comparison case_statistics_compare(const case_tally *first, const case_tally *second,
                                        size_t count) {
    double n = (double)count, sum = 0, squares = 0, noise = 0;
    for (size_t i = 0; i < count; i++) {
        double difference = pass_share(second[i]) - pass_share(first[i]);
        sum += difference;
        squares += difference * difference;
        noise += rerun_variance(first[i]) / first[i].runs;
        noise += rerun_variance(second[i]) / second[i].runs;
    }
    /* Bonett and Price's interval adds a case won by each side, so it has a width even where no
     * case differs. */
    double centre = sum / (n + 2);
    double margin = NORMAL_975 * sqrt(((squares + 2) / (n + 2) - centre * centre) / (n + 2));
    double variance = count > 1 ? (squares - sum * sum / n) / (n - 1) : 0;
    return (case_comparison){{sum / n, fmax(centre - margin, -1), fmin(centre + margin, 1)},
                             sign_flip_test(first, second, count),
                             sqrt(noise) / n,
                             capped_share(noise / n, variance)};
}
