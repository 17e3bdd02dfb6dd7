/* The parts of `fliprate`: two ways to observe pairs of runs, and the summary. */
#ifndef SB_CLI_FLIPRATE_H
#define SB_CLI_FLIPRATE_H

#include "cli/endpoint_session.h"
#include "measure/flips/gap_log.h"

/* A count of 0 stands for the default. */
typedef struct {
    endpoint_flags endpoint;
    const char *save, *from;
    uint32_t length;

    const char *reference;
    uint32_t runs, max_tokens, concurrency;

    const char *against;
    int against_dtype;
    uint32_t window, windows, skip;
    bool has_against_dtype;
} fliprate_flags;

/* Each fills a zeroed log, sets *setup to the report's members that say what was compared, and
 * reports its failures. *setup is set after a failure too, if the log is worth a report. */
exit_status fliprate_observe_url(const fliprate_flags *flags, const char *url, gap_log *log,
                                 json_t **setup);
exit_status fliprate_observe_text(const fliprate_flags *flags, const char *path, gap_log *log,
                                  json_t **setup);

void fliprate_print(const json_t *report);

#endif
