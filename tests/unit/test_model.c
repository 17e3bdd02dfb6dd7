#include "support/testing.h"

#include "base/error.h"
#include "base/util.h"
#include "model/forward.h"
#include "model/generated.h"

#include <fenv.h>
#include <math.h>

enum { ROWS = 90, PAGES = 3 };

typedef float logit_row[SB_SMALL_VOCABULARY];

static sb_error error;

static sb_model *generate(sb_arch arch, sb_type type, uint64_t seed, uint32_t threads) {
    sb_config config = sb_config_small(arch, type);
    sb_model_options options = {.threads = threads};
    sb_model *model;
    assert_ok(sb_model_generate(&config, type, seed, &options, &model, &error));
    return model;
}

static sb_digest hash_of(sb_model *model) {
    sb_digest hash = sb_model_describe(model)->hash;
    sb_model_free(model);
    return hash;
}

/* Runs a fixed prompt, `chunk` rows at a time, and fills in the logits of every `stride`th row. */
static sb_status run_steps(sb_forward *forward, sb_kv_pool *pool, uint32_t chunk, uint32_t stride,
                           logit_row *logits) {
    static const uint32_t pages[PAGES] = {2, 0, 1};
    for (uint32_t first = 0; first < ROWS; first += chunk) {
        sb_token tokens[ROWS];
        uint32_t outputs[ROWS];
        sb_span span = {
            .first_position = first, .row_count = SB_MIN(chunk, ROWS - first), .pages = pages};
        sb_batch batch = {tokens, span.row_count, &span, 1, outputs, 0};
        for (uint32_t i = 0; i < span.row_count; i++) {
            tokens[i] = (sb_token)((first + i) * 101 % SB_SMALL_VOCABULARY);
            if ((first + i) % stride == 0)
                outputs[batch.output_count++] = i;
        }
        SB_TRY(sb_forward_run(forward, pool, &batch, &error));
        for (size_t i = 0; i < batch.output_count; i++) {
            const sb_tensor *row;
            SB_TRY(sb_forward_logits(forward, i, 1, &row, &error));
            memcpy(logits[first + outputs[i]], sb_tensor_read(row, 0), sizeof(logit_row));
        }
    }
    return SB_OK;
}

static sb_status run(const sb_model *model, sb_device *device, uint32_t chunk, uint32_t stride,
                     logit_row *logits) {
    sb_forward *forward;
    SB_TRY(sb_forward_create(model, device, &forward, &error));
    sb_kv_shape shape = sb_model_kv_shape(model);
    sb_kv_pool *pool = sb_kv_pool_create(&shape, PAGES);
    sb_status status = pool ? run_steps(forward, pool, chunk, stride, logits) : SB_ERR_NOMEM;
    sb_kv_pool_free(pool);
    sb_forward_free(forward);
    return status;
}

static sb_device *create_device(sb_numerics numerics) {
    sb_device *device;
    assert_ok(sb_device_create(&(sb_compute_options){numerics, .threads = 1}, &device, &error));
    return device;
}

/* Some of the small steps have no output at all. */
static bool slicing_changes_logits(const sb_model *model, sb_device *device) {
    enum { STRIDE = 11 };
    static logit_row whole[ROWS], sliced[ROWS];
    assert_ok(run(model, device, ROWS, 1, whole));
    assert_ok(run(model, device, 4, STRIDE, sliced));
    bool changed = false;
    for (size_t i = 0; i < ROWS; i += STRIDE)
        changed |= memcmp((char *)whole[i], (char *)sliced[i], sizeof(logit_row)) != 0;
    return changed;
}

TEST(logits_do_not_depend_on_which_other_rows_are_outputs) {
    sb_device *device = create_device(SB_NUMERICS_1), *drift = create_device(SB_NUMERICS_DRIFT);
    for (sb_arch arch = 0; arch < SB_DECODER_ARCH_COUNT; arch++) {
        sb_model *model = generate(arch, SB_TYPE_F32, 1, 1);
        assert_false(slicing_changes_logits(model, device));
        assert_true(slicing_changes_logits(model, drift));
        sb_model_free(model);
    }
    sb_device_free(device);
    sb_device_free(drift);
}

static void assert_lively(logit_row *logits) {
    bool wins[SB_SMALL_VOCABULARY] = {0};
    size_t winners = 0;
    float squares = 0;
    for (size_t i = 0; i < ROWS; i++) {
        size_t best = 0;
        for (size_t j = 0; j < SB_SMALL_VOCABULARY; j++) {
            squares += logits[i][j] * logits[i][j];
            best = logits[i][j] > logits[i][best] ? j : best;
        }
        winners += !wins[best];
        wins[best] = true;
    }
    assert_in_range(winners, ROWS / 9, ROWS);
    assert_float_equal(sqrtf(squares / (ROWS * SB_SMALL_VOCABULARY)), 2.5, 1.5);
}

