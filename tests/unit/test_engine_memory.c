/* What the engine keeps for sliding and recurrent layers, on every family that has them. */
#include "base/random.h"
#include "engine/budget.h"
#include "model/forward.h"
#include "support/engines.h"

#ifdef SB_SANITIZED
enum { SEEDS = 1 };
#else
enum { SEEDS = 2 };
#endif

static sb_kv_shape shape_of(sb_arch arch) {
    rig *owner = rig_create(arch, SB_TYPE_Q8_0, SB_NUMERICS_1);
    sb_kv_shape shape = sb_model_kv_shape(owner->model);
    rig_free(owner);
    return shape;
}

/* Calls it for each family with such units, of which there must be one. */
static void for_families_with(sb_kv_kind kind, void (*check)(sb_arch arch)) {
    size_t count = 0;
    for (sb_arch arch = 0; arch < SB_DECODER_ARCH_COUNT; arch++) {
        sb_kv_shape shape = shape_of(arch);
        if (sb_kv_bytes(&shape, kind)) {
            check(arch);
            count++;
        }
    }
    assert_true(count > 0);
}

static void check_bounded_memory(sb_arch arch) {
    enum { CHUNK = 64 };
    rig *owner = rig_create(arch, SB_TYPE_Q8_0, SB_NUMERICS_1);
    sb_kv_shape shape = sb_model_kv_shape(owner->model);
    sb_request request = rig_request(owner, 0, 600, 40);
    sb_engine *engine = rig_engine(owner, (sb_engine_options){.prefill_chunk = CHUNK});
    sb_job *job = submit_request(engine, request);
    uint64_t peak = 0;
    while (sb_engine_step(engine)) {
        sb_engine_counters now = sb_engine_read_counters(engine);
        uint64_t in_pages =
            now.kv_tokens_in_use / SB_PAGE_TOKENS * sb_kv_bytes(&shape, SB_KV_PAGES);
        peak = SB_MAX(peak, now.kv_bytes_in_use - in_pages);
    }
    peak -= sb_kv_bytes(&shape, SB_KV_STATES);
    uint64_t tokens = peak / sb_kv_bytes(&shape, SB_KV_WINDOWS) * SB_PAGE_TOKENS;
    assert_in_range(tokens, 1, sb_kv_widest_window(&shape) + CHUNK + SB_PAGE_TOKENS);
    assert_true(sb_digest_equal(wait_for_finish(job).digest, rig_alone(owner, request).digest));
    sb_job_free(job);
    sb_engine_free(engine);
    rig_free(owner);
}

TEST(test_sliding_layers_hold_only_their_window) {
    for_families_with(SB_KV_WINDOWS, check_bounded_memory);
}

static rig *rig_with_window(uint32_t window) {
    sb_config config = sb_config_small(SB_ARCH_MISTRAL, SB_TYPE_Q8_0);
    config.window = window;
    config.max_context = 1 << 24;
    return rig_of_config(config, SB_TYPE_Q8_0, SB_NUMERICS_1);
}

/* The bytes of window pages that the cache may keep. */
static uint64_t cached_windows(uint32_t window, sb_engine_options asked) {
    rig *owner = rig_with_window(window);
    sb_engine *engine = rig_engine(owner, asked);
    sb_engine_options options = sb_engine_describe(engine)->options;
    sb_kv_shape shape = sb_model_kv_shape(owner->model);
    sb_error error;
    sb_budget budget;
    assert_ok(sb_budget_settle(owner->model, &asked, &options, &budget, &error));
    sb_engine_free(engine);
    rig_free(owner);
    return budget.idle_limits[SB_KV_WINDOWS] * sb_kv_bytes(&shape, SB_KV_WINDOWS);
}

TEST(test_a_wide_window_at_most_doubles_the_default_cache) {
    assert_in_range(cached_windows(1 << 22, (sb_engine_options){0}), 256 << 20, 512 << 20);
}

TEST(test_a_small_batch_leaves_a_chosen_pool_as_many_cached_windows) {
    enum { WINDOW = 1 << 14, TOKENS = 1 << 20 };
    assert_int_equal(
        cached_windows(WINDOW, (sb_engine_options){.kv_tokens = TOKENS, .max_batch = 1}),
        cached_windows(WINDOW, (sb_engine_options){.kv_tokens = TOKENS}));
}

