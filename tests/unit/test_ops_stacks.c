/* The operations on stacks, against those that test_ops.c holds to the definition. */
#include "support/testing.h"

#include "base/random.h"
#include "base/util.h"
#include "math/derived.h"
#include "math/float_bits.h"
#include "samebits/ops.h"

#include <fenv.h>
#include <math.h>
#include <mpfr.h>

static uint64_t random_state = 11;
static sb_error error;

/* Exactly as large as it must be, so that a sanitizer sees any step outside. */
static sb_stack random_stack(sb_element element, size_t count, size_t rows, size_t columns) {
    size_t size = count * rows * columns;
    void *data = malloc(size * (element == SB_ELEMENT_F32 ? 4 : 2));
    require(data);
    for (size_t i = 0; i < size; i++) {
        float value = 2 * sb_random_signed(&random_state);
        if (element == SB_ELEMENT_F32)
            ((float *)data)[i] = value;
        else
            ((uint16_t *)data)[i] =
                element == SB_ELEMENT_F16 ? sb_f16_from_f32(value) : sb_bf16_from_f32(value);
    }
    return (sb_stack){
        {data, element, rows, columns, (ptrdiff_t)columns, 1}, count, (ptrdiff_t)(rows * columns)};
}

static void *at(const sb_stack *stack, size_t item, size_t row, size_t column) {
    const sb_view *view = &stack->first;
    ptrdiff_t index = (ptrdiff_t)item * stack->stride + (ptrdiff_t)row * view->row_stride +
                      (ptrdiff_t)column * view->column_stride;
    return (uint8_t *)view->data + index * (view->element == SB_ELEMENT_F32 ? 4 : 2);
}

static sb_view part_of(const sb_stack *stack, size_t item, size_t first_row, size_t rows) {
    sb_view view = stack->first;
    view.data = at(stack, item, first_row, 0);
    view.rows = rows;
    return view;
}

static void free_stacks(const sb_stack *stacks, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(stacks[i].first.data);
}

static sb_device *create_device(sb_numerics numerics, uint32_t threads) {
    sb_device *device;
    assert_ok(sb_device_create(&(sb_compute_options){.numerics = numerics, .threads = threads},
                               &device, &error));
    return device;
}

/* One output at a time takes neither the unpacked kernels nor a fast way of packing. */
static void check_product(sb_device *device, sb_element element, bool transposed,
                          const size_t shape[4]) {
    size_t count = shape[0], rows = shape[1], outputs = shape[2], inputs = shape[3];
    sb_stack x = random_stack(SB_ELEMENT_F32, count, rows, inputs);
    sb_stack weight = random_stack(element, count, outputs, inputs);
    sb_stack y = random_stack(SB_ELEMENT_F32, count, rows, outputs);
    sb_stack expected = random_stack(SB_ELEMENT_F32, count, rows, outputs);
    if (transposed) {
        weight.first.row_stride = 1;
        weight.first.column_stride = (ptrdiff_t)outputs;
    }
    if (element == SB_ELEMENT_BF16) { /* this product shows unless the weight is flushed */
        *(uint16_t *)weight.first.data = sb_bf16_from_f32(0x1p-57f);
        *(float *)x.first.data = 0x1p60f;
    }
    assert_ok(sb_ops_matmul_stacks(device, &y, &x, &weight, &error));
    for (size_t i = 0; i < count * outputs; i++) {
        sb_view in = part_of(&x, i / outputs, 0, rows);
        sb_view row = part_of(&weight, i / outputs, i % outputs, 1);
        sb_view column = part_of(&expected, i / outputs, 0, rows);
        column.data = at(&expected, i / outputs, 0, i % outputs);
        column.columns = 1;
        assert_ok(sb_ops_matmul(device, &column, &in, &row, NULL, &error));
    }
    assert_memory_equal(y.first.data, expected.first.data, count * rows * outputs * sizeof(float));
    if (element == SB_ELEMENT_BF16 && inputs == 8) {
        sb_view in = part_of(&x, 0, 0, 1), row = part_of(&weight, 0, 0, 1);
        float without = 0;
        *(float *)in.data = 0;
        assert_ok(sb_ops_matmul(device, &(sb_view){&without, SB_ELEMENT_F32, 1, 1, 1, 1}, &in, &row,
                                NULL, &error));
        assert_true(without == *(float *)y.first.data);
    }
    free_stacks((sb_stack[]){x, weight, y, expected}, 4);
}

TEST(test_a_stack_of_products_equals_each_output_alone_in_any_layout) {
    static const size_t shapes[][4] = {{1, 2, 32, 8},     {70, 3, 33, 7},  {2, 5, 97, 531},
                                       {1, 1, 420, 1030}, {2, 9, 97, 531}, {1, 8, 1100, 19},
                                       {1, 9, 600, 259},  {1, 1100, 35, 5}};
    sb_device *device = create_device(SB_NUMERICS_1, 2);
    for (size_t s = 0; s < SB_COUNT(shapes); s++)
        for (sb_element element = 0; element <= SB_ELEMENT_BF16; element++)
            for (int transposed = 0; transposed < 2; transposed++)
                check_product(device, element, transposed, shapes[s]);
    sb_device_free(device);
}

