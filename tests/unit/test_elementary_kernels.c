/* The vector functions round an estimate where they can, so a fault would show in few values. This
 * sweeps far more of them than a table's check does. SAMEBITS_SWEEP_STRIDE=1 tries every f32. */
#include "support/testing.h"

#include "base/random.h"
#include "base/util.h"
#include "kernels/scalar/scalar.h"
#include "kernels/tables.h"
#include "math/float_bits.h"

#include <math.h>

enum { RUN = 1024, POWER = SB_ELEMENTARY_COUNT, GELU_ERF_F32, KERNELS };

static float x[RUN], exponents[RUN];
static uint64_t random_state = 1;

static uint64_t sweep_stride(void) {
    const char *asked = getenv("SAMEBITS_SWEEP_STRIDE");
    return asked ? strtoull(asked, NULL, 10) : 32771;
}

static void run(const sb_kernel_table *table, int kernel, float *y) {
    sb_kernels kernels = sb_kernel_table_build(table);
    memcpy(y, x, sizeof x);
    if (kernel == POWER)
        kernels.power(y, exponents, RUN);
    else if (kernel == GELU_ERF_F32)
        kernels.gelu_erf_f32(y, RUN);
    else
        kernels.apply((sb_elementary)kernel, y, RUN);
}

static void compare_with_scalar(int kernel) {
    float expected[RUN], got[RUN];
    run(&(sb_kernel_table){0}, kernel, expected);
    for (size_t t = 0; sb_kernel_table_at(t)->isa != SB_ISA_SCALAR; t++) {
        const sb_kernel_table *table = sb_kernel_table_at(t);
        if (!sb_kernel_table_runs_here(table))
            continue;
        run(table, kernel, got);
        for (size_t i = 0; i < RUN; i++)
            if (sb_f32_bits(got[i]) != sb_f32_bits(expected[i]) &&
                !(isnan(got[i]) && isnan(expected[i])))
                fail_msg("%s, kernel %d, at %a and %a: %a, not %a", table->name, kernel,
                         (double)x[i], (double)exponents[i], (double)got[i], (double)expected[i]);
    }
}

static void compare_all_with_scalar(void) {
    for (int kernel = 0; kernel < KERNELS; kernel++)
        compare_with_scalar(kernel);
}

/* Returns the bit pattern that comes next. */
static uint64_t fill_from(uint64_t bits) {
    for (uint64_t i = 0, stride = sweep_stride(); i < RUN; i++, bits += stride) {
        x[i] = sb_f32_from_bits((uint32_t)bits);
        /* Most powers are then finite, though some only just. */
        float exponent = 160 * sb_random_signed(&random_state) / log2f(fabsf(x[i]));
        exponents[i] = i % 2 ? exponent : floorf(exponent);
    }
    return bits;
}

TEST(test_every_table_gives_the_definitions_bits_over_all_magnitudes) {
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        bits = fill_from(bits);
        compare_all_with_scalar();
    }
}

TEST(test_every_table_gives_the_definitions_bits_for_each_pair_of_special_values) {
    static const float special[] = {0,  1,   0.5f, 2,        3,         4,        6,       20,
                                    89, 104, NAN,  INFINITY, 0x1p-149f, 0x1p-18f, 0x1p24f, 0x1p60f};
    for (size_t i = 0; i < RUN; i++) {
        x[i] = special[i % 16] * (i & 256 ? -1.0f : 1.0f);
        exponents[i] = special[i / 16 % 16] * (i & 512 ? -1.0f : 1.0f);
    }
    compare_all_with_scalar();
}

/* An odd number of 13 bits has a square of 25, which lies half way between two floats. The series
 * falls to either side by chance, so no estimate can stand in for it. */
TEST(test_powers_that_are_ties_round_as_the_definition_does) {
    for (size_t i = 0; i < RUN; i++) {
        x[i] = (float)(4097 + 2 * i);
        exponents[i] = 2;
    }
    compare_with_scalar(POWER);
}

TEST(test_the_f32_gelu_is_within_its_stated_error) {
    double worst = 0, worst_by_size = 0;
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        float y[RUN];
        bits = fill_from(bits);
        sb_scalar_gelu_erf_f32(memcpy(y, x, sizeof x), RUN);
        for (size_t i = 0; i < RUN; i++) {
            double a = (double)x[i], error = fabs((double)y[i] - a * erfc(-a / sqrt(2)) / 2);
            assert_int_equal(!isnan(y[i]), !isnan(a));
            if (!isnormal(x[i] / 2))
                continue;
            worst_by_size = fmax(worst_by_size, error / fabs(a));
            worst = fmax(worst, a < 1 ? error : 0);
        }
    }
    print_message("errs by %.3g |x| at most, and by %.3g below 1\n", worst_by_size, worst);
    assert_true(worst_by_size <= 0x1p-23 && worst <= 0x1p-23);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_table_gives_the_definitions_bits_over_all_magnitudes),
        cmocka_unit_test(
            test_every_table_gives_the_definitions_bits_for_each_pair_of_special_values),
        cmocka_unit_test(test_powers_that_are_ties_round_as_the_definition_does),
        cmocka_unit_test(test_the_f32_gelu_is_within_its_stated_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
