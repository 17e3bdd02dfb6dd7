/* `fliprate` observes pairs of runs in two ways: reruns.c asks a URL again and again, and text.c
 * has two local models read one text. */
#ifndef SB_MEASURE_FLIPS_FLIPRATE_H
#define SB_MEASURE_FLIPS_FLIPRATE_H

#include "measure/endpoint/options.h"
#include "measure/flips/rate.h"

/* A count of 0 stands for the default. */
typedef struct {
    const char *save, *from; /* files for gap_file_write() and gap_file_read() */
    uint32_t length;         /* the flake rate is for a test that compares so many tokens */

    const char *prompts;   /* a file, or NULL for the built-in ones */
    const char *reference; /* a local model to estimate the background temperature, or NULL */
    uint32_t runs, max_tokens, concurrency;

    const char *text, *against; /* a file, and the model to compare with on it */
    int against_dtype;
    bool has_against_dtype;
    uint32_t window, windows, skip;
} fliprate_options;

/* Each fills a zeroed log, and sets *setup to the report's members that say what was compared.
 * Requests cost money, so *setup is set after a failure too, if some runs were finished. */
sb_status flips_observe_url(const endpoint_options *where, const fliprate_options *options,
                            gap_log *log, json_t **setup, sb_error *error);
sb_status flips_observe_text(const endpoint_options *where, const fliprate_options *options,
                             gap_log *log, json_t **setup, sb_error *error);

/* The JSON from which the summary and the page are drawn, or NULL without memory. */
json_t *flip_report(const gap_log *log, const flip_rate *rate, uint32_t length);

/* Observes the URL, or else `text`, or else reads `from`. After a failure, *report covers the runs
 * that were finished, or is NULL. Release it. */
sb_status fliprate_run(const endpoint_options *where, const fliprate_options *options,
                       json_t **report, sb_error *error);

#endif
