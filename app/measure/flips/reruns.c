#include "measure/flips/reruns.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/util.h"
#include "measure/inputs/prompts.h"

enum {
    TOP_LOGPROBS = 5, /* enough to find one run's top two again in the other */
    LOAD_LEVELS = 4,  /* the whole concurrency, a half, a quarter and an eighth */
};

typedef struct {
    const rerun_plan *plan;
    size_t prompts;
    endpoint_query *queries;
    size_t *order; /* the prompt of each query */
    uint64_t random;
    completion *earlier; /* the last round's answers, by prompt */
    sb_digest *hashes;   /* `runs` for each prompt */
} watcher;

static sb_digest answer_hash(const completion *answer) {
    return sb_hash(answer->output.bytes, answer->output.length);
}

static void count_agreeing(const rerun_plan *plan, const sb_digest *hashes, uint32_t *agreeing) {
    for (size_t prompt = 0; prompt < json_array_size(plan->prompts); prompt++) {
        const sb_digest *runs = hashes + prompt * plan->runs;
        agreeing[prompt] = 0;
        for (uint32_t i = 0; i + agreeing[prompt] < plan->runs; i++) {
            uint32_t same = 0;
            for (uint32_t j = i; j < plan->runs; j++)
                same += sb_digest_equal(runs[i], runs[j]);
            agreeing[prompt] = SB_MAX(agreeing[prompt], same);
        }
    }
}

static void shuffle_queries(watcher *state) {
    for (size_t i = 0; i < state->prompts; i++) {
        size_t place = sb_random_below(&state->random, (uint32_t)i + 1);
        state->order[i] = state->order[place];
        state->order[place] = i;
    }
    for (size_t i = 0; i < state->prompts; i++)
        state->queries[i] =
            (endpoint_query){.prompt = json_array_get(state->plan->prompts, state->order[i]),
                             .max_tokens = state->plan->max_tokens,
                             .top_logprobs = TOP_LOGPROBS,
                             .must_repeat = true};
}

static sb_status observe_round(watcher *state, uint32_t run, gap_log *log, sb_error *error) {
    const rerun_plan *plan = state->plan;
    shuffle_queries(state);
    size_t load = SB_MIN(plan->concurrency, state->prompts);
    endpoint_round round = {.queries = state->queries,
                            .count = state->prompts,
                            .concurrency = (uint32_t)sb_divide_up(load, 1u << run % LOAD_LEVELS)};
    completion *answers = sb_alloc_zeroed(state->prompts, sizeof *answers);
    sb_status status =
        answers ? endpoint_ask(plan->target, &round, answers, error) : SB_FAIL_NOMEM(error);
    bool only_samples = endpoint_describe(plan->target).only_samples;
    for (size_t i = 0; status == SB_OK && i < state->prompts; i++) {
        size_t prompt = state->order[i];
        completion earlier = state->earlier[prompt];
        if (only_samples) /* The gap between the top two says nothing about a sample. */
            answers[i].token_count = 0;
        if (run && !same_backend(&earlier, &answers[i]))
            log->across_backends++;
        if (run)
            status = gap_group_add_answers(&log->groups[prompt], &earlier, &answers[i], error);
        state->hashes[prompt * plan->runs + run] = answer_hash(&answers[i]);
        state->earlier[prompt] = answers[i];
        answers[i] = earlier;
    }
    completions_free(answers, state->prompts);
    return status;
}

/* The number keeps prompts apart that end alike. */
static sb_status add_groups(const json_t *prompts, gap_log *log, sb_error *error) {
    sb_status status = SB_OK;
    for (size_t i = 0; status == SB_OK && i < json_array_size(prompts); i++) {
        sb_buffer name = {0};
        sb_buffer_printf(&name, "%zu: %s", i + 1, prompt_text(json_array_get(prompts, i)));
        status = name.failed ? SB_FAIL_NOMEM(error) : gap_log_add_group(log, name.bytes, error);
        sb_buffer_free(&name);
    }
    return status;
}

sb_status reruns_observe(const rerun_plan *plan, gap_log *log, uint32_t *agreeing,
                         sb_error *error) {
    size_t prompts = json_array_size(plan->prompts);
    watcher state = {.plan = plan,
                      .prompts = prompts,
                      .queries = sb_alloc(prompts, sizeof(endpoint_query)),
                      .order = sb_alloc_zeroed(prompts, sizeof(size_t)),
                      .earlier = sb_alloc_zeroed(prompts, sizeof(completion)),
                      .hashes = sb_alloc(prompts, plan->runs * sizeof(sb_digest))};
    sb_status status = state.queries && state.order && state.earlier && state.hashes
                           ? add_groups(plan->prompts, log, error)
                           : SB_FAIL_NOMEM(error);
    for (uint32_t run = 0; status == SB_OK && run < plan->runs; run++)
        status = observe_round(&state, run, log, error);
    if (status == SB_OK)
        count_agreeing(plan, state.hashes, agreeing);
    sb_free(state.queries);
    sb_free(state.order);
    completions_free(state.earlier, prompts);
    sb_free(state.hashes);
    return status;
}

static sb_status sample_hashes(const rerun_plan *plan, const endpoint_round *round,
                               sb_digest *hashes, sb_error *error) {
    completion *answers = sb_alloc_zeroed(round->count, sizeof *answers);
    if (!answers)
        return SB_FAIL_NOMEM(error);
    sb_status status = endpoint_ask(plan->target, round, answers, error);
    for (size_t i = 0; status == SB_OK && i < round->count; i++)
        hashes[i] = answer_hash(&answers[i]);
    completions_free(answers, round->count);
    return status;
}

sb_status reruns_sample(void *context, double temperature, uint32_t *agreeing, sb_error *error) {
    const rerun_plan *plan = context;
    size_t count = json_array_size(plan->prompts) * plan->runs;
    endpoint_query *queries = sb_alloc(count, sizeof *queries);
    sb_digest *hashes = sb_alloc(count, sizeof *hashes);
    sb_status status = queries && hashes ? SB_OK : SB_FAIL_NOMEM(error);
    for (size_t i = 0; status == SB_OK && i < count; i++)
        queries[i] = (endpoint_query){.prompt = json_array_get(plan->prompts, i / plan->runs),
                                      .temperature = temperature,
                                      .seed = (int64_t)i,
                                      .has_seed = true,
                                      .max_tokens = plan->max_tokens};
    endpoint_round round = {.queries = queries, .count = count, .concurrency = plan->concurrency};
    endpoint_expect(plan->target, "sampling the reference", count);
    if (status == SB_OK)
        status = sample_hashes(plan, &round, hashes, error);
    if (status == SB_OK)
        count_agreeing(plan, hashes, agreeing);
    sb_free(queries);
    sb_free(hashes);
    return status;
}
