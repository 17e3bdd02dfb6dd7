#include "measure/probe/permutation.h"

#include "base/alloc.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>

/* The data counts as the first shuffle. Shuffling stops once enough of them have matched it, which
 * keeps the p-value valid and makes a large one cheap. */
enum { MOST_SHUFFLES = 10000, ENOUGH_MATCHES = 50 };
static const double ROUNDING = 1e-9; /* a shuffle that ties with the data counts against it */

typedef struct ranked_group {
    size_t count, controls;
    double *distances;                       /* [count, count], as ranks from 0 to 1 */
    double totals[PERMUTATION_MOST_MEMBERS]; /* of each row */
    uint8_t order[PERMUTATION_MOST_MEMBERS]; /* the members that now play the controls, first */
} ranked_group;

static int compare_pointed(const void *left, const void *right) {
    double a = **(double *const *)left, b = **(double *const *)right;
    return (a > b) - (a < b);
}

/* Replaces `count` > 0 values by their ranks, scaled to run from 0 to 1. Equal values share one. */
static bool rank(double *values, size_t count) {
    double **sorted = sb_alloc(count, sizeof *sorted), lowest = 0, highest = 0;
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &values[i];
    qsort(sorted, count, sizeof *sorted, compare_pointed);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && *sorted[end] == *sorted[start];)
            end++;
        highest = (double)(start + end) / 2;
        lowest = start ? lowest : highest;
        for (size_t i = start; i < end; i++)
            *sorted[i] = highest;
    }
    for (size_t i = 0; i < count; i++)
        values[i] = highest > lowest ? (values[i] - lowest) / (highest - lowest) : 0;
    sb_free(sorted);
    return true;
}

void group_test_add(group_test *test, const answer_group *group, double (*distance)(comparison)) {
    size_t count = group->count;
    if (group->controls == 0 || group->controls == count)
        return;
    ranked_group ranked = {.count = count, .controls = group->controls};
    ranked.distances = sb_alloc_zeroed(count * count, sizeof(double));
    bool varies = false;
    for (size_t i = 0; ranked.distances && i < count; i++) {
        for (size_t j = 0; j < i; j++) {
            double value = distance(compare_answers(group->members[j], group->members[i]));
            ranked.distances[i * count + j] = ranked.distances[j * count + i] = value;
            varies |= value > 0;
        }
    }
    test->failed |= !ranked.distances || !rank(ranked.distances, count * count) ||
                    !SB_RESERVE(test->groups, test->capacity, test->count + 1);
    if (test->failed || !varies) {
        sb_free(ranked.distances);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        ranked.order[i] = (uint8_t)i;
        for (size_t j = 0; j < count; j++)
            ranked.totals[i] += ranked.distances[i * count + j];
    }
    test->groups[test->count++] = ranked;
}

/* The mean distance from a control to a treated answer, less that between controls. It rises both
 * when all treated answers move together and when a few of them stray. */
static double excess_distance(const ranked_group *group) {
    double within = 0, all = 0, controls = (double)group->controls;
    for (size_t i = 0; i < group->controls; i++) {
        all += group->totals[group->order[i]];
        for (size_t j = 0; j < i; j++)
            within += 2 * group->distances[group->order[i] * group->count + group->order[j]];
    }
    double between = (all - within) / (controls * (double)(group->count - group->controls));
    return between - (group->controls > 1 ? within / (controls * (controls - 1)) : 0);
}

static size_t draw_from(uint64_t *random, size_t first, size_t end) {
    return first + sb_random_below(random, (uint32_t)(end - first));
}

static void shuffle(ranked_group *group, uint64_t *random) {
    for (size_t i = 0; i < group->controls; i++) {
        size_t other = draw_from(random, i, group->count);
        uint8_t member = group->order[other];
        group->order[other] = group->order[i];
        group->order[i] = member;
    }
}

double group_test_finish(group_test *test) {
    uint64_t random = 0;
    double observed = 0;
    size_t turn = 0, matches = 0;
    for (; turn < MOST_SHUFFLES && matches < ENOUGH_MATCHES; turn++) {
        double sum = 0;
        for (size_t i = 0; i < test->count; i++) {
            sum += excess_distance(&test->groups[i]);
            shuffle(&test->groups[i], &random);
        }
        observed = turn ? observed : sum;
        matches += sum >= observed - ROUNDING;
    }
    double p_value = test->failed ? (double)NAN : (double)matches / (double)turn;
    for (size_t i = 0; i < test->count; i++)
        sb_free(test->groups[i].distances);
    sb_free(test->groups);
    *test = (group_test){0};
    return p_value;
}

double rank_test(double *values, size_t count, size_t treated) {
    if (count && !rank(values, count))
        return (double)NAN;
    uint64_t random = 0;
    double observed = 0;
    size_t turn = 0, matches = 0;
    for (; turn < MOST_SHUFFLES && matches < ENOUGH_MATCHES; turn++) {
        double sum = 0;
        for (size_t i = 0; i < treated; i++) {
            size_t other = turn ? draw_from(&random, i, count) : i;
            double value = values[other];
            values[other] = values[i];
            values[i] = value;
            sum += value;
        }
        observed = turn ? observed : sum;
        matches += sum >= observed - ROUNDING;
    }
    return (double)matches / (double)turn;
}
