/* The public operations against docs/spec/numerics.md, written out here as naive loops that share
 * no code with the kernels, the panels or the tiling. */
#include "support/testing.h"

#include "base/random.h"
#include "base/util.h"
#include "math/float_bits.h"
#include "math/functions.h"
#include "samebits/ops.h"

#include <fenv.h>
#include <math.h>

enum { MOST = 1 << 18 };
static float x[MOST], w[MOST], v[MOST], bias[MOST], got[MOST], expected[MOST];
static uint16_t halves[MOST];
static uint64_t random_state = 7;
static sb_error error;

static void fill(float *values, size_t count, float magnitude) {
    for (size_t i = 0; i < count; i++)
        values[i] = magnitude * sb_random_signed(&random_state);
}

static sb_view matrix(float *data, size_t rows, size_t columns) {
    return (sb_view){data, SB_ELEMENT_F32, rows, columns, (ptrdiff_t)columns, 1};
}

/* Makes a device for each table that runs here in turn, with more threads each time. */
static bool next_device(size_t *index, sb_numerics numerics, sb_device **device) {
    sb_device_free(*device);
    *device = NULL;
    sb_kernel_table_info table;
    while (sb_kernel_table_describe((*index)++, &table)) {
        if (!table.runs_here)
            continue;
        table.options.numerics = numerics;
        table.options.threads = 1 + (uint32_t)*index % 5;
        assert_ok(sb_device_create(&table.options, device, &error));
        return true;
    }
    return false;
}

static float naive_sum(const float *values, size_t count, bool square) {
    float total = 0;
    for (size_t first = 0; first < count; first += 4096) {
        float p[32] = {0};
        for (size_t i = first; i < count && i < first + 4096; i++)
            p[i % 32] = fmaf(values[i], square ? values[i] : 1, p[i % 32]);
        for (int half = 16; half; half /= 2)
            for (int i = 0; i < half; i++)
                p[i] += p[i + half];
        total += p[0];
    }
    return total;
}

static float naive_weight(float difference) {
    return sb_exp(difference) < 0x1p-64f ? 0 : sb_exp(difference);
}

static float as_bf16(float value) {
    value = sb_bf16_to_f32(sb_bf16_from_f32(value));
    return fabsf(value) < 0x1p-56f ? 0 : value;
}

static float naive_dot(const float *a, const float *b, size_t count, bool bf16) {
    float total = 0;
    for (size_t first = 0; first < count; first += 256) {
        float sum = 0;
        for (size_t turn = first; turn < first + 256; turn++) {
            size_t k = bf16 ? turn ^ 1 : turn;
            if (k < count)
                sum = bf16 ? fmaf(as_bf16(a[k]), as_bf16(b[k]), sum) : fmaf(a[k], b[k], sum);
        }
        total = first ? total + sum : sum;
    }
    return total;
}

static bool matmul_is_as_defined(sb_device *device, sb_element element, size_t rows, size_t outputs,
                                 size_t inputs) {
    fill(x, rows * inputs, 2);
    fill(w, outputs * inputs, 1);
    fill(bias, outputs, 1);
    sb_view weight = matrix(w, outputs, inputs);
    if (element != SB_ELEMENT_F32) /* stored transposed, to exercise the strides */
        weight = (sb_view){halves, element, outputs, inputs, 1, (ptrdiff_t)outputs};
    for (size_t i = 0; element != SB_ELEMENT_F32 && i < outputs * inputs; i++) {
        uint16_t half = element == SB_ELEMENT_F16 ? sb_f16_from_f32(w[i]) : sb_bf16_from_f32(w[i]);
        halves[i % inputs * outputs + i / inputs] = half;
        w[i] = element == SB_ELEMENT_F16 ? sb_f16_to_f32(half) : sb_bf16_to_f32(half);
    }
    for (size_t i = 0; i < rows * outputs; i++)
        expected[i] = naive_dot(x + i / outputs * inputs, w + i % outputs * inputs, inputs,
                                element == SB_ELEMENT_BF16) +
                      bias[i % outputs];
    sb_view y = matrix(got, rows, outputs), input = matrix(x, rows, inputs),
            b = matrix(bias, 1, outputs);
    assert_ok(sb_ops_matmul(device, &y, &input, &weight, &b, &error));
    return memcmp(got, expected, rows * outputs * sizeof *got) == 0;
}

