/* Jobs that embed: how they share steps, take turns, and end early. */
#include "samebits/embed.h"
#include "support/engines.h"

enum { MOST_INPUTS = 200 };

/* Input i is 1 to 29 tokens from position `first + i` of the rig's first text. */
static sb_job *submit_inputs(const rig *self, sb_engine *engine, size_t first, size_t count,
                             uint64_t group) {
    sb_embed_input inputs[MOST_INPUTS];
    for (size_t i = 0, at = first; i < count; i++, at++)
        inputs[i] = (sb_embed_input){.tokens = self->texts[0] + at, .token_count = 1 + at * 7 % 29};
    sb_embed_request request = {.inputs = inputs, .input_count = count, .group = group};
    sb_error error;
    sb_job *job;
    assert_ok(sb_embed_submit(engine, NULL, &request, NULL, &job, &error));
    return job;
}

static sb_digest alone(const rig *self, size_t input) {
    sb_engine *engine = rig_engine(self, (sb_engine_options){0});
    sb_job *job = submit_inputs(self, engine, input, 1, 0);
    assert_int_equal(wait_for_finish(job).reason, SB_FINISH_EMBEDDED);
    sb_digest digest = sb_job_embeddings(job)->digests[0];
    sb_job_free(job);
    sb_engine_free(engine);
    return digest;
}

static void free_idle(sb_engine *engine) {
    while (sb_engine_step(engine))
        continue;
    sb_engine_counters left = sb_engine_read_counters(engine);
    assert_int_equal(left.requests_running, 0);
    assert_int_equal(left.requests_waiting, 0);
    sb_engine_free(engine);
}

static size_t share_steps(rig *self) {
    enum { JOBS = 3, EACH = 7 };
    sb_engine *engine = rig_engine(self, (sb_engine_options){.prefill_chunk = 100});
    sb_job *jobs[JOBS];
    for (size_t i = 0; i < JOBS; i++)
        jobs[i] = submit_inputs(self, engine, i * EACH, EACH, 0);
    size_t different = 0;
    uint64_t tokens = 0;
    for (size_t i = 0; i < JOBS; i++) {
        assert_int_equal(wait_for_finish(jobs[i]).reason, SB_FINISH_EMBEDDED);
        const sb_embeddings *results = sb_job_embeddings(jobs[i]);
        for (size_t k = 0; k < EACH; k++)
            different += !sb_digest_equal(results->digests[k], alone(self, i * EACH + k));
        tokens += results->total_tokens;
        sb_job_free(jobs[i]);
    }
    sb_engine_counters counters = sb_engine_read_counters(engine);
    assert_int_equal(counters.computed_rows, tokens); /* no padding */
    assert_int_equal(counters.embedded_inputs, JOBS * EACH);
    assert_in_range(counters.steps, 2, 1 + tokens / 100);
    assert_int_equal(sb_engine_describe(engine)->kv_bytes, 0);
    free_idle(engine);
    return different;
}

TEST(test_jobs_share_steps_and_keep_their_bits) {
    assert_only_drift_differs(SB_ARCH_BERT, SB_TYPE_F32, share_steps);
}

TEST(test_a_small_job_passes_a_large_group_even_one_input_at_a_time) {
    rig *self = rig_create(SB_ARCH_BERT, SB_TYPE_F32, SB_NUMERICS_1);
    for (uint32_t max_batch = 1; max_batch <= 2; max_batch++) {
        sb_engine *engine = rig_engine(self, (sb_engine_options){.max_batch = max_batch});
        sb_job *jobs[] = {submit_inputs(self, engine, 0, MOST_INPUTS, 1),
                          submit_inputs(self, engine, 0, MOST_INPUTS, 1),
                          submit_inputs(self, engine, 0, 1, 2)};
        wait_for_finish(jobs[2]);
        assert_int_equal(sb_engine_read_counters(engine).steps, max_batch == 1 ? 9 : 1);
        for (size_t i = 0; i < SB_COUNT(jobs); i++)
            sb_job_free(jobs[i]);
        free_idle(engine);
    }
    rig_free(self);
}

