/* What comparing whole models with transformers cannot show: ties, the f16 latent cache, and values
 * that are not finite. */
#include "support/testing.h"

#include "base/random.h"
#include "base/util.h"
#include "ops/attention.h"
#include "ops/experts.h"
#include "ops/whole_attention.h"

#include <math.h>

static sb_error error;

enum { EXPERTS = 8, CHOSEN = 2 };

static void assert_routes(sb_routing routing, const float *logits, const float *bias,
                          const float *expected) {
    sb_device *device;
    assert_ok(sb_device_create(NULL, &device, &error));
    sb_tensor *in = sb_tensor_create(), *biases = sb_tensor_create(), *routes = sb_tensor_create();
    sb_tensor_write(device, in, logits, 1, EXPERTS);
    if (bias)
        sb_tensor_write(device, biases, bias, 1, EXPERTS);
    routing.experts_per_token = CHOSEN;
    sb_op_route(device, routes, in, &routing, bias ? biases : NULL, NULL);
    assert_ok(sb_device_finish(device, &error));
    assert_memory_equal(sb_tensor_read(routes, 0), expected, sizeof(float[2 * CHOSEN]));
    sb_tensor_free(in);
    sb_tensor_free(biases);
    sb_tensor_free(routes);
    sb_device_free(device);
}

TEST(test_tied_experts_and_groups_go_to_the_lowest_index) {
    const float logits[EXPERTS] = {-1, -1, 0, 0, -1, 0, 0, 0};
    assert_routes((sb_routing){.scoring = SB_SCORE_SOFTMAX_OF_CHOSEN}, logits, NULL,
                  (float[]){2, 3, 0.5f, 0.5f});
    assert_routes((sb_routing){SB_SCORE_SIGMOID, .groups = 4, .groups_per_token = 1}, logits, NULL,
                  (float[]){2, 3, 0.5f, 0.5f});
}

TEST(test_a_group_counts_as_its_two_best_and_the_bias_enters_no_weight) {
    const float logits[EXPERTS] = {0}, bias[EXPERTS] = {3, 0, 0, 0, -9, 2, -9, 2};
    sb_routing routing = {SB_SCORE_SIGMOID, .scale = 3};
    assert_routes(routing, logits, bias, (float[]){0, 5, 1.5f, 1.5f});
    routing.groups = 2;
    routing.groups_per_token = 1;
    assert_routes(routing, logits, bias, (float[]){5, 7, 1.5f, 1.5f});
}

enum { ROWS = 290, HEADS = 3, KEY = 83, VALUE = 70 };

static void attend(sb_type type, bool values_in_keys, float *result) {
    static const uint32_t pages[] = {9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    static float queries[ROWS][HEADS * KEY], keys[ROWS][KEY], values[ROWS][VALUE];
    uint64_t random = 1;
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t i = 0; i < SB_COUNT(queries[row]); i++)
            queries[row][i] = sb_random_signed(&random);
        for (size_t i = 0; i < KEY; i++)
            keys[row][i] = sb_random_signed(&random);
        memcpy(values[row], keys[row], sizeof values[row]);
    }
    sb_device *device;
    assert_ok(sb_device_create(&(sb_compute_options){.threads = 2}, &device, &error));
    sb_tensor *q = sb_tensor_create(), *k = sb_tensor_create(), *v = sb_tensor_create();
    sb_tensor *y = sb_tensor_create();
    sb_tensor_write(device, q, queries[0], ROWS, SB_COUNT(queries[0]));
    sb_tensor_write(device, k, keys[0], ROWS, KEY);
    sb_tensor_write(device, v, values[0], ROWS, VALUE);
    sb_kv_shape shape = {type, 1, {{1, KEY, VALUE, .values_in_keys = values_in_keys}}};
    sb_span span = {.row_count = ROWS, .pages = pages};
    sb_attention attention = {sb_kv_pool_create(&shape, SB_COUNT(pages)), &span, 1, .scale = 0.5f};
    sb_op_attention(device, y, q, k, values_in_keys ? NULL : v, &attention);
    assert_ok(sb_device_finish(device, &error));
    memcpy(result, sb_tensor_read(y, 0), sizeof(float[ROWS][HEADS][VALUE]));
    sb_kv_pool_free(attention.pool);
    sb_tensor_free(q);
    sb_tensor_free(k);
    sb_tensor_free(v);
    sb_tensor_free(y);
    sb_device_free(device);
}

TEST(test_values_taken_from_the_keys_give_the_bits_of_stored_ones) {
    static float stored[ROWS * HEADS * VALUE], taken[ROWS * HEADS * VALUE];
    const sb_type types[] = {SB_TYPE_F32, SB_TYPE_F16};
    for (size_t i = 0; i < SB_COUNT(types); i++) {
        attend(types[i], false, stored);
        attend(types[i], true, taken);
        assert_memory_equal(stored, taken, sizeof stored);
    }
}

enum { ODD_ROW = 250 };

static void attend_whole(sb_whole_attention attention, float odd_value, float (*result)[VALUE]) {
    static float inputs[ROWS][VALUE];
    uint64_t random = 1;
    for (size_t row = 0; row < ROWS; row++)
        for (size_t i = 0; i < VALUE; i++)
            inputs[row][i] = sb_random_signed(&random);
    sb_device *device;
    assert_ok(sb_device_create(&(sb_compute_options){.threads = 2}, &device, &error));
    sb_tensor *keys = sb_tensor_create(), *v = sb_tensor_create(), *y = sb_tensor_create();
    sb_tensor_write(device, keys, inputs[0], ROWS, VALUE);
    inputs[ODD_ROW][VALUE - 1] = odd_value;
    sb_tensor_write(device, v, inputs[0], ROWS, VALUE);
    sb_op_whole_attention(device, y, keys, keys, v, &attention);
    assert_ok(sb_device_finish(device, &error));
    memcpy(result, sb_tensor_read(y, 0), sizeof inputs);
    sb_tensor_free(keys);
    sb_tensor_free(v);
    sb_tensor_free(y);
    sb_device_free(device);
}

TEST(test_a_value_that_is_not_finite_reaches_only_the_queries_that_see_it) {
    static float clean[ROWS][VALUE], spoiled[ROWS][VALUE];
    const sb_span spans[] = {{.row_count = 7}, {.row_count = ROWS - 7}};
    const struct {
        uint32_t window;
        bool causal;
        float value;
        size_t first_seeing, last_seeing;
    } cases[] = {
        {9, false, INFINITY, ODD_ROW - 8, ODD_ROW + 8},
        {0, true, NAN, ODD_ROW, ROWS - 1},
        {20, true, -INFINITY, ODD_ROW, ODD_ROW + 19},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++) {
        sb_whole_attention attention = {spans, 2, VALUE / 2, cases[i].window, cases[i].causal, 1};
        attend_whole(attention, 1, clean);
        attend_whole(attention, cases[i].value, spoiled);
        for (size_t row = 0; row < ROWS; row++) {
            bool sees = row >= cases[i].first_seeing && row <= cases[i].last_seeing;
            assert_int_equal(!isfinite(spoiled[row][VALUE - 1]), sees);
            assert_memory_equal(clean[row], spoiled[row], (VALUE - sees) * sizeof(float));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tied_experts_and_groups_go_to_the_lowest_index),
        cmocka_unit_test(test_a_group_counts_as_its_two_best_and_the_bias_enters_no_weight),
        cmocka_unit_test(test_values_taken_from_the_keys_give_the_bits_of_stored_ones),
        cmocka_unit_test(test_a_value_that_is_not_finite_reaches_only_the_queries_that_see_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
