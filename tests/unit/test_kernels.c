#include "support/testing.h"

#include "base/machine.h"
#include "base/util.h"
#include "kernels/scalar/scalar.h"
#include "kernels/tables.h"
#include "samebits/ops.h"

#include <math.h>

static void test_table_gives_the_bits_of_scalar(void **state) {
    sb_error error;
    size_t index = *(const size_t *)*state;
    if (!sb_kernel_table_runs_here(sb_kernel_table_at(index))) {
        assert_fails(sb_kernel_table_check(index, &error), SB_ERR_UNSUPPORTED, "cannot run");
        skip();
    }
    assert_ok(sb_kernel_table_check(index, &error));
}

static void multiply_in_two_halves(const sb_tile *tile) {
    sb_kernels scalar;
    sb_kernels_install_scalar(&scalar);
    sb_tile half = *tile;
    half.depth = tile->depth / 2;
    scalar.multiply[SB_TYPE_F32](&half);
    half.x = (const float *)tile->x + half.depth;
    half.first += half.depth;
    half.depth = tile->depth - half.depth;
    half.fold = SB_FOLD_ADD;
    scalar.multiply[SB_TYPE_F32](&half);
}

static void silu_past_the_end(float *x, size_t count) {
    sb_scalar_silu(x, count + 1);
}

static float max_that_drops_nan(const float *x, size_t count) {
    float max = -INFINITY;
    for (size_t i = 0; i < count; i++)
        max = fmaxf(max, x[i]);
    return max + 0.0f;
}

static void install_reordered_sum(sb_kernels *kernels) {
    kernels->multiply[SB_TYPE_F32] = multiply_in_two_halves;
}

TEST(test_check_sees_a_reordered_sum_a_stray_write_and_a_lost_nan) {
    sb_error error;
    sb_kernels kernels;
    sb_kernels_install_scalar(&kernels);
    kernels.silu = silu_past_the_end;
    assert_fails(sb_kernels_check(&kernels, false, &error), SB_ERR_NUMERIC, "silu");
    kernels.silu = sb_scalar_silu;
    kernels.max = max_that_drops_nan;
    assert_fails(sb_kernels_check(&kernels, true, &error), SB_ERR_NUMERIC, "max");
    install_reordered_sum(&kernels);
    assert_fails(sb_kernels_check(&kernels, false, &error), SB_ERR_NUMERIC, "f32 matmul");
}

/* As if a prompt's last token were left for the next chunk. */
static void scan_all_but_the_last(const sb_scan *scan) {
    sb_scan shorter = *scan;
    shorter.tokens--;
    sb_scalar_scan(&shorter);
}

TEST(test_the_check_at_start_up_covers_the_scan) {
    sb_error error;
    sb_kernels kernels;
    sb_kernels_install_scalar(&kernels);
    kernels.recurrence.scan = scan_all_but_the_last;
    assert_fails(sb_kernels_check(&kernels, false, &error), SB_ERR_NUMERIC, "scan");
}

TEST(test_a_state_that_only_decays_never_becomes_subnormal) {
    static const float decays[] = {0.9f, 0.5f, 0x1p-64f, 0}, zeros[SB_PANEL];
    for (size_t i = 0; i < sizeof decays / sizeof *decays; i++) {
        float panel[SB_PANEL] = {1, -1, 0x1p-50f, -0x1p-55f}, y[SB_PANEL];
        sb_scan scan = {panel,
                        .key_size = 1,
                        .tokens = 1,
                        .columns = SB_PANEL,
                        .queries = {zeros},
                        .keys = {zeros},
                        .values = {zeros},
                        .decays = {&decays[i]},
                        .steps = {zeros},
                        .y = y};
        for (int token = 0; token < 1500; token++) {
            sb_scalar_scan(&scan);
            for (size_t j = 0; j < SB_PANEL; j++)
                assert_int_not_equal(fpclassify(panel[j]), FP_SUBNORMAL);
        }
        assert_true(fabsf(panel[0]) < 0x1p-50f);
    }
}

TEST(test_a_table_that_disagrees_is_passed_over_with_a_warning) {
    const sb_kernel_table tables[] = {{"broken", SB_ISA_AVX2, 0, {install_reordered_sum}},
                                      {"scalar", SB_ISA_SCALAR, 0, {NULL}}};
    const sb_kernel_table *chosen;
    sb_error error, warning;
    assert_ok(sb_kernel_table_choose(tables, &(sb_compute_options){0}, &chosen, &warning, &error));
    assert_string_equal(chosen->name, "scalar");
    assert_non_null(strstr(warning.message, "the broken kernels are not used"));
}

TEST(test_options_select_each_table_and_a_missing_instruction_set_is_an_error) {
    sb_error error;
    sb_device *device;
    sb_kernel_table_info table;
    for (size_t i = 0; sb_kernel_table_describe(i, &table); i++) {
        if (!table.runs_here)
            continue;
        assert_ok(sb_device_create(&table.options, &device, &error));
        assert_string_equal(sb_device_describe(device)->kernels, table.name);
        assert_null(sb_device_describe(device)->warning);
        sb_device_free(device);
    }
    sb_compute_options foreign = {.isa = sb_machine_features() & SB_CPU_NEON ? SB_ISA_AVX2
                                                                             : SB_ISA_NEON};
    assert_fails(sb_device_create(&foreign, &device, &error), SB_ERR_UNSUPPORTED, "lacks");
}

int main(void) {
    static size_t indices[8];
    struct CMUnitTest tests[5 + SB_COUNT(indices)] = {
        cmocka_unit_test(test_check_sees_a_reordered_sum_a_stray_write_and_a_lost_nan),
        cmocka_unit_test(test_the_check_at_start_up_covers_the_scan),
        cmocka_unit_test(test_a_state_that_only_decays_never_becomes_subnormal),
        cmocka_unit_test(test_a_table_that_disagrees_is_passed_over_with_a_warning),
        cmocka_unit_test(test_options_select_each_table_and_a_missing_instruction_set_is_an_error),
    };
    size_t count = 5;
    for (size_t i = 0; sb_kernel_table_at(i)->isa != SB_ISA_SCALAR; i++) {
        indices[i] = i;
        tests[count++] = (struct CMUnitTest){.name = sb_kernel_table_at(i)->name,
                                             .test_func = test_table_gives_the_bits_of_scalar,
                                             .initial_state = &indices[i]};
    }
    return _cmocka_run_group_tests("kernels", tests, count, NULL, NULL);
}