TEST(test_a_product_may_overwrite_its_input) {
    enum { ROWS = 2, SIZE = 600 };
    sb_device *device = create_device(SB_NUMERICS_1, 1);
    sb_stack x = random_stack(SB_ELEMENT_F32, 1, ROWS, SIZE);
    sb_stack y = random_stack(SB_ELEMENT_F32, 1, ROWS, SIZE);
    sb_stack weight = random_stack(SB_ELEMENT_F32, 1, SIZE, SIZE);
    assert_ok(sb_ops_matmul_stacks(device, &y, &x, &weight, &error));
    assert_ok(sb_ops_matmul_stacks(device, &x, &x, &weight, &error));
    assert_memory_equal(x.first.data, y.first.data, sizeof(float[ROWS][SIZE]));
    free_stacks((sb_stack[]){x, y, weight}, 3);
    sb_device_free(device);
}

static unsigned lent_threads;

static void lend_threads_that_round_up(void (*work)(void *), void *context, unsigned threads,
                                       unsigned flags) {
    assert_int_equal(flags, 0);
    for (lent_threads = 0; lent_threads < threads; lent_threads++) {
        fesetround(FE_UPWARD);
        work(context);
        assert_int_equal(fegetround(), FE_UPWARD);
        fesetround(FE_TONEAREST);
    }
}

TEST(test_borrowed_threads_give_the_same_bits_and_keep_their_rounding_mode) {
    sb_device *device = create_device(SB_NUMERICS_1, 3);
    sb_device_borrow_threads(device, lend_threads_that_round_up);
    check_product(device, SB_ELEMENT_F32, false, (size_t[]){1, 1, 420, 1030});
    assert_int_equal(lent_threads, 3);
    sb_device_free(device);
}

enum { HEADS = 4, KV_HEADS = 2, HEAD_SIZE = 38, QUERIES = 30, KEYS = 700 };

/* Left padding, holes, right padding, and a first query that sees nothing. */
static bool is_hidden(size_t query, size_t key) {
    return query == 0 || key < 7 * query || key % (40 + query) < 3 || key >= KEYS - 13;
}

/* Compares a query with the engine's attention over its visible keys alone. */
static bool query_matches(sb_device *device, const sb_stack *y, const sb_stack *q,
                          const sb_stack *k, const sb_stack *v, size_t head, size_t query) {
    static float keys[KEYS][HEAD_SIZE], values[KEYS][HEAD_SIZE];
    float expected[HEAD_SIZE] = {0};
    size_t count = 0, kv_head = head / (HEADS / KV_HEADS);
    for (size_t key = 0; key < KEYS; key++) {
        if (is_hidden(query, key))
            continue;
        memcpy(keys[count], at(k, kv_head, key, 0), sizeof keys[0]);
        memcpy(values[count++], at(v, kv_head, key, 0), sizeof values[0]);
    }
    sb_view one = part_of(q, head, query, 1), out = {expected, SB_ELEMENT_F32, 1, HEAD_SIZE, 0, 1};
    sb_view seen_keys = {keys, SB_ELEMENT_F32, count, HEAD_SIZE, HEAD_SIZE, 1};
    sb_view seen_values = {values, SB_ELEMENT_F32, count, HEAD_SIZE, HEAD_SIZE, 1};
    if (count)
        assert_ok(sb_ops_attention(device, &out, &one, &seen_keys, &seen_values,
                                   &(sb_attention_options){.head_size = HEAD_SIZE, .scale = 0.3f},
                                   &error));
    return memcmp((const uint8_t *)expected, at(y, head, query, 0), sizeof expected) == 0;
}

static bool hidden_keys_are_as_if_absent(sb_numerics numerics) {
    sb_device *device = create_device(numerics, 3);
    sb_stack q = random_stack(SB_ELEMENT_F32, HEADS, QUERIES, HEAD_SIZE);
    sb_stack y = random_stack(SB_ELEMENT_F32, HEADS, QUERIES, HEAD_SIZE);
    sb_stack k = random_stack(SB_ELEMENT_F32, KV_HEADS, KEYS, HEAD_SIZE);
    sb_stack v = random_stack(SB_ELEMENT_F32, KV_HEADS, KEYS, HEAD_SIZE);
    sb_stack mask = random_stack(SB_ELEMENT_F32, 1, QUERIES, KEYS);
    mask.count = HEADS;
    mask.stride = 0;
    for (size_t query = 0; query < QUERIES; query++)
        for (size_t key = 0; key < KEYS; key++)
            *(float *)at(&mask, 0, query, key) = !is_hidden(query, key) ? 0
                                                 : key % 2              ? -INFINITY
                                                                        : -65504;
    *(float *)at(&k, 0, 0, 0) = *(float *)at(&v, 0, KEYS - 1, 0) = NAN; /* no query sees these */
    assert_ok(sb_ops_masked_attention(device, &y, &q, &k, &v,
                                      &(sb_masked_attention_options){.scale = 0.3f, .mask = &mask},
                                      &error));
    bool all_match = true;
    for (size_t head = 0; head < HEADS; head++)
        for (size_t query = 0; query < QUERIES; query++)
            all_match &= query_matches(device, &y, &q, &k, &v, head, query);
    free_stacks((sb_stack[]){q, y, k, v, mask}, 5);
    sb_device_free(device);
    return all_match;
}

