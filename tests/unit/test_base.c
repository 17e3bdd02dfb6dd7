#include "support/testing.h"

#include "base/pool.h"
#include "base/random.h"
#include "base/utf8.h"
#include "math/float_bits.h"
#include "json/decimal.h"
#include "json/json.h"

#include <math.h>

static sb_error error;

static void assert_rewritten(const char *text, const sb_json_style *style, const char *expected) {
    json_t *value;
    sb_buffer written = {0};
    assert_ok(sb_json_parse(text, strlen(text), &value, &error));
    sb_json_write(&written, value, style);
    assert_string_equal(sb_buffer_text(&written), expected);
    sb_buffer_free(&written);
    json_decref(value);
}

TEST(test_json_is_written_as_python_writes_it) {
    assert_rewritten("[0.1, 1.0, 1e20, 1e15, 1e-4, 1e-5, -0.0, 5e-324, 12.5, 3]", NULL,
                     "[0.1,1.0,1e+20,1000000000000000.0,0.0001,1e-05,-0.0,5e-324,12.5,3]");
    assert_rewritten("\"\\u001F\\u0000\\n/\xC3\xA9\"", NULL, "\"\\u001f\\u0000\\n/\xC3\xA9\"");
    assert_rewritten("{\"b\": [], \"a\": [\"\xF0\x9F\x98\x80\"]}",
                     &(sb_json_style){",", ": ", " ", true, true, false},
                     "{\n \"a\": [\n  \"\\ud83d\\ude00\"\n ],\n \"b\": []\n}");
}

TEST(test_an_oversized_integer_does_not_spoil_a_document) {
    assert_rewritten("\xEF\xBB\xBF[1000000000000000019884624838656, -9223372036854775808, "
                     "\"\\\"99999999999999999999\"]",
                     NULL, "[1e+30,-9223372036854775808,\"\\\"99999999999999999999\"]");
    json_t *value;
    assert_fails(sb_json_parse("{\n1", 3, &value, &error), SB_ERR_FORMAT, "line 2");
}

TEST(test_a_printed_f32_reads_back_the_same) {
    uint64_t random_state = 3;
    assert_true(sb_decimal_widen(0.1f) == 0.1);
    for (int i = 0; i < 20000; i++) {
        float value = sb_f32_from_bits((uint32_t)sb_random_next(&random_state));
        sb_buffer text = {0};
        sb_decimal_append(&text, sb_decimal_widen(value));
        assert_true(isnan(value) || (strtof(text.bytes, NULL) == value &&
                                     (float)strtod(text.bytes, NULL) == value));
        sb_buffer_free(&text);
    }
}

TEST(test_utf8_repair_replaces_each_longest_bad_start_once) {
    static const char broken[] = "a\xE2\x82z\xC0\x80\xED\xA0\xF0\x9F";
#define BAD "\xEF\xBF\xBD"
    sb_buffer text = {0};
    assert_int_equal(sb_utf8_append_repaired(&text, broken, 10, true), 8);
    assert_int_equal(sb_utf8_append_repaired(&text, broken + 8, 2, false), 2);
    assert_string_equal(text.bytes, "a" BAD "z" BAD BAD BAD BAD BAD);
    sb_buffer_free(&text);
}

static void count_task(void *context, size_t index, uint32_t thread) {
    ((int *)context)[index] += thread < 4;
}

TEST(test_the_pool_runs_every_task_exactly_once) {
    enum { ROUNDS = 3000, MOST = 30 };
    sb_pool *pool;
    int runs[MOST] = {0};
    assert_ok(sb_pool_create(4, &pool, &error));
    for (size_t round = 0; round < ROUNDS; round++)
        sb_pool_run(pool, round % MOST + 1, count_task, runs);
    for (int i = 0; i < MOST; i++)
        assert_int_equal(runs[i], ROUNDS / MOST * (MOST - i));
    sb_pool_free(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_json_is_written_as_python_writes_it),
        cmocka_unit_test(test_an_oversized_integer_does_not_spoil_a_document),
        cmocka_unit_test(test_a_printed_f32_reads_back_the_same),
        cmocka_unit_test(test_utf8_repair_replaces_each_longest_bad_start_once),
        cmocka_unit_test(test_the_pool_runs_every_task_exactly_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
