#ifndef SB_MEASURE_PROBE_REPORT_H
#define SB_MEASURE_PROBE_REPORT_H

#include "measure/probe/causes.h"

/* The JSON that docs/reference/measuring.md describes, or NULL without memory. */
json_t *probe_report(const probe_trials *trials, const probe_findings *findings,
                     endpoint_facts facts);

#endif
