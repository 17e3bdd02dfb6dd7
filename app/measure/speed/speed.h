/* Times the engine's steps on prompts of random token ids. */
#ifndef SB_MEASURE_SPEED_SPEED_H
#define SB_MEASURE_SPEED_SPEED_H

#include "measure/statistics.h"
#include "models/session.h"

enum { SPEED_MAX_REPEAT = 100, SPEED_MAX_PARALLEL = 1024 };

typedef struct {
    uint32_t prompt, generate, parallel, depth;
    double temperature, top_p;
    bool same_prompt;
} workload;

typedef struct {
    model_session session;
    workload work;
    const observer *observer;
    sb_token *prompts; /* [parallel][row_length] */
    size_t row_length;
    uint64_t random, serial;
    uint64_t peak_kv_bytes, prefill_cache_hits;

    /* Tokens a second in each run, or NaN for a phase that the workload leaves out. */
    uint32_t repeat;
    float prefill_rates[SPEED_MAX_REPEAT], decode_rates[SPEED_MAX_REPEAT];
} benchmark;

/* Loads the model and warms it up. Close *bench whatever the result. */
sb_status speed_open(model_settings settings, const workload *work, benchmark *bench,
                     sb_error *error);
void speed_close(benchmark *bench);

/* Replaces the rates by those of `repeat` new runs. */
sb_status speed_measure(benchmark *bench, uint32_t repeat, sb_error *error);

/* The median of the runs, between the slowest and the fastest. */
estimate speed_median(const float *rates, uint32_t count);

/* NULL without memory. */
json_t *speed_json(const benchmark *bench);

#endif
