/* Asks each case of a file several times, grades the answers, and keeps them as they come. */
#ifndef SB_MEASURE_AGREE_EVALUATION_H
#define SB_MEASURE_AGREE_EVALUATION_H

#include "measure/agree/cases.h"

typedef struct {
    const char *path; /* of the cases */
    case_options cases;
    endpoint_query query; /* what a case does not say itself */
    uint32_t concurrency;
    const char *output; /* the results file, or NULL */
    bool resume;        /* it takes over the answers in that file */
} evaluation_options;

/* *results is as in measure/agree/agreement.h, or NULL after a failure. The output then holds the
 * answers that did come. Release *results. */
sb_status evaluation_run(const endpoint_options *where, const evaluation_options *options,
                         json_t **results, sb_error *error);

#endif
