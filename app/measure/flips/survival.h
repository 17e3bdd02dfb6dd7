/* S(t): the chance that two runs still agree after t tokens. A run that ends stays agreed. */
#ifndef SB_MEASURE_FLIPS_SURVIVAL_H
#define SB_MEASURE_FLIPS_SURVIVAL_H

#include "measure/flips/gap_log.h"

/* The "survival" member of fliprate's report. Predictions come from each token's own gap and
 * `gap_error`, and are null if that is NaN. NULL without memory. */
json_t *survival_report(const gap_log *log, double gap_error);

#endif
