/* Which causes the probe's answers support. docs/reference/measuring.md gives the reasoning. */
#ifndef SB_MEASURE_PROBE_CAUSES_H
#define SB_MEASURE_PROBE_CAUSES_H

#include "measure/probe/trials.h"

typedef enum {
    CAUSE_LOAD,
    CAUSE_CACHE,
    CAUSE_SEED,
    CAUSE_BACKEND,
    CAUSE_UNEXPLAINED,
    CAUSE_COUNT,
} probe_cause;

typedef enum {
    VERDICT_NOT_SHOWN,
    VERDICT_SUSPECTED, /* nothing else accounts for the differences, but they are too few */
    VERDICT_NAMED,
} probe_verdict;

typedef struct {
    size_t differing, compared;
} tally;

typedef struct {
    probe_verdict verdict;
    tally treated, control; /* answers under the cause's condition, and repeats without it */
    double p_value;         /* NaN for what is seen and not inferred */
} finding;

typedef struct {
    finding of[CAUSE_COUNT];
    bool only_streams_differ, only_rounds_differ; /* what `unexplained` rests on */
    bool ignores_seed; /* where all answers are sampled, which accounts for every difference */
} probe_findings;

sb_status probe_find_causes(const probe_trials *trials, probe_findings *out, sb_error *error);

/* The JSON that docs/reference/measuring.md describes, or NULL without memory. */
json_t *probe_report(const probe_trials *trials, const probe_findings *findings,
                     endpoint_facts facts);

#endif