TEST(test_matmul_is_the_defined_chain_at_any_shape) {
    static const size_t shapes[][3] = {{1, 1, 1},     {1, 131, 777}, {2, 33, 256},  {7, 64, 257},
                                       {13, 31, 513}, {70, 45, 300}, {401, 165, 19}};
    sb_device *device = NULL;
    for (size_t index = 0; next_device(&index, SB_NUMERICS_1, &device);)
        for (size_t s = 0; s < SB_COUNT(shapes); s++)
            for (sb_element element = 0; element <= SB_ELEMENT_BF16; element++)
                assert_true(matmul_is_as_defined(device, element, shapes[s][0], shapes[s][1],
                                                 shapes[s][2]));
}

TEST(test_matmul_under_drift_depends_on_the_row_count) {
    sb_device *device = NULL;
    for (size_t index = 0; next_device(&index, SB_NUMERICS_DRIFT, &device);) {
        assert_false(matmul_is_as_defined(device, SB_ELEMENT_F32, 1, 45, 300));
        assert_true(matmul_is_as_defined(device, SB_ELEMENT_F32, 40, 45, 300));
    }
}

static float cached(float value, sb_element cache) {
    return cache == SB_ELEMENT_F16 ? sb_f16_to_f32(sb_f16_from_f32(value)) : value;
}

static void naive_attention(float *y, const float *q, const float *keys, const float *values,
                            size_t stride, size_t position, const sb_attention_options *o) {
    size_t lowest = o->window && position >= o->window ? position + 1 - o->window : 0;
    float max = 0, sum = 0;
    for (size_t first = lowest, end; first <= position; first = end) {
        end = SB_MIN(position + 1, (first / 256 + 1) * 256);
        float p[256], split_max = -INFINITY;
        for (size_t j = first; j < end; j++) {
            float score = 0;
            for (size_t i = 0; i < o->head_size; i++)
                score = fmaf(q[i], cached(keys[j * stride + i], o->cache), score);
            score *= o->scale;
            p[j - first] = o->soft_cap != 0 ? o->soft_cap * sb_tanh(score / o->soft_cap) : score;
            split_max = fmaxf(split_max, p[j - first]);
        }
        for (size_t j = 0; j < end - first; j++)
            p[j] = naive_weight(p[j] - split_max);
        float new_max = first == lowest ? split_max : fmaxf(max, split_max);
        float a = naive_weight(max - new_max), b = naive_weight(split_max - new_max);
        float split_sum = naive_sum(p, end - first, false);
        sum = first == lowest ? split_sum : sum * a + split_sum * b;
        max = new_max;
        for (size_t i = 0; i < o->head_size; i++) {
            float out = 0;
            for (size_t j = first; j < end; j++)
                out = fmaf(p[j - first], cached(values[j * stride + i], o->cache), out);
            y[i] = first == lowest ? out : y[i] * a + out * b;
        }
    }
    for (size_t i = 0; i < o->head_size; i++)
        y[i] /= sum;
}

typedef struct {
    size_t queries, keys, heads, kv_heads;
    sb_attention_options options;
} attention_case;

static bool attention_is_as_defined(sb_device *device, const attention_case *c) {
    size_t size = c->options.head_size, width = c->heads * size, kv_width = c->kv_heads * size;
    fill(x, c->queries * width, 3);
    fill(w, c->keys * kv_width, 3);
    fill(v, c->keys * kv_width, 1);
    if (c->options.window) /* no query sees position 0, so it may hold anything */
        v[0] = w[0] = NAN;
    for (size_t i = 0; i < c->queries * c->heads; i++) {
        size_t offset = i % c->heads / (c->heads / c->kv_heads) * size;
        naive_attention(expected + i * size, x + i * size, w + offset, v + offset, kv_width,
                        c->keys - c->queries + i / c->heads, &c->options);
    }
    sb_view y = matrix(got, c->queries, width), q = matrix(x, c->queries, width);
    sb_view keys = matrix(w, c->keys, kv_width), values = matrix(v, c->keys, kv_width);
    assert_ok(sb_ops_attention(device, &y, &q, &keys, &values, &c->options, &error));
    return memcmp(got, expected, c->queries * width * sizeof *got) == 0;
}

