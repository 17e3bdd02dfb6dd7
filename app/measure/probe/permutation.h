/* One-sided permutation tests. They use ranks alone, and assume no distribution. The shuffles are
 * seeded, so the same data always gets the same p-value. */
#ifndef SB_MEASURE_PROBE_PERMUTATION_H
#define SB_MEASURE_PROBE_PERMUTATION_H

#include "measure/probe/comparison.h"

enum { PERMUTATION_MOST_MEMBERS = 72 };

/* Answers to one request that would be interchangeable if a treatment did nothing. */
typedef struct {
    const endpoint_answer *members[PERMUTATION_MOST_MEMBERS]; /* the controls first */
    size_t count, controls;
} answer_group;

/* Do treated answers lie further from their group's controls than those do from each other? Start
 * from {0}. */
typedef struct {
    struct ranked_group *groups;
    size_t count, capacity;
    bool failed; /* for lack of memory */
} group_test;

void group_test_add(group_test *test, const answer_group *group, double (*distance)(comparison));

/* The p-value, or NaN without memory. It releases the test. */
double group_test_finish(group_test *test);

/* The p-value for "the first `treated` of the values are the larger ones", or NaN without memory.
 * It overwrites them. */
double rank_test(double *values, size_t count, size_t treated);

#endif
