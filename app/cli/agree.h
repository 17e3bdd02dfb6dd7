/* What the parts of `agree` share: an evaluation under way. */
#ifndef SB_CLI_AGREE_H
#define SB_CLI_AGREE_H

#include "cli/endpoint_session.h"
#include "measure/agree/cases.h"
#include "measure/agree/results_file.h"

typedef struct {
    endpoint_flags shared;
    case_options cases;
    endpoint_query query;
    const char *url, *path, *output;
    uint32_t concurrency;
    bool resume;
} agree_flags;

typedef struct {
    const agree_flags *flags;
    case_set cases;
    endpoint_session session;
    json_t *settings;
    results_file *output; /* NULL without --output */
    bool has_answers;
} evaluation;

/* Opens the output and the endpoint, and under --resume takes over the earlier answers. A failure
 * is reported, and leaves the output as it was. */
exit_status agree_begin(evaluation *self);

endpoint_query agree_query(const evaluation *self, uint32_t index, uint32_t run);

#endif