static const attention_case attention_cases[] = {
    {1, 900, 4, 2, {64, 0.125f, 0, 0, SB_ELEMENT_F16}},
    {1, 1, 1, 1, {2, 1, 0, 0, SB_ELEMENT_F32}},
    {280, 280, 3, 1, {10, 0.3f, 0, 0, SB_ELEMENT_F32}},
    {45, 530, 2, 2, {38, 1, 0, 0, SB_ELEMENT_F16}},
    {60, 560, 2, 1, {6, 0.5f, 270, 0, SB_ELEMENT_F16}},
    {270, 277, 2, 2, {6, 0.5f, 7, 5, SB_ELEMENT_F32}},
    {2, 40, 50, 1, {4, 0.5f, 0, 0, SB_ELEMENT_F16}},
    {3, 40, 1, 1, {300, 0.05f, 0, 0, SB_ELEMENT_F16}},
};

TEST(test_attention_is_the_defined_fold_of_splits_unless_it_drifts) {
    sb_device *device = NULL;
    for (size_t index = 0; next_device(&index, SB_NUMERICS_1, &device);)
        for (size_t c = 0; c < SB_COUNT(attention_cases); c++)
            assert_true(attention_is_as_defined(device, &attention_cases[c]));
    for (size_t index = 0; next_device(&index, SB_NUMERICS_DRIFT, &device);)
        assert_false(attention_is_as_defined(device, &attention_cases[0]));
}

static void check_row_operations(sb_device *device, size_t n) {
    fill(x, n, 30);
    fill(w, n, 1);
    fill(bias, n, 1);
    sb_view y = matrix(got, 1, n), in = matrix(x, 1, n), gain = matrix(w, 1, n),
            b = matrix(bias, 1, n);

    float scale = 1 / sqrtf(naive_sum(x, n, true) / (float)n + 1e-5f);
    for (size_t i = 0; i < n; i++)
        expected[i] = x[i] * scale * w[i];
    assert_ok(sb_ops_rms_norm(device, &y, &in, &gain, 1e-5f, &error));
    assert_memory_equal(got, expected, n * sizeof *got);

    float mean = naive_sum(x, n, false) / (float)n, max = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        v[i] = x[i] - mean;
        max = fmaxf(max, x[i]);
    }
    scale = 1 / sqrtf(naive_sum(v, n, true) / (float)n + 1e-5f);
    for (size_t i = 0; i < n; i++)
        expected[i] = v[i] * scale * w[i] + bias[i];
    assert_ok(sb_ops_layer_norm(device, &y, &in, &gain, &b, 1e-5f, &error));
    assert_memory_equal(got, expected, n * sizeof *got);

    for (size_t i = 0; i < n; i++)
        v[i] = naive_weight(x[i] - max);
    float sum = naive_sum(v, n, false);
    for (size_t i = 0; i < n; i++) {
        expected[i] = x[i] - max - sb_log(sum);
        v[i] /= sum;
    }
    assert_ok(sb_ops_apply(device, &y, &in, SB_FUNCTION_LOG_SOFTMAX, &error));
    assert_memory_equal(got, expected, n * sizeof *got);
    assert_ok(sb_ops_apply(device, &y, &in, SB_FUNCTION_SOFTMAX, &error));
    assert_memory_equal(got, v, n * sizeof *got);
    y.columns = 1;
    assert_ok(sb_ops_apply(device, &y, &in, SB_FUNCTION_SUM, &error));
    assert_true(got[0] == naive_sum(x, n, false));
}

TEST(test_norms_and_softmax_sum_in_the_defined_order) {
    sb_device *device = NULL;
    for (size_t index = 0; next_device(&index, SB_NUMERICS_1, &device);)
        for (size_t n = 1; n < 20000; n = 3 * n + 2)
            check_row_operations(device, n);
}

