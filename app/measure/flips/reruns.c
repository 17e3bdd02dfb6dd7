/* An endpoint beside itself, and with --reference beside a local model that samples. */
#include "measure/flips/fliprate.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/util.h"
#include "files/report_values.h"
#include "measure/endpoint/endpoint.h"
#include "measure/flips/background_temperature.h"
#include "measure/inputs/prompts.h"

#include <string.h>

enum {
    DEFAULT_RUNS = 8,
    DEFAULT_MAX_TOKENS = 128,
    DEFAULT_CONCURRENCY = 8,
    LOCAL_CONCURRENCY = 64,
    TOP_LOGPROBS = 5, /* enough to find one run's top two again in the other */
    LOAD_LEVELS = 4,  /* the whole concurrency, a half, a quarter and an eighth */
};

typedef struct {
    endpoint *target;
    json_t *prompts; /* an array, as in measure/inputs/prompts.h */
    uint32_t runs, max_tokens;
    uint32_t concurrency; /* the most requests in flight */
} rerun_plan;

typedef struct {
    const rerun_plan *plan;
    size_t prompts;
    size_t *order; /* the prompt of each query */
    uint64_t random;
    endpoint_answer *earlier; /* the last round's answers, by prompt */
    sb_digest *hashes;        /* `runs` for each prompt */
} rerun_state;