TEST(test_masked_attention_is_attention_over_the_visible_keys_unless_it_drifts) {
    assert_true(hidden_keys_are_as_if_absent(SB_NUMERICS_1));
    assert_false(hidden_keys_are_as_if_absent(SB_NUMERICS_DRIFT));
}

TEST(test_stacks_that_do_not_fit_are_named) {
    sb_device *device = create_device(SB_NUMERICS_1, 1);
    sb_stack two = random_stack(SB_ELEMENT_F32, 2, 4, 4);
    sb_stack three = random_stack(SB_ELEMENT_F32, 3, 4, 4);
    sb_masked_attention_options options = {.scale = 1};
    assert_fails(sb_ops_matmul_stacks(device, &two, &two, &three, &error), SB_ERR_ARGUMENT,
                 "weight holds 3 matrices, but must hold 2");
    assert_fails(sb_ops_masked_attention(device, &three, &three, &two, &two, &options, &error),
                 SB_ERR_ARGUMENT, "the 3 heads of q cannot share the 2 of k");
    options.mask = &three;
    assert_fails(sb_ops_masked_attention(device, &two, &two, &two, &two, &options, &error),
                 SB_ERR_ARGUMENT, "mask holds 3");
    free_stacks((sb_stack[]){two, three}, 2);
    sb_device_free(device);
}

TEST(test_any_failed_allocation_in_masked_attention_leaves_the_output_alone) {
    sb_stack x = random_stack(SB_ELEMENT_F32, 2, 40, 4), y = random_stack(SB_ELEMENT_F32, 2, 40, 4);
    float *first = y.first.data;
    bool failed = true;
    for (long successes = 0; failed; successes++) {
        sb_device *device = create_device(SB_NUMERICS_1, 2);
        *first = 123;
        fail_allocation_after(successes, false);
        sb_status status = sb_ops_masked_attention(
            device, &y, &x, &x, &x, &(sb_masked_attention_options){.causal = true}, &error);
        failed = restore_allocation();
        assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
        assert_int_equal(*first == 123, failed);
        sb_device_free(device);
    }
    free_stacks((sb_stack[]){x, y}, 2);
}

static void assert_rounds_well(float got, mpfr_t exact) {
    double wanted = mpfr_get_d(exact, MPFR_RNDN);
    float rounded = (float)wanted;
    if (!isfinite(rounded) || rounded == 0) {
        assert_true(isnan(rounded) ? isnan(got) : sb_f32_bits(got) == sb_f32_bits(rounded));
        return;
    }
    double ulp = (double)(nextafterf(fabsf(rounded), INFINITY) - fabsf(rounded));
    assert_true(fabs((double)got - wanted) <= 0.501 * ulp);
}

static void check_functions(float x, float y) {
    MPFR_DECL_INIT(a, 24);
    MPFR_DECL_INIT(b, 24);
    MPFR_DECL_INIT(exact, 53);
    mpfr_set_flt(a, x, MPFR_RNDN);
    mpfr_set_flt(b, y, MPFR_RNDN);
    mpfr_expm1(exact, a, MPFR_RNDN);
    assert_rounds_well(sb_expm1(x), exact);
    mpfr_log1p(exact, a, MPFR_RNDN);
    assert_rounds_well(sb_log1p(x), exact);
    mpfr_pow(exact, a, b, MPFR_RNDN);
    assert_rounds_well(sb_signed_pow(x, y), exact);
}

TEST(test_derived_functions_are_within_half_an_ulp_and_keep_special_cases) {
    static const float special[] = {0,  -0.0f, 1,     -1,      2,        -2,        3,
                                    -3, 0.5f,  -0.5f, 0x1p30f, INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < SB_COUNT(special); i++)
        for (size_t j = 0; j < SB_COUNT(special); j++)
            check_functions(special[i], special[j]);
    for (int i = 0; i < 5000; i++)
        check_functions(ldexpf(sb_random_signed(&random_state), 7 - i % 40),
                        3 * sb_random_signed(&random_state));
    mpfr_free_cache();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stack_of_products_equals_each_output_alone_in_any_layout),
        cmocka_unit_test(test_a_product_may_overwrite_its_input),
        cmocka_unit_test(test_borrowed_threads_give_the_same_bits_and_keep_their_rounding_mode),
        cmocka_unit_test(test_masked_attention_is_attention_over_the_visible_keys_unless_it_drifts),
        cmocka_unit_test(test_stacks_that_do_not_fit_are_named),
        cmocka_unit_test(test_any_failed_allocation_in_masked_attention_leaves_the_output_alone),
        cmocka_unit_test(test_derived_functions_are_within_half_an_ulp_and_keep_special_cases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
