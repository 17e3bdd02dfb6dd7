/* Embedders and rerankers on generated models. The Python tests hold the oracles. */
#include "support/testing.h"

#include "base/error.h"
#include "base/util.h"
#include "model/encode.h"
#include "model/generated.h"
#include "samebits/blueprint.h"
#include "selftest/trial.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_DIMENSIONS = 128, LONGEST = 261 };

static const uint32_t lengths[] = {5, 33, 1, LONGEST, 12};

typedef float result_row[MOST_DIMENSIONS];

static sb_error error;
static sb_token tokens[LONGEST + SB_COUNT(lengths)];

static sb_model *generate(sb_config config, sb_type type) {
    sb_model *model;
    assert_ok(
        sb_model_generate(&config, type, 1, &(sb_model_options){.threads = 1}, &model, &error));
    sb_random_tokens(3, SB_SMALL_VOCABULARY, tokens, SB_COUNT(tokens));
    return model;
}

/* The first `count` texts, `per_step` at a time, last first if `backwards`. */
static sb_status encode(const sb_model *model, sb_compute_options options, size_t count,
                        size_t per_step, bool backwards, result_row *results) {
    sb_encoding inputs[SB_COUNT(lengths)];
    memset(results, 0, SB_COUNT(lengths) * sizeof *results);
    for (size_t i = 0; i < count; i++)
        inputs[backwards ? count - 1 - i : i] =
            (sb_encoding){tokens + i, NULL, lengths[i], .result = results[i]};
    sb_device *device;
    sb_forward *forward;
    SB_TRY(sb_device_create(&options, &device, &error));
    sb_status status = sb_forward_create(model, device, &forward, &error);
    for (size_t i = 0; status == SB_OK && i < count; i += per_step)
        status = sb_forward_encode(forward, inputs + i, SB_MIN(per_step, count - i), &error);
    sb_forward_free(forward);
    sb_device_free(device);
    return status;
}

static bool same_bits(result_row *a, result_row *b) {
    return memcmp((char *)a, (char *)b, SB_COUNT(lengths) * sizeof *a) == 0;
}

/* Without its sigmoid, which would round a small difference away. */
static void assert_invariant(sb_config config, sb_type type) {
    enum { ALL = SB_COUNT(lengths) };
    static result_row alone[ALL], together[ALL];
    config.encoder.head.score_activation = SB_HEAD_IDENTITY;
    sb_model *model = generate(config, type);
    assert_ok(encode(model, (sb_compute_options){.threads = 1}, ALL, 1, false, alone));
    sb_kernel_table_info table;
    for (size_t i = 0; sb_kernel_table_describe(i, &table); i++) {
        if (!table.runs_here)
            continue;
        table.options.threads = 2;
        assert_ok(encode(model, table.options, ALL, i % 2 ? 2 : ALL, i % 2 == 0, together));
        assert_true(same_bits(alone, together));
    }
    sb_compute_options drift = {SB_NUMERICS_DRIFT, .threads = 1};
    assert_ok(encode(model, drift, 3, 1, false, alone));
    assert_ok(encode(model, drift, 3, 3, false, together));
    assert_false(same_bits(alone, together));
    sb_model_free(model);
}

TEST(a_result_has_the_same_bits_among_any_neighbours_and_threads_but_not_under_drift) {
    for (sb_arch arch = SB_DECODER_ARCH_COUNT; arch < SB_ARCH_COUNT; arch++)
        assert_invariant(sb_config_small(arch, SB_TYPE_F32), SB_TYPE_F32);
    assert_invariant(sb_config_small(SB_ARCH_BERT, SB_TYPE_Q8_0), SB_TYPE_Q8_0);
    sb_config causal = sb_config_small(SB_ARCH_QWEN3, SB_TYPE_F16);
    causal.encoder = (sb_encoder_config){SB_MODEL_EMBEDDER, .head.pooling = SB_POOL_LAST};
    assert_invariant(causal, SB_TYPE_F16);
}

