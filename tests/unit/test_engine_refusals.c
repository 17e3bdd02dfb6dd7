/* Requests and options that the engine does not take. */
#include "support/engines.h"

#include <math.h>

static void assert_refused(const rig *self, sb_request request, sb_status status,
                           const char *words) {
    sb_error error;
    sb_job *job;
    sb_engine *engine = rig_engine(self, (sb_engine_options){.context = 100, .kv_tokens = 64});
    assert_fails(sb_engine_submit(engine, &request, &job, &error), status, words);
    assert_null(job);
    sb_engine_free(engine);
}

#define REFUSED(status, words, ...)                                                                \
    do {                                                                                           \
        sb_request r = rig_request(self, 0, 10, 10);                                               \
        __VA_ARGS__;                                                                               \
        assert_refused(self, r, status, words);                                                    \
    } while (0)

static sb_status start_nothing(void *context, void **state) {
    *state = context;
    return SB_OK;
}

TEST(test_a_bad_parameter_is_refused_by_name) {
    rig *self = rig_create(SB_ARCH_LLAMA, SB_TYPE_BF16, SB_NUMERICS_1);
    const sb_token outside[] = {SB_SMALL_VOCABULARY, -1};
    const sb_logit_bias biases[] = {{1, 1}, {1, 2}, {2, NAN}, {999, 0}};
    static char huge[SB_MAX_STOP_BYTES + 1];
    const sb_string stops[] = {{"", 0}, {"\xFF", 1}, {huge, sizeof huge}};
    const sb_status bad = SB_ERR_ARGUMENT;
    REFUSED(bad, "prompt is empty", r.prompt_count = 0);
    REFUSED(bad, "prompt is NULL", r.prompt = NULL);
    REFUSED(bad, "prompt: token id 267", r.prompt = outside, r.prompt_count = 1);
    REFUSED(bad, "proposed: token id -1", r.proposed = outside + 1, r.proposed_count = 1);
    REFUSED(bad, "stop_token_ids", r.stop_tokens = outside, r.stop_token_count = 1);
    REFUSED(bad, "shown_tokens", r.shown_tokens = outside, r.shown_token_count = 1);
    REFUSED(SB_ERR_LIMIT, "101 tokens, but the context holds 100", r.prompt_count = 101);
    REFUSED(SB_ERR_LIMIT, "no room", r.prompt_count = 100);
    REFUSED(SB_ERR_LIMIT, "kv_tokens is 64", r.max_tokens = 56);
    REFUSED(SB_ERR_LIMIT, "kv_tokens is 64", r.prompt_count = 65, r.max_tokens = SB_UNLIMITED);
    REFUSED(bad, "min_tokens", r.min_tokens = 11);
    REFUSED(bad, "choices", r.choices = 0);
    REFUSED(bad, "choices", r.choices = SB_MAX_CHOICES + 1);
    REFUSED(bad, "first_choice", r.first_choice = UINT32_MAX);
    REFUSED(bad, "logprobs", r.logprobs = -2);
    REFUSED(bad, "prompt_logprobs", r.prompt_logprobs = -2);
    REFUSED(bad, "score_from", r.score_from = 11);
    REFUSED(bad, "temperature", r.sampling.temperature = -1);
    REFUSED(bad, "temperature", r.sampling.temperature = NAN);
    REFUSED(bad, "top_p", r.sampling.top_p = 1.5f);
    REFUSED(bad, "min_p", r.sampling.min_p = -0.1f);
    REFUSED(bad, "repetition_penalty", r.sampling.repetition_penalty = 0);
    REFUSED(bad, "frequency_penalty", r.sampling.frequency_penalty = 3);
    REFUSED(bad, "presence_penalty", r.sampling.presence_penalty = -INFINITY);
    REFUSED(bad, "twice", r.sampling.biases = biases, r.sampling.bias_count = 2);
    REFUSED(bad, "logit_bias must", r.sampling.biases = biases + 2, r.sampling.bias_count = 1);
    REFUSED(bad, "logit_bias: token", r.sampling.biases = biases + 3, r.sampling.bias_count = 1);
    REFUSED(bad, "empty", r.stop_strings = stops, r.stop_string_count = 1);
    REFUSED(bad, "UTF-8", r.stop_strings = stops + 1, r.stop_string_count = 1);
    REFUSED(SB_ERR_LIMIT, "stop strings", r.stop_strings = stops + 2, r.stop_string_count = 1);
    REFUSED(bad, "constraint", r.constraint.start = start_nothing);
    rig_free(self);
}

static sb_status try_options(const rig *self, sb_engine_options options, sb_error *error) {
    sb_engine *engine;
    sb_status status = sb_engine_create(self->model, NULL, &options, &engine, error);
    sb_engine_free(engine);
    return status;
}

TEST(test_a_bad_option_is_refused_by_name) {
    rig *self = rig_create(SB_ARCH_LLAMA, SB_TYPE_BF16, SB_NUMERICS_1);
    sb_error error;
    assert_fails(try_options(self, (sb_engine_options){.context = SB_SMALL_CONTEXT + 1}, &error),
                 SB_ERR_ARGUMENT, "context");
    assert_fails(try_options(self, (sb_engine_options){.max_batch = UINT32_MAX}, &error),
                 SB_ERR_ARGUMENT, "max_batch");
    assert_fails(try_options(self, (sb_engine_options){.prefill_chunk = UINT32_MAX}, &error),
                 SB_ERR_ARGUMENT, "prefill_chunk");
    assert_fails(try_options(self, (sb_engine_options){.speculate = -2}, &error), SB_ERR_ARGUMENT,
                 "speculate");
    assert_int_not_equal(try_options(self, (sb_engine_options){.kv_tokens = UINT32_MAX}, &error),
                         SB_OK);
    assert_non_null(strstr(error.message, "kv_tokens"));
    rig_free(self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_bad_parameter_is_refused_by_name),
        cmocka_unit_test(test_a_bad_option_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