static sb_digest answer_hash(const endpoint_answer *answer) {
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

static void shuffle_queries(rerun_state *state, endpoint_query *queries) {
    for (size_t i = 0; i < state->prompts; i++) {
        size_t place = sb_random_below(&state->random, (uint32_t)i + 1);
        state->order[i] = state->order[place];
        state->order[place] = i;
    }
    for (size_t i = 0; i < state->prompts; i++)
        queries[i] =
            (endpoint_query){.prompt = json_array_get(state->plan->prompts, state->order[i]),
                             .max_tokens = state->plan->max_tokens,
                             .top_logprobs = TOP_LOGPROBS,
                             .must_repeat = true};
}

static sb_status observe_round(rerun_state *state, uint32_t run, gap_log *log, sb_error *error) {
    const rerun_plan *plan = state->plan;
    size_t load = SB_MIN(plan->concurrency, state->prompts);
    endpoint_round round = {.count = state->prompts,
                            .concurrency = (uint32_t)sb_divide_up(load, 1u << run % LOAD_LEVELS)};
    sb_status status = endpoint_round_allocate(&round, error);
    if (status == SB_OK) {
        shuffle_queries(state, round.queries);
        status = endpoint_ask(plan->target, &round, error);
    }
    endpoint_answer *answers = round.answers;
    bool only_samples = endpoint_describe(plan->target).only_samples;
    for (size_t i = 0; status == SB_OK && i < state->prompts; i++) {
        size_t prompt = state->order[i];
        endpoint_answer earlier = state->earlier[prompt];
        if (only_samples) /* The gap between the top two says nothing about a sample. */
            answers[i].token_count = 0;
        if (run && !answers_share_backend(&earlier, &answers[i]))
            log->across_backends++;
        if (run)
            status = gap_group_add_answers(&log->groups[prompt], &earlier, &answers[i], error);
        state->hashes[prompt * plan->runs + run] = answer_hash(&answers[i]);
        state->earlier[prompt] = answers[i];
        answers[i] = earlier;
    }
    endpoint_round_free(&round);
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

/* Runs every prompt at temperature 0, a round at a time, in a new order and under another load each
 * round. Each answer is paired with the one before it, in one group of `log` for each prompt.
 *
 * agreeing[i] gets the number of runs that gave prompt i's commonest answer. After a failure, the
 * log holds the rounds that were finished. */
static sb_status rerun_all(const rerun_plan *plan, gap_log *log, uint32_t *agreeing,
                           sb_error *error) {
    size_t prompts = json_array_size(plan->prompts);
    rerun_state state = {.plan = plan,
                         .prompts = prompts,
                         .order = sb_alloc_zeroed(prompts, sizeof(size_t)),
                         .earlier = sb_alloc_zeroed(prompts, sizeof(endpoint_answer)),
                         .hashes = sb_alloc(prompts, plan->runs * sizeof(sb_digest))};
    sb_status status = state.order && state.earlier && state.hashes
                           ? add_groups(plan->prompts, log, error)
                           : SB_FAIL_NOMEM(error);
    for (uint32_t run = 0; status == SB_OK && run < plan->runs; run++)
        status = observe_round(&state, run, log, error);
    if (status == SB_OK)
        count_agreeing(plan, state.hashes, agreeing);
    sb_free(state.order);
    answers_free(state.earlier, prompts);
    sb_free(state.hashes);
    return status;
}

/* An agreement_sampler whose context is a rerun_plan. Each run has a seed of its own. */
static sb_status sample(void *context, double temperature, uint32_t *agreeing, sb_error *error) {
    const rerun_plan *plan = context;
    size_t count = json_array_size(plan->prompts) * plan->runs;
    endpoint_round round = {.count = count, .concurrency = plan->concurrency};
    sb_digest *hashes = sb_alloc(count, sizeof *hashes);
    sb_status status = hashes ? endpoint_round_allocate(&round, error) : SB_FAIL_NOMEM(error);
    for (size_t i = 0; status == SB_OK && i < count; i++)
        round.queries[i] = (endpoint_query){.prompt = json_array_get(plan->prompts, i / plan->runs),
                                            .temperature = temperature,
                                            .seed = (int64_t)i,
                                            .has_seed = true,
                                            .max_tokens = plan->max_tokens};
    endpoint_expect(plan->target, "sampling the reference", count);
    if (status == SB_OK)
        status = endpoint_ask(plan->target, &round, error);
    for (size_t i = 0; status == SB_OK && i < count; i++)
        hashes[i] = answer_hash(&round.answers[i]);
    if (status == SB_OK)
        count_agreeing(plan, hashes, agreeing);
    endpoint_round_free(&round);
    sb_free(hashes);
    return status;
}

/* Defaults give way to --max-requests: fewer runs first, then fewer of the built-in prompts. */
static sb_status make_plan(const fliprate_options *options, uint32_t max_requests, rerun_plan *plan,
                           sb_error *error) {
    uint32_t budget = max_requests ? max_requests : UINT32_MAX;
    size_t built_in = SB_MIN(PROMPTS_BUILT_IN, SB_MAX(budget / SB_MAX(options->runs, 2), 1));
    SB_TRY(prompts_read(options->prompts, built_in, &plan->prompts, error));
    size_t affordable = SB_MAX(budget / json_array_size(plan->prompts), 2);
    plan->runs = options->runs ? options->runs : (uint32_t)SB_MIN(DEFAULT_RUNS, affordable);
    plan->max_tokens = options->max_tokens ? options->max_tokens : DEFAULT_MAX_TOKENS;
    plan->concurrency = options->concurrency ? options->concurrency : DEFAULT_CONCURRENCY;
    return SB_OK;
}

/* With a reference, the options of a local model are the reference's. */
static sb_status open_endpoints(const endpoint_options *where, const char *reference_model,
                                endpoint **target, endpoint **reference, sb_error *error) {
    if (!reference_model)
        return endpoint_new(where, target, error);
    if (where->local.numerics == SB_NUMERICS_DRIFT)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "a --reference must not vary by itself, as --numerics drift does");
    endpoint_options remote = *where;
    endpoint_options local = {
        .local = where->local, .raw = where->raw, .observer = where->observer};
    remote.local = (model_settings){.model = where->local.model};
    local.local.model = reference_model;
    SB_TRY(endpoint_new(&remote, target, error));
    return endpoint_new(&local, reference, error);
}

static json_t *background_json(const background_temperature *background, const char *reference) {
    json_t *trials = json_array();
    for (size_t i = 0; i < background->trial_count; i++) {
        const temperature_trial *trial = &background->trials[i];
        trials = report_append(trials, json_pack("{s:o, s:o, s:o}", "temperature",
                                                 report_number(trial->temperature), "distance",
                                                 report_number(trial->distance), "mean_agreement",
                                                 report_number(trial->mean_agreement)));
    }
    json_t *details =
        json_pack("{s:o, s:o, s:o, s:o}", "reference", report_string(reference, strlen(reference)),
                  "distance", report_number(background->distance), "mean_agreement",
                  report_number(background->mean_agreement), "trials", trials);
    return report_merge(statistics_json("background_temperature", background->temperature),
                        json_pack("{s:o}", "background_fit", details));
}

static sb_status add_background(const rerun_plan *observed, const uint32_t *agreeing,
                                endpoint *reference, const observer *to, json_t **setup,
                                sb_error *error) {
    rerun_plan plan = *observed;
    plan.target = reference;
    plan.concurrency = LOCAL_CONCURRENCY;
    background_search search = {.agreeing = agreeing,
                                .prompts = json_array_size(plan.prompts),
                                .runs = plan.runs,
                                .sample = sample,
                                .context = &plan};
    background_temperature background;
    if (background_temperature_estimate(&search, &background, error) != SB_OK) {
        sb_error_prefix(error, "the reference");
        return error->status;
    }
    endpoint_facts facts = endpoint_describe(reference);
    if (facts.raw != endpoint_describe(observed->target).raw)
        observer_note(to, "warning: one side continued the prompts and the other got them as a "
                          "chat; --raw makes both continue them");
    *setup = report_merge(*setup, background_json(&background, facts.model));
    return *setup ? SB_OK : SB_FAIL_NOMEM(error);
}

static json_t *setup_json(const rerun_plan *plan, const gap_log *log, size_t runs) {
    endpoint_facts facts = endpoint_describe(plan->target);
    const report_count counts[] = {{"runs", runs},
                                   {"max_tokens", plan->max_tokens},
                                   {"concurrency", plan->concurrency},
                                   {"requests", facts.requests},
                                   {"pairs_across_backends", log->across_backends},
                                   {0}};
    json_t *setup = json_pack("{s:o, s:o, s:b}", "url", report_string(facts.url, strlen(facts.url)),
                              "model", report_string(facts.model, strlen(facts.model)),
                              "only_seeded", facts.only_samples);
    return report_add_counts(setup, counts);
}

static sb_status observe(const rerun_plan *plan, uint32_t *agreeing, const observer *to,
                         gap_log *log, json_t **setup, sb_error *error) {
    SB_TRY(endpoint_begin(plan->target, json_array_size(plan->prompts) * plan->runs,
                          plan->max_tokens, error));
    sb_status status = rerun_all(plan, log, agreeing, error);
    size_t pairs = log->count ? log->groups[log->count - 1].count : 0;
    if (!pairs)
        return status;
    if (status != SB_OK)
        observer_note(to, "the report covers only the first %zu of %u runs", pairs + 1, plan->runs);
    return (*setup = setup_json(plan, log, pairs + 1)) ? status : SB_FAIL_NOMEM(error);
}

sb_status flips_observe_url(const endpoint_options *where, const fliprate_options *options,
                            gap_log *log, json_t **setup, sb_error *error) {
    rerun_plan plan = {0};
    endpoint *reference = NULL;
    SB_TRY(make_plan(options, where->max_requests, &plan, error));
    uint32_t *agreeing = sb_alloc(json_array_size(plan.prompts), sizeof *agreeing);
    sb_status status =
        agreeing ? open_endpoints(where, options->reference, &plan.target, &reference, error)
                 : SB_FAIL_NOMEM(error);
    if (status == SB_OK)
        status = observe(&plan, agreeing, where->observer, log, setup, error);
    if (status == SB_OK && reference) {
        if (options->save) /* in case the long search is killed; the last save reports a failure */
            gap_file_write(options->save, log, NULL);
        status = add_background(&plan, agreeing, reference, where->observer, setup, error);
    }
    sb_free(agreeing);
    endpoint_free(reference);
    endpoint_free(plan.target);
    json_decref(plan.prompts);
    return status;
}
