/* Rows of logits that are not finite. */
#include "model/source.h"
#include "support/engines.h"

enum { OVERFLOWING_POSITION = 40 };

/* Ordinary weights, but for one position's embedding, which overflows the first LayerNorm. */
typedef struct {
    sb_source base;
    sb_weight weight;
} overflowing_source;

static sb_status select_any(sb_source *source, const sb_weight *weight, sb_source_tensor *tensor,
                            sb_error *error) {
    (void)error;
    ((overflowing_source *)source)->weight = *weight;
    *tensor = (sb_source_tensor){.name = "weight", .type = SB_TYPE_F32};
    return SB_OK;
}

static sb_status read_overflowing(const sb_source *source, size_t first_row, size_t count,
                                  void *rows, sb_error *error) {
    (void)error;
    const sb_weight *weight = &((const overflowing_source *)source)->weight;
    uint64_t random = first_row * SB_PART_COUNT + weight->part;
    sb_type_generate(SB_TYPE_F32, &random, 0.3f, count * weight->columns, rows);
    for (size_t i = 0; i < count * weight->columns; i++) {
        if (weight->part == SB_PART_POSITIONS &&
            first_row + i / weight->columns == OVERFLOWING_POSITION)
            ((float *)rows)[i] = 3e38f;
    }
    return SB_OK;
}

static rig *overflowing_rig(void) {
    sb_error error;
    rig *self = rig_create(SB_ARCH_GPT2, SB_TYPE_F32, SB_NUMERICS_1);
    sb_model_free(self->model);
    sb_config config = sb_config_small(SB_ARCH_GPT2, SB_TYPE_F32);
    overflowing_source source = {.base = {select_any, read_overflowing, NULL}};
    assert_ok(sb_model_from_source(&config, &source.base, NULL, &self->model, &error));
    return self;
}

TEST(test_drafted_rows_past_the_end_of_an_answer_may_be_not_finite) {
    enum { PROMPT = 10, LETTERS = OVERFLOWING_POSITION - PROMPT };
    rig *self = overflowing_rig();
    sb_request request = rig_request(self, 0, PROMPT, 60);
    request.ignore_end_tokens = false;
    request.sampling.biases = (const sb_logit_bias[]){{'a', 500}, {SB_SMALL_TOKEN_END, 1000}};
    request.sampling.bias_count = 2;
    request.min_tokens = LETTERS - 1;
    request.logprobs = 2;
    sb_trial_entry entries[] = {{.request = request}, {.request = request}};
    entries[1].request.sampling.bias_count = 1; /* it stops at a token that was drafted rightly */
    entries[1].request.stop_strings = &(sb_string){"a", 1};
    entries[1].request.stop_string_count = 1;
    for (size_t i = 0; i < SB_COUNT(entries); i++) {
        sb_answer alone = rig_alone(self, entries[i].request);
        assert_int_equal(alone.reason, i ? SB_FINISH_STOP_STRING : SB_FINISH_END_TOKEN);
        assert_int_equal(alone.token_count, LETTERS);
        rig_run(self, (sb_engine_options){.speculate = SB_MAX_SPECULATION}, &entries[i], 1);
        assert_true(self->counters.computed_rows > OVERFLOWING_POSITION);
        assert_true(same_answer(&entries[i].answers[0], &alone));
    }
    rig_free(self);
}

TEST(test_a_row_that_is_not_finite_fails_only_its_own_request) {
    rig *self = overflowing_rig();
    sb_request healthy = rig_request(self, 0, 20, 21); /* it stops just short */
    sb_request scoring = rig_request(self, 0, 60, 1);
    scoring.prompt_logprobs = 0;
    scoring.choices = 2;
    sb_digest alone = rig_alone(self, healthy).digest;

    sb_engine *engine = rig_engine(self, (sb_engine_options){.kv_tokens = 192});
    for (size_t round = 0; round < 2; round++) { /* the second finds stale NaNs in its pages */
        sb_job *jobs[] = {submit_request(engine, rig_request(self, 0, 35, 20)),
                          submit_request(engine, healthy), submit_request(engine, scoring)};
        sb_event failed = wait_for_finish(jobs[0]);
        require(failed.error);
        assert_int_equal(failed.error->status, SB_ERR_NUMERIC);
        assert_int_equal(failed.generated_tokens, 6);
        assert_true(sb_digest_equal(wait_for_finish(jobs[1]).digest, alone));
        assert_int_equal(wait_for_finish(jobs[2]).reason, SB_FINISH_ERROR);
        assert_int_equal(wait_for_finish(jobs[2]).reason, SB_FINISH_ERROR);
        for (size_t i = 0; i < SB_COUNT(jobs); i++)
            sb_job_free(jobs[i]);
    }
    sb_engine_free(engine);
    rig_free(self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_drafted_rows_past_the_end_of_an_answer_may_be_not_finite),
        cmocka_unit_test(test_a_row_that_is_not_finite_fails_only_its_own_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