TEST(test_the_widest_window_that_a_config_can_state_works) {
    rig *widest = rig_with_window(UINT32_MAX - 500), *wide = rig_with_window(RIG_TEXT_TOKENS);
    sb_trial_entry entry = {.request = rig_request(wide, 0, 400, 2)};
    sb_answer expected = rig_alone(wide, entry.request);
    rig_run(widest, (sb_engine_options){.max_batch = 1, .no_prefix_cache = true}, &entry, 1);
    assert_true(same_answer(&entry.answers[0], &expected));
    rig_free(widest);
    rig_free(wide);
}

enum { BRANCHES = 5, ARRIVALS = 10, TRUNK = 420, LONGEST = TRUNK + 90 };

/* Texts that part from one trunk at random places. */
static void grow_branches(rig *owner, uint64_t *random, sb_token (*texts)[LONGEST],
                          sb_trial_entry *branches) {
    for (size_t i = 0; i < BRANCHES; i++) {
        uint32_t shared = TRUNK - sb_random_below(random, i % 2 ? TRUNK : 100);
        uint32_t own = 1 + sb_random_below(random, 40);
        memcpy(texts[i], owner->texts[0], shared * sizeof(sb_token));
        memcpy(texts[i] + shared, owner->texts[1] + i, own * sizeof(sb_token));
        sb_request *request = &branches[i].request;
        *request = rig_request(owner, 0, shared + own, 40);
        request->prompt = texts[i];
        request->sampling.frequency_penalty = 0.5f;
        make_repetitive(request);
        request->choices = i == 1 ? 3 : 1;
        request->sampling.temperature = (float)(i % 2);
        if (i == 2) {
            request->prompt_logprobs = 0;
            request->score_from = shared;
        }
    }
    rig_run(owner, sb_trial_alone(owner->compute), branches, BRANCHES);
}

static size_t run_branches(rig *owner, uint64_t *random, const sb_trial_entry *branches) {
    sb_trial_entry entries[ARRIVALS];
    sb_token guesses[ARRIVALS][SB_TRIAL_TOKENS];
    size_t origins[ARRIVALS], differing = 0;
    for (uint32_t i = 0, step = 0; i < ARRIVALS; i++, step += sb_random_below(random, 25)) {
        const sb_trial_entry *alone = &branches[origins[i] = sb_random_below(random, BRANCHES)];
        entries[i] = (sb_trial_entry){.request = alone->request, .arrival_step = step};
        if (i % 3 || alone->request.choices > 1)
            continue;
        entries[i].request.proposed = memcpy(guesses[i], alone->answers[0].tokens, sizeof *guesses);
        entries[i].request.proposed_count = alone->answers[0].token_count;
        entries[i].request.verify = i % 2;
        if (!entries[i].request.verify)
            guesses[i][sb_random_below(random, 30)] = 0;
    }
    sb_engine_options options = {.max_batch = 2 + sb_random_below(random, 4),
                                 .prefill_chunk = 20 + sb_random_below(random, 300),
                                 .kv_tokens = LONGEST + sb_random_below(random, 100)};
    rig_run(owner, options, entries, ARRIVALS);
    assert_int_equal(owner->counters.kv_bytes_in_use, 0);
    for (size_t i = 0; i < ARRIVALS; i++)
        for (size_t j = 0; j < entries[i].request.choices; j++)
            differing += !same_answer(&entries[i].answers[j], &branches[origins[i]].answers[j]);
    return differing;
}

/* It goes on until every mechanism has been used, or an answer differs. */
static size_t branching_schedules(rig *owner) {
    uint64_t random = 1, preemptions = 0, rejected = 0, accepted = 0, wrong = 0, resumed = 0;
    sb_token texts[BRANCHES][LONGEST];
    sb_trial_entry branches[BRANCHES] = {0};
    grow_branches(owner, &random, texts, branches);
    bool has_state = sb_model_describe(owner->model)->state_bytes;
    for (size_t i = 0; i < SEEDS || !(preemptions && rejected && accepted && wrong && resumed);
         i++) {
        require(i < 30);
        size_t differing = run_branches(owner, &random, branches);
        if (differing)
            return differing;
        const sb_engine_counters *run = &owner->counters;
        preemptions += run->preemptions;
        rejected += run->draft_tokens_rejected;
        accepted += run->draft_tokens_accepted;
        wrong += run->proposed_tokens_rejected;
        resumed += has_state ? run->snapshots_restored : run->prefix_cache_hit_tokens;
    }
    return 0;
}

