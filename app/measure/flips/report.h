/* fliprate's JSON, from which its summary and its page are drawn: see docs/reference/measuring.md.
 * Each function returns NULL without memory. */
#ifndef SB_MEASURE_FLIPS_REPORT_H
#define SB_MEASURE_FLIPS_REPORT_H

#include "measure/flips/background_temperature.h"
#include "measure/flips/rate.h"

/* The flake rate is for a test that compares `length` tokens. */
json_t *flip_report(const gap_log *log, const flip_rate *rate, uint32_t length);

json_t *flip_report_background(const background_temperature *background, const char *reference);

#endif
