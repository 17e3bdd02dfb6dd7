/* Finds out whether an endpoint repeats its answers, and if not, why not. */
#ifndef SB_MEASURE_PROBE_PROBE_H
#define SB_MEASURE_PROBE_PROBE_H

#include "measure/endpoint/options.h"

typedef struct {
    const char *prompts; /* a file, or NULL for the built-in ones */
    uint32_t rounds, load, max_tokens;
    bool text_only;
} probe_options;

/* *report is as probe_report() makes it. After a failure it covers the rounds that were finished,
 * or is NULL. Release it. */
sb_status probe_run(const endpoint_options *where, const probe_options *options, json_t **report,
                    sb_error *error);

#endif