TEST(test_a_cancelled_job_computes_no_more) {
    rig *self = rig_create(SB_ARCH_BERT, SB_TYPE_F32, SB_NUMERICS_1);
    for (uint64_t steps = 0; steps < 3; steps++) {
        sb_engine *engine = rig_engine(self, (sb_engine_options){.max_batch = 2});
        sb_job *job = submit_inputs(self, engine, 0, 4, 0);
        for (uint64_t i = 0; i < steps; i++)
            sb_engine_step(engine);
        assert_int_equal(sb_engine_read_counters(engine).requests_waiting, 4 - 2 * steps);
        sb_job_cancel(job);
        assert_int_equal(wait_for_finish(job).reason,
                         steps < 2 ? SB_FINISH_CANCELLED : SB_FINISH_EMBEDDED);
        assert_false(sb_job_wait(job, &(sb_event){0}));
        assert_int_equal(sb_engine_read_counters(engine).embedded_inputs, 2 * steps);
        sb_job_free(job);
        free_idle(engine);
    }
    rig_free(self);
}

TEST(test_one_failed_allocation_in_a_step_fails_at_most_one_job) {
    rig *self = rig_create(SB_ARCH_BERT, SB_TYPE_F32, SB_NUMERICS_1);
    sb_digest expected[] = {alone(self, 0), alone(self, 1)};
    long successes = 0;
    for (bool failed = true; failed; successes++) {
        sb_engine *engine = rig_engine(self, (sb_engine_options){0});
        sb_job *jobs[] = {submit_inputs(self, engine, 0, 3, 0),
                          submit_inputs(self, engine, 1, 3, 0)};
        fail_allocation_after(successes, false);
        sb_engine_step(engine);
        failed = restore_allocation();
        size_t lost = 0;
        for (size_t i = 0; i < SB_COUNT(jobs); i++) {
            sb_event end = wait_for_finish(jobs[i]);
            lost += end.error != NULL;
            assert_true(end.error
                            ? end.error->status == SB_ERR_NOMEM
                            : sb_digest_equal(sb_job_embeddings(jobs[i])->digests[0], expected[i]));
            sb_job_free(jobs[i]);
        }
        assert_in_range(lost, 0, failed);
        free_idle(engine);
    }
    assert_true(successes > 3);
    rig_free(self);
}

TEST(test_a_bad_input_is_refused_by_its_index) {
    rig *self = rig_create(SB_ARCH_BERT, SB_TYPE_F32, SB_NUMERICS_1);
    sb_engine *engine = rig_engine(self, (sb_engine_options){0});
    const sb_token ids[] = {1, SB_SMALL_VOCABULARY};
    sb_embed_input inputs[] = {{.tokens = ids, .token_count = 1},
                               {.tokens = ids, .token_count = 2}};
    sb_embed_request request = {.inputs = inputs, .input_count = 2};
    size_t refused;
    sb_job *job;
    sb_error error;
    assert_fails(sb_embed_submit(engine, NULL, &request, &refused, &job, &error), SB_ERR_ARGUMENT,
                 "267");
    assert_int_equal(refused, 1);
    inputs[0] = (sb_embed_input){.text = {"a", 1}};
    assert_fails(sb_embed_submit(engine, NULL, &request, &refused, &job, &error), SB_ERR_ARGUMENT,
                 "tokenizer");
    assert_int_equal(refused, 0);
    assert_null(job);
    free_idle(engine);
    rig_free(self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_jobs_share_steps_and_keep_their_bits),
        cmocka_unit_test(test_a_small_job_passes_a_large_group_even_one_input_at_a_time),
        cmocka_unit_test(test_a_cancelled_job_computes_no_more),
        cmocka_unit_test(test_one_failed_allocation_in_a_step_fails_at_most_one_job),
        cmocka_unit_test(test_a_bad_input_is_refused_by_its_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
