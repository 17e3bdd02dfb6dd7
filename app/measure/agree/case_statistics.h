/* Scores over cases that were each run several times. The case is the unit: its runs are not
 * independent evidence about other cases. `count` is above 0. */
#ifndef SB_MEASURE_AGREE_CASE_STATISTICS_H
#define SB_MEASURE_AGREE_CASE_STATISTICS_H

#include "measure/statistics.h"
#include "samebits/base.h"

typedef struct {
    uint32_t passes, runs; /* runs > 0 */
} case_tally;

/* What depends on reruns is NaN if a case has only one. */
typedef struct {
    estimate score;
    double rerun_deviation; /* of one run's score, on these same cases */
    double rerun_share;     /* of the variance of one run's score on a fresh draw of cases */
} case_score;

case_score case_statistics_score(const case_tally *cases, size_t count);

typedef struct {
    estimate difference;    /* the second score less the first */
    double p_value;         /* two-sided; NaN without memory */
    double rerun_deviation; /* of the difference, if both were run again on these same cases */
    double rerun_share;     /* of the variance of the cases' differences */
} case_comparison;

case_comparison case_statistics_compare(const case_tally *first, const case_tally *second,
                                        size_t count);

#endif