TEST(test_activations_and_rope_are_close_to_their_formulas) {
    sb_device *device;
    assert_ok(sb_device_create(NULL, &device, &error));
    fill(x, 1000, 12);
    sb_view y = matrix(got, 1, 1000), in = matrix(x, 1, 1000);
    for (sb_activation kind = 0; kind <= SB_ACTIVATION_GELU_ERF_F32; kind++) {
        assert_ok(sb_ops_activate(device, &y, &in, kind, NULL, &error));
        for (size_t i = 0; i < 1000; i++) {
            double a = (double)x[i], inner = sqrt(2 / M_PI) * (a + 0.044715 * a * a * a);
            double exact[] = {a / (1 + exp(-a)),
                              a * (1 + tanh(inner)) / 2,
                              a * (1 + erf(a / sqrt(2))) / 2,
                              fmax(a, 0),
                              (double)(float)(fmax(a, 0) * a),
                              1 / (1 + exp(-a)),
                              a * erfc(-a / sqrt(2)) / 2};
            assert_true(fabs((double)got[i] - exact[kind]) < 2e-6);
        }
    }
    float frequencies[] = {1, 0.25f};
    sb_view half_head = matrix(frequencies, 1, 2);
    assert_ok(sb_ops_rope(device, &y, &in, &half_head, 1, (uint32_t[]){12345}, &error));
    for (size_t i = 0; i < 1000; i++) {
        double angle = 12345 * (double)frequencies[i % 2],
               other = (double)(i & 2 ? x[i ^ 2] : -x[i ^ 2]);
        assert_true(fabs((double)got[i] - ((double)x[i] * cos(angle) + other * sin(angle))) < 4e-6);
    }
    sb_device_free(device);
}

TEST(test_the_callers_rounding_mode_changes_nothing_and_is_restored) {
    sb_device *device;
    assert_ok(sb_device_create(NULL, &device, &error));
    fill(x, 600, 1);
    sb_view y = matrix(expected, 2, 2), in = matrix(x, 2, 300);
    assert_ok(sb_ops_matmul(device, &y, &in, &in, NULL, &error));
    y.data = got;
    fesetround(FE_UPWARD);
    sb_status status = sb_ops_matmul(device, &y, &in, &in, NULL, &error);
    volatile float tiny = 0x1p-40f, rounded = 1 + tiny;
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_true(rounded > 1);
    assert_memory_equal(got, expected, 4 * sizeof *got);
    sb_device_free(device);
}

TEST(test_a_wrong_shape_is_named) {
    sb_device *device;
    assert_ok(sb_device_create(NULL, &device, &error));
    sb_view a = matrix(x, 2, 6), b = matrix(w, 3, 4);
    assert_fails(sb_ops_matmul(device, &a, &a, &b, NULL, &error), SB_ERR_ARGUMENT,
                 "weight is 3 by 4, but must be 3 by 6");
    assert_fails(sb_ops_rms_norm(device, &a, &a, NULL, 0, &error), SB_ERR_ARGUMENT,
                 "weight is NULL");
    assert_fails(sb_ops_attention(device, &a, &a, &b, &b, &attention_cases[1].options, &error),
                 SB_ERR_ARGUMENT, "heads of 2");
    sb_device_free(device);
}

TEST(test_any_failed_allocation_is_reported_and_leaves_the_output_alone) {
    sb_view y = matrix(got, 300, 4), in = matrix(x, 300, 4), weight = matrix(w, 4, 4);
    fill(x, 1200, 1);
    fill(w, 16, 1);
    for (int attend = 0; attend < 2; attend++) {
        bool failed = true;
        for (long successes = 0; failed; successes++) {
            sb_device *device;
            got[0] = 123;
            fail_allocation_after(successes, false);
            sb_status status =
                sb_device_create(&(sb_compute_options){.threads = 5}, &device, &error);
            if (status == SB_OK)
                status = attend ? sb_ops_attention(device, &y, &in, &in, &in,
                                                   &attention_cases[1].options, &error)
                                : sb_ops_matmul(device, &y, &in, &weight, NULL, &error);
            failed = restore_allocation();
            assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
            assert_int_equal(got[0] == 123, failed);
            sb_device_free(device);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_matmul_is_the_defined_chain_at_any_shape),
        cmocka_unit_test(test_matmul_under_drift_depends_on_the_row_count),
        cmocka_unit_test(test_attention_is_the_defined_fold_of_splits_unless_it_drifts),
        cmocka_unit_test(test_norms_and_softmax_sum_in_the_defined_order),
        cmocka_unit_test(test_activations_and_rope_are_close_to_their_formulas),
        cmocka_unit_test(test_the_callers_rounding_mode_changes_nothing_and_is_restored),
        cmocka_unit_test(test_a_wrong_shape_is_named),
        cmocka_unit_test(test_any_failed_allocation_is_reported_and_leaves_the_output_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