TEST(generated_models_of_every_architecture_and_type_have_lively_logits) {
    static logit_row logits[ROWS];
    sb_device *device = create_device(SB_NUMERICS_1);
    for (sb_arch arch = 0; arch < SB_DECODER_ARCH_COUNT; arch++) {
        sb_type last = arch == SB_ARCH_QWEN3 ? SB_TYPE_COUNT - 1 : SB_TYPE_Q8_0;
        for (sb_type type = 0; type <= last; type++) {
            sb_model *model = generate(arch, type, 7, 1);
            assert_string_equal(sb_model_describe(model)->dtype, sb_type_describe(type)->name);
            assert_int_equal(sb_model_kv_shape(model).type,
                             type == SB_TYPE_F32 ? SB_TYPE_F32 : SB_TYPE_F16);
            assert_ok(run(model, device, ROWS, 1, logits));
            assert_lively(logits);
            sb_model_free(model);
        }
    }
    sb_device_free(device);
}

TEST(a_generated_model_depends_on_its_seed_but_not_on_threads_or_rounding_mode) {
    for (sb_arch arch = 0; arch < SB_DECODER_ARCH_COUNT; arch++) {
        sb_digest hash = hash_of(generate(arch, SB_TYPE_BF16, 1, 1));
        assert_false(sb_digest_equal(hash, hash_of(generate(arch, SB_TYPE_BF16, 2, 1))));
        fesetround(FE_UPWARD);
        sb_digest again = hash_of(generate(arch, SB_TYPE_BF16, 1, 3));
        assert_int_equal(fegetround(), FE_UPWARD);
        fesetround(FE_TONEAREST);
        assert_true(sb_digest_equal(hash, again));
    }
}

TEST(a_model_too_large_for_memory_is_refused_with_both_sizes) {
    sb_config config = sb_config_small(SB_ARCH_LLAMA, SB_TYPE_BF16);
    config.layers = 200;
    config.hidden_size = 1 << 17;
    config.mlp_size = 1 << 18;
    sb_model *model;
    assert_fails(sb_model_generate(&config, SB_TYPE_BF16, 1, NULL, &model, &error), SB_ERR_LIMIT,
                 "the weights need 412");
    assert_non_null(strstr(error.message, "MB of memory"));
    assert_null(model);
}

TEST(sizes_that_split_a_block_are_refused) {
    sb_config config = sb_config_small(SB_ARCH_LLAMA, SB_TYPE_Q8_0);
    sb_model *model;
    assert_fails(sb_model_generate(&config, SB_TYPE_Q4_K, 1, NULL, &model, &error), SB_ERR_ARGUMENT,
                 "q4_k needs rows that are multiples of 256, not 96");
}

TEST(a_position_past_the_context_is_refused) {
    static logit_row logits[ROWS];
    sb_config config = sb_config_small(SB_ARCH_GPT2, SB_TYPE_F32);
    config.max_context = ROWS - 1;
    sb_model *model;
    assert_ok(sb_model_generate(&config, SB_TYPE_F32, 1, NULL, &model, &error));
    sb_device *device = create_device(SB_NUMERICS_1);
    assert_fails(run(model, device, ROWS, 1, logits), SB_ERR_LIMIT, "context is 89 tokens");
    sb_device_free(device);
    sb_model_free(model);
}

TEST(the_forward_pass_reports_any_allocation_that_fails) {
    static logit_row logits[ROWS];
    sb_model *model = generate(SB_ARCH_QWEN3_MOE, SB_TYPE_Q8_0, 1, 1);
    for (long successes = 0, failed = true; failed; successes++) {
        sb_device *device = create_device(SB_NUMERICS_1);
        fail_allocation_after(successes, false);
        sb_status status = run(model, device, ROWS, 30, logits);
        failed = restore_allocation();
        assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
        sb_device_free(device);
    }
    sb_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logits_do_not_depend_on_which_other_rows_are_outputs),
        cmocka_unit_test(generated_models_of_every_architecture_and_type_have_lively_logits),
        cmocka_unit_test(a_generated_model_depends_on_its_seed_but_not_on_threads_or_rounding_mode),
        cmocka_unit_test(a_model_too_large_for_memory_is_refused_with_both_sizes),
        cmocka_unit_test(sizes_that_split_a_block_are_refused),
        cmocka_unit_test(a_position_past_the_context_is_refused),
        cmocka_unit_test(the_forward_pass_reports_any_allocation_that_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
