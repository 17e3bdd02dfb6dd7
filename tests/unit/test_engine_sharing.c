/* What clients of one engine share, which is the batch and the pool, and what they do not. */
#include "support/engines.h"

enum { BATCH = 8, ANSWER = 60 };

static const sb_engine_options small_batch = {.max_batch = BATCH, .speculate = SB_NO_SPECULATION};

static int create_rig(void **state) {
    *state = rig_create(SB_ARCH_LLAMA, SB_TYPE_BF16, SB_NUMERICS_1);
    return 0;
}

static int free_rig(void **state) {
    rig_free(*state);
    return 0;
}

static sb_request sampled(const rig *self, size_t text, size_t prompt_count, int64_t seed) {
    sb_request request = rig_request(self, text, prompt_count, ANSWER);
    request.sampling.temperature = 1;
    request.sampling.seed = seed;
    return request;
}

static size_t steps_to_a_newcomers_token(const rig *self, sb_engine *engine, size_t head_start) {
    for (size_t i = 0; i < head_start; i++)
        require(sb_engine_step(engine));
    sb_job *job = submit_request(engine, rig_request(self, 2, 12, 1));
    size_t steps = 0;
    for (sb_event event; !sb_job_poll(job, &event); steps++)
        require(sb_engine_step(engine));
    sb_job_free(job);
    return steps;
}

TEST(test_a_newcomer_does_not_wait_for_the_choices_of_one_request) {
    rig *self = *state;
    static const uint32_t pools[] = {0, 256, 96};
    for (size_t i = 0; i < SB_COUNT(pools); i++) {
        sb_engine_options options = small_batch;
        options.kv_tokens = pools[i];
        sb_engine *engine = rig_engine(self, options);
        sb_request request = sampled(self, 0, 10, 0);
        request.choices = 64;
        sb_job *job = submit_request(engine, request);
        assert_int_equal(steps_to_a_newcomers_token(self, engine, 5), 1);
        sb_job_free(job);
        sb_engine_free(engine);
    }
}

static size_t steps_behind_500_jobs(const rig *self, uint64_t group) {
    sb_engine *engine = rig_engine(self, small_batch);
    sb_job *jobs[500];
    for (size_t i = 0; i < SB_COUNT(jobs); i++) {
        sb_request request = rig_request(self, 0, 2, 2);
        request.group = group;
        jobs[i] = submit_request(engine, request);
    }
    size_t steps = steps_to_a_newcomers_token(self, engine, 3);
    for (size_t i = 0; i < SB_COUNT(jobs); i++)
        sb_job_free(jobs[i]);
    sb_engine_free(engine);
    return steps;
}

TEST(test_the_jobs_of_a_group_wait_as_one_and_others_in_order_of_arrival) {
    assert_int_equal(steps_behind_500_jobs(*state, 7), 1);
    assert_true(steps_behind_500_jobs(*state, 0) > 500 / BATCH);
}

TEST(test_a_newcomer_does_not_wait_for_a_prompt_that_will_fill_the_pool) {
    rig *self = *state;
    sb_engine *engine =
        rig_engine(self, (sb_engine_options){.prefill_chunk = 32, .kv_tokens = 896});
    sb_job *job = submit_request(engine, rig_request(self, 0, 896, 1));
    assert_int_equal(steps_to_a_newcomers_token(self, engine, 2), 1);
    assert_int_equal(wait_for_finish(job).reason, SB_FINISH_LENGTH);
    assert_int_equal(sb_engine_read_counters(engine).computed_rows, 896 + 12);
    sb_job_free(job);
    sb_engine_free(engine);
}

static size_t groups_that_displace_each_other(rig *self) {
    enum { COUNT = 15 };
    sb_trial_entry entries[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        entries[i] = (sb_trial_entry){.request = sampled(self, i % RIG_TEXTS, 20 + i, (int64_t)i),
                                      .arrival_step = 9 * (i / 5)};
        entries[i].request.group = 1 + i / 5;
    }
    rig_run(self, (sb_engine_options){.max_batch = 5}, entries, COUNT);
    assert_true(self->counters.preemptions >= 3);
    size_t differing = 0;
    for (size_t i = 0; i < COUNT; i++) {
        sb_answer alone = rig_alone(self, entries[i].request);
        differing += !same_answer(&entries[i].answers[0], &alone);
    }
    return differing;
}

TEST(test_giving_up_a_place_changes_no_answer) {
    assert_only_drift_differs(SB_ARCH_LLAMA, SB_TYPE_BF16, groups_that_displace_each_other);
}

static uint32_t cached_tokens(sb_engine *engine, sb_request request, sb_digest scope) {
    request.cache_scope = scope;
    sb_job *job = submit_request(engine, request);
    uint32_t cached = wait_for_finish(job).cached_tokens;
    sb_job_free(job);
    return cached;
}

TEST(test_a_prefix_is_found_only_in_its_own_scope) {
    rig *self = *state;
    sb_engine *engine = rig_engine(self, small_batch);
    static const sb_digest scopes[] = {{0, 0}, {0, 1}, {1, 0}, {0, 2}};
    for (size_t i = 0; i < 2 * SB_COUNT(scopes); i++)
        assert_int_equal(cached_tokens(engine, rig_request(self, 0, 70, 1), scopes[i % 4]),
                         i < SB_COUNT(scopes) ? 0 : 69);
    sb_engine_free(engine);
}

TEST(test_equal_prompts_of_two_scopes_neither_wait_for_each_other_nor_share_pages) {
    rig *self = *state;
    sb_trial_entry entries[2] = {{.request = rig_request(self, 0, 70, 1)}};
    entries[1] = entries[0];
    entries[1].request.cache_scope.high = 1;
    rig_run(self, small_batch, entries, 2);
    assert_int_equal(self->counters.steps, 1);
    assert_int_equal(self->counters.computed_rows, 140);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_newcomer_does_not_wait_for_the_choices_of_one_request),
        cmocka_unit_test(test_the_jobs_of_a_group_wait_as_one_and_others_in_order_of_arrival),
        cmocka_unit_test(test_a_newcomer_does_not_wait_for_a_prompt_that_will_fill_the_pool),
        cmocka_unit_test(test_giving_up_a_place_changes_no_answer),
        cmocka_unit_test(test_a_prefix_is_found_only_in_its_own_scope),
        cmocka_unit_test(
            test_equal_prompts_of_two_scopes_neither_wait_for_each_other_nor_share_pages),
    };
    return cmocka_run_group_tests(tests, create_rig, free_rig);
}