TEST(inputs_that_the_model_cannot_take_are_refused) {
    sb_model *model = generate(sb_config_small(SB_ARCH_BERT, SB_TYPE_F32), SB_TYPE_F32);
    const struct {
        sb_encoding input;
        sb_status status;
        const char *words;
    } cases[] = {
        {{tokens, NULL, 0}, SB_ERR_ARGUMENT, "no tokens"},
        {{tokens, NULL, 3, .unpooled_count = 3}, SB_ERR_ARGUMENT, "no tokens after its prompt"},
        {{tokens, NULL, SB_SMALL_CONTEXT + 1}, SB_ERR_LIMIT, "2049 tokens, and the limit is 2048"},
        {{tokens, NULL, 3, .dimensions = 78}, SB_ERR_ARGUMENT, "has only 77"},
        {{(sb_token[]){-1}, NULL, 1}, SB_ERR_ARGUMENT, "token -1 is not"},
        {{(sb_token[]){SB_SMALL_VOCABULARY}, NULL, 1}, SB_ERR_ARGUMENT, "token 267 is not"},
        {{tokens, (uint8_t[]){2}, 1}, SB_ERR_ARGUMENT, "token type 2 is not"},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++)
        assert_fails(sb_encoding_check(model, &cases[i].input, &error), cases[i].status,
                     cases[i].words);
    assert_ok(sb_encoding_check(model, &(sb_encoding){tokens, NULL, 3, 2, 77}, &error));
    sb_model_free(model);
}

TEST(an_encoder_does_not_generate_and_a_generator_does_not_encode) {
    sb_model *model = generate(sb_config_small(SB_ARCH_LLAMA, SB_TYPE_F32), SB_TYPE_F32);
    assert_fails(sb_encoding_check(model, &(sb_encoding){tokens, NULL, 3}, &error),
                 SB_ERR_UNSUPPORTED, "generates text");
    sb_model_free(model);

    model = generate(sb_config_small(SB_ARCH_XLM_ROBERTA, SB_TYPE_F32), SB_TYPE_F32);
    sb_device *device;
    sb_forward *forward;
    assert_ok(sb_device_create(&(sb_compute_options){.threads = 1}, &device, &error));
    assert_ok(sb_forward_create(model, device, &forward, &error));
    sb_batch batch = {tokens, 1, &(sb_span){.row_count = 1}, 1};
    assert_fails(sb_forward_run(forward, NULL, &batch, &error), SB_ERR_UNSUPPORTED,
                 "a reranker, and cannot generate");
    sb_forward_free(forward);
    sb_device_free(device);
    sb_model_free(model);
}

TEST(encoding_reports_any_allocation_that_fails) {
    static result_row results[SB_COUNT(lengths)];
    static const sb_arch archs[] = {SB_ARCH_XLM_ROBERTA, SB_ARCH_EMBEDDING_GEMMA};
    for (size_t i = 0; i < SB_COUNT(archs); i++) {
        sb_model *model = generate(sb_config_small(archs[i], SB_TYPE_F32), SB_TYPE_F32);
        for (long successes = 0, failed = true; failed; successes++) {
            fail_allocation_after(successes, false);
            sb_status status =
                encode(model, (sb_compute_options){.threads = 1}, 2, 2, false, results);
            failed = restore_allocation();
            assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
        }
        sb_model_free(model);
    }
}

TEST(reading_the_modules_reports_any_allocation_that_fails) {
    static const char *const files[][2] = {
        {"config.json", "{\"model_type\": \"bert\"}"},
        {"modules.json", "[{\"type\": \"sentence_transformers.Transformer\", \"path\": \"\"},"
                         " {\"type\": \"sentence_transformers.Pooling\", \"path\": \".\"}]"},
        {"config_sentence_transformers.json",
         "{\"prompts\": {\"query\": \"q: \"}, \"default_prompt_name\": \"query\"}"},
    };
    char folder[] = "/tmp/samebits-modules-XXXXXX", paths[SB_COUNT(files)][96];
    require(mkdtemp(folder));
    for (size_t i = 0; i < SB_COUNT(files); i++) {
        snprintf(paths[i], sizeof paths[i], "%s/%s", folder, files[i][0]);
        FILE *file = fopen(paths[i], "w");
        require(file && fputs(files[i][1], file) >= 0 && fclose(file) == 0);
    }
    for (long successes = 0, failed = true; failed; successes++) {
        fail_allocation_after(successes, false);
        sb_status status = sb_model_check(folder, &error);
        failed = restore_allocation();
        assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
    }
    for (size_t i = 0; i < SB_COUNT(files); i++)
        unlink(paths[i]);
    rmdir(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_result_has_the_same_bits_among_any_neighbours_and_threads_but_not_under_drift),
        cmocka_unit_test(inputs_that_the_model_cannot_take_are_refused),
        cmocka_unit_test(an_encoder_does_not_generate_and_a_generator_does_not_encode),
        cmocka_unit_test(encoding_reports_any_allocation_that_fails),
        cmocka_unit_test(reading_the_modules_reports_any_allocation_that_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
