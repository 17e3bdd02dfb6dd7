/* fliprate's JSON, from which its summary and its page are drawn. */
#ifndef SB_MEASURE_FLIPS_REPORT_H
#define SB_MEASURE_FLIPS_REPORT_H

#include "measure/flips/observe.h"
#include "measure/flips/rate.h"

/* The flake rate is for a test that compares `length` tokens. NULL without memory. */
json_t *flip_report(const gap_log *log, const flip_rate *rate, uint32_t length);

/* Observes the URL, or else `text`, or else reads `from`. After a failure, *report covers the runs
 * that were finished, or is NULL. Release it. */
sb_status fliprate_run(const endpoint_options *where, const fliprate_options *options,
                       json_t **report, sb_error *error);

#endif
