#include "cli/bench.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"

#include <math.h>

enum { WARM_UP_PROMPT = 64, WARM_UP_GENERATE = 4 };

typedef struct {
    uint64_t tokens;
    double seconds;
} timing;

typedef struct {
    timing all;    /* every step, and every row that it computed */
    timing decode; /* the steps that held no prompt row */
} phase_times;

size_t bench_prompt_length(const workload *work) {
    return SB_MAX((size_t)work->depth + work->prompt, 1);
}

/* The first token is a serial number, so that no stretch begins like an earlier one. */
static void draw_tokens(benchmark *bench, uint32_t streams, size_t start, size_t end) {
    for (size_t stream = 0; stream < streams && start < end; stream++) {
        sb_token *tokens = bench->prompts + stream * bench->row_length;
        tokens[start] = (sb_token)(bench->serial++ % bench->vocabulary_size);
        for (size_t i = start + 1; i < end; i++)
            tokens[i] = (sb_token)sb_random_below(&bench->random, bench->vocabulary_size);
    }
}

/* Reports whether the job's first token was among its events: that step was not pure decoding. */
static sb_status drain(sb_job *job, size_t prompt_count, bool *began, sb_error *error) {
    sb_event event;
    while (sb_job_poll(job, &event)) {
        *began |= event.kind == SB_EVENT_TOKEN && event.position == prompt_count;
        if (event.kind == SB_EVENT_FINISH && event.reason == SB_FINISH_ERROR)
            return SB_FAIL(error, event.error->status, "%s", event.error->message);
    }
    return SB_OK;
}

static sb_status time_steps(benchmark *bench, sb_job **jobs, uint32_t streams, size_t prompt_count,
                            phase_times *times, sb_error *error) {
    sb_engine_counters before = sb_engine_read_counters(bench->engine);
    for (double start = sb_clock_seconds(); sb_engine_step(bench->engine);) {
        bool began = false;
        for (uint32_t i = 0; i < streams; i++)
            SB_TRY(drain(jobs[i], prompt_count, &began, error));
        double now = sb_clock_seconds();
        sb_engine_counters after = sb_engine_read_counters(bench->engine);
        uint64_t rows = after.computed_rows - before.computed_rows;
        times->all.tokens += rows;
        times->all.seconds += now - start;
        uint64_t generated = after.generated_tokens - before.generated_tokens;
        uint64_t wasted = after.draft_tokens_rejected - before.draft_tokens_rejected;
        if (!began && rows == generated + wasted) {
            times->decode.tokens += generated;
            times->decode.seconds += now - start;
        }
        bench->peak_kv_tokens = SB_MAX(bench->peak_kv_tokens, after.kv_tokens_in_use);
        before = after;
        start = now;
    }
    return SB_OK;
}

/* Runs every stream's first `prompt_count` tokens, and then `decode_steps` more. */
static sb_status run_phase(benchmark *bench, uint32_t streams, size_t prompt_count,
                           uint32_t decode_steps, phase_times *times, sb_error *error) {
    sb_job *jobs[BENCH_MAX_PARALLEL] = {0};
    sb_request request = bench->request;
    request.prompt_count = prompt_count;
    request.max_tokens = decode_steps + 1;
    sb_status status = SB_OK;
    for (uint32_t i = 0; i < streams && status == SB_OK; i++) {
        request.prompt = bench->prompts + i * bench->row_length;
        status = sb_engine_submit(bench->engine, &request, &jobs[i], error);
    }
    *times = (phase_times){0};
    if (status == SB_OK)
        status = time_steps(bench, jobs, streams, prompt_count, times, error);
    for (uint32_t i = 0; i < streams; i++)
        sb_job_free(jobs[i]);
    return status;
}

static float rate(timing measured) {
    return measured.tokens ? (float)((double)measured.tokens / measured.seconds) : NAN;
}

/* After the first time, this finds its tokens in the prefix cache. */
static sb_status fill_depth(benchmark *bench, const workload *work, sb_error *error) {
    phase_times times;
    return work->depth ? run_phase(bench, work->parallel, work->depth, 0, &times, error) : SB_OK;
}

/* Each phase leaves its tokens in the prefix cache for the next, so that prefill and decode are
 * timed apart even with many streams. The timed prompt is new every time, and only rows that were
 * computed count. */
sb_status bench_measure(benchmark *bench, const workload *work, uint32_t round, sb_error *error) {
    phase_times times;
    size_t length = bench_prompt_length(work);
    draw_tokens(bench, work->parallel, work->depth, length);
    SB_TRY(fill_depth(bench, work, error));
    bench->prefill_rates[round] = bench->decode_rates[round] = NAN;
    if (work->prompt) {
        SB_TRY(run_phase(bench, work->parallel, length, 0, &times, error));
        bench->prefill_rates[round] = rate(times.all);
        bench->prefill_cache_hits = work->parallel * length - times.all.tokens;
    }
    if (work->generate) {
        SB_TRY(run_phase(bench, work->parallel, length, work->generate, &times, error));
        bench->decode_rates[round] = rate(times.decode);
    }
    return SB_OK;
}

sb_status bench_warm_up(benchmark *bench, const workload *work, sb_error *error) {
    workload small = {.prompt = SB_MIN(work->prompt, WARM_UP_PROMPT),
                      .generate = SB_MIN(work->generate, WARM_UP_GENERATE),
                      .parallel = 1};
    SB_TRY(bench_measure(bench, &small, 0, error));
    draw_tokens(bench, work->parallel, 0, work->depth);
    return fill_depth(bench, work, error);
}
