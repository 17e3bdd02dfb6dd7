/* The two ways to observe pairs of runs: reruns.c asks a URL again and again, and text.c has two
 * local models read one text. */
#ifndef SB_MEASURE_FLIPS_OBSERVE_H
#define SB_MEASURE_FLIPS_OBSERVE_H

#include "measure/endpoint/options.h"
#include "measure/flips/gap_log.h"

/* A count of 0 stands for the default. */
typedef struct {
    const char *save, *from; /* files of measure/flips/gap_file.h */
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

#endif
