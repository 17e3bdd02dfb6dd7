/* The parts of `bench`: timing the engine's steps, and the report. */
#ifndef SB_CLI_BENCH_H
#define SB_CLI_BENCH_H

#include "models/session.h"

enum { BENCH_MAX_REPEAT = 100, BENCH_MAX_PARALLEL = 1024 };

typedef struct {
    uint32_t prompt, generate, parallel, depth;
    double temperature, top_p;
} workload;

typedef struct {
    sb_engine *engine;
    sb_request request; /* what every stream has in common */
    uint32_t vocabulary_size;
    sb_token *prompts; /* [parallel][row_length] */
    size_t row_length;
    uint64_t random, serial;
    uint64_t peak_kv_tokens, prefill_cache_hits;
    uint32_t repeat;
    float prefill_rates[BENCH_MAX_REPEAT], decode_rates[BENCH_MAX_REPEAT];
} benchmark;

/* Of one stream, with the depth. */
size_t bench_prompt_length(const workload *work);

/* Makes a short run, and computes the untimed tokens of the depth. */
sb_status bench_warm_up(benchmark *bench, const workload *work, sb_error *error);

/* Sets the two rates of `round`, with NaN for a phase that the workload leaves out. */
sb_status bench_measure(benchmark *bench, const workload *work, uint32_t round, sb_error *error);

/* NULL without memory. */
json_t *bench_json(const model_session *session, const benchmark *bench, const workload *work);
void bench_print(const model_session *session, const benchmark *bench, const workload *work);

#endif
