/* Runs a file of batch lines, or only reads it. The lines themselves are the library's. */
#ifndef SB_BATCH_BATCH_H
#define SB_BATCH_BATCH_H

#include "batch/output.h"
#include "models/session.h"

typedef struct {
    const char *input, *output; /* "-" is stdin or stdout */
    batch_output_mode mode;
    model_settings model;
    const observer *observer;
    batch_printer *print; /* takes the lines of a check, and results that go to a terminal */
} batch_options;

typedef struct {
    uint64_t lines, failed, resumed;
    bool has_server_error; /* one of the failed lines is not its request's fault */
    sb_engine_counters engine;
    double seconds;
} batch_summary;

/* A line that fails gets an error for a result, and is no failure here. */
sb_status batch_run(const batch_options *options, batch_summary *summary, sb_error *error);

/* Loads no model. It prints each request in its plainest form with its default seed, or the error
 * line that a run would give it. samebits.ray shares these lines out. */
sb_status batch_check(const batch_options *options, batch_summary *summary, sb_error *error);

#endif