static void check_schedules(sb_arch arch) {
    assert_only_drift_differs(arch, SB_TYPE_F32, branching_schedules);
}

TEST(test_texts_that_branch_in_and_out_of_a_window_get_the_answers_of_runs_alone) {
    check_schedules(SB_ARCH_GEMMA3);
    check_schedules(SB_ARCH_MISTRAL);
}

TEST(test_snapshots_drafts_and_preemption_give_the_answers_of_runs_alone) {
    for_families_with(SB_KV_STATES, check_schedules);
}

static sb_event run_request(sb_engine *engine, sb_request request) {
    sb_job *job = submit_request(engine, request);
    sb_event finish = wait_for_finish(job);
    sb_job_free(job);
    return finish;
}

static void check_shared_start(sb_arch arch) {
    enum { SHARED = 2000, LENGTH = SHARED + 40 };
    rig *owner = rig_create(arch, SB_TYPE_Q8_0, SB_NUMERICS_1);
    sb_engine *engine = rig_engine(owner, (sb_engine_options){0});
    sb_token text[LENGTH];
    sb_random_tokens(1, SB_SMALL_VOCABULARY, text, LENGTH);
    sb_request request = rig_request(owner, 0, LENGTH, 4);
    request.prompt = text;
    assert_int_equal(run_request(engine, request).cached_tokens, 0);

    text[SHARED] = !text[SHARED];
    uint64_t rows = sb_engine_read_counters(engine).computed_rows;
    sb_event second = run_request(engine, request);
    assert_in_range(sb_engine_read_counters(engine).computed_rows - rows, 1, 299);
    assert_true(sb_digest_equal(second.digest, rig_alone(owner, request).digest));

    text[SHARED] = 2;
    assert_int_equal(run_request(engine, request).cached_tokens, SHARED);

    request.prompt_count = 300;
    request.cache_scope.low = 1;
    assert_int_equal(run_request(engine, request).cached_tokens, 0);
    sb_engine_free(engine);
    rig_free(owner);
}

TEST(test_a_shared_start_is_not_computed_again_within_its_scope) {
    for_families_with(SB_KV_STATES, check_shared_start);
}

static void check_verification(sb_arch arch) {
    rig *owner = rig_create(arch, SB_TYPE_Q8_0, SB_NUMERICS_1);
    sb_trial_entry entry = {.request = rig_request(owner, 0, 50, SB_TRIAL_TOKENS)};
    sb_answer alone = rig_alone(owner, entry.request);
    entry.request.proposed = alone.tokens;
    entry.request.proposed_count = alone.token_count;
    entry.request.verify = true;
    rig_run(owner, (sb_engine_options){0}, &entry, 1);
    assert_true(same_answer(&entry.answers[0], &alone));
    assert_int_equal(owner->counters.steps, 1);
    rig_free(owner);
}

TEST(test_a_verification_takes_one_pass) {
    for_families_with(SB_KV_STATES, check_verification);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sliding_layers_hold_only_their_window),
        cmocka_unit_test(test_a_wide_window_at_most_doubles_the_default_cache),
        cmocka_unit_test(test_a_small_batch_leaves_a_chosen_pool_as_many_cached_windows),
        cmocka_unit_test(test_the_widest_window_that_a_config_can_state_works),
        cmocka_unit_test(
            test_texts_that_branch_in_and_out_of_a_window_get_the_answers_of_runs_alone),
        cmocka_unit_test(test_snapshots_drafts_and_preemption_give_the_answers_of_runs_alone),
        cmocka_unit_test(test_a_shared_start_is_not_computed_again_within_its_scope),
        cmocka_unit_test(test_a_verification_takes_one_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
