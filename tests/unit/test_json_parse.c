/* The JSON parser, with jansson's as its oracle. */
#include "support/testing.h"

#include "base/random.h"
#include "base/util.h"
#include "json/json.h"
#include "json/size.h"

static sb_error error;

static const char sample[] =
    "{\"text\": \"a long string with \\\"escapes\\\" \\u00e9\\uD83D\\ude00\\u0000\\/\\b "
    "\xC3\xA9\",\r\n"
    "\t\"numbers\": [0, -0, -0.0, 12.50, 1e5, 2E-3, -1.5e+300, 4.9e-324, 1e-400, 922337203685477,"
    " 0.1234567890123456789012345], \"k\\u0065y\": {\"\": [[], {}, true, false, null]},"
    " \"a\": 1, \"b\": 2, \"c\": 3, \"d\": 4, \"e\": 5, \"f\": 6, \"a\": \"again\"}";

/* Compares the written forms, in which the order of keys and the sign of zero count. */
static void assert_same(const json_t *got, const json_t *expected) {
    sb_buffer texts[2] = {0};
    sb_json_write(&texts[0], got, NULL);
    sb_json_write(&texts[1], expected, NULL);
    assert_string_equal(texts[0].bytes, texts[1].bytes);
    sb_buffer_free(&texts[0]);
    sb_buffer_free(&texts[1]);
}

static bool parses_as_jansson_does(const char *text, size_t length) {
    char *exact = malloc(SB_MAX(length, 1)); /* so that a sanitizer sees a read beyond it */
    require(exact);
    memcpy(exact, text, length);
    json_error_t fault;
    json_t *got, *expected = json_loadb(exact, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    sb_status status = sb_json_parse(exact, length, &got, &error);
    free(exact);
    bool is_ours_alone =
        !expected && (strstr(fault.text, "too big") || strstr(fault.text, "invalid Unicode"));
    if (!is_ours_alone && status != (expected ? SB_OK : SB_ERR_FORMAT))
        fail_msg("%.*s: %s", (int)length, text, expected ? error.message : fault.text);
    if (expected)
        assert_same(got, expected);
    json_decref(got);
    json_decref(expected);
    return status == SB_OK;
}

TEST(test_cut_and_altered_texts_are_read_or_refused_as_jansson_does) {
    enum { LENGTH = sizeof sample - 1, ROUNDS = 10000 };
    for (size_t length = 0; length <= LENGTH; length++)
        assert_int_equal(parses_as_jansson_does(sample, length), length == LENGTH);
    static const char bytes[] = "\"\\{}[]:,.-+eEu0189dDcf \n\f\x01\x7F\x80\xC0\xED\xF4";
    uint64_t dice = 1;
    size_t accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        char text[LENGTH];
        memcpy(text, sample, LENGTH);
        for (int change = 0; change <= round % 2; change++) {
            size_t place = sb_random_next(&dice) % LENGTH;
            text[place] = bytes[sb_random_next(&dice) % (sizeof bytes - 1)];
        }
        accepted += parses_as_jansson_does(text, LENGTH);
    }
    assert_in_range(accepted, ROUNDS / 20, ROUNDS / 2);
}

TEST(test_the_limits_of_numbers_and_depth_are_janssons) {
    static const char *const numbers[] = {
        "9223372036854775807", "-9223372036854775808",      "1.7976931348623157e308",
        "9007199254740993.0",  "0e99999999999999999999999", "1e-99999999999999999999999"};
    for (size_t i = 0; i < SB_COUNT(numbers); i++)
        assert_true(parses_as_jansson_does(numbers[i], strlen(numbers[i])));
    for (size_t depth = 2048; depth <= 2049; depth++) {
        char text[2 * 2049];
        memset(text, '[', depth);
        memset(text + depth, ']', depth);
        assert_int_equal(parses_as_jansson_does(text, 2 * depth), depth == 2048);
    }
}

TEST(test_an_integer_becomes_a_real_just_beyond_64_bits) {
    static const char *const texts[] = {"9223372036854775808", "-9223372036854775809",
                                        "18446744073709551617"};
    for (size_t i = 0; i < SB_COUNT(texts); i++) {
        json_t *value;
        assert_ok(sb_json_parse(texts[i], strlen(texts[i]), &value, &error));
        assert_true(json_real_value(value) == strtod(texts[i], NULL));
        json_decref(value);
    }
}

TEST(test_half_of_a_surrogate_pair_is_the_replacement_character) {
    static const char *const cases[][2] = {
        {"\"a\\ud83d\"", "a\xEF\xBF\xBD"},
        {"\"\\ude00\\ud83d.\"", "\xEF\xBF\xBD\xEF\xBF\xBD."},
        {"\"\\ud83d\\u0041\"", "\xEF\xBF\xBD\x41"},
        {"\"\\ud83d\\ud83d\\ude00\"", "\xEF\xBF\xBD\xF0\x9F\x98\x80"},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++) {
        json_t *value;
        assert_ok(sb_json_parse(cases[i][0], strlen(cases[i][0]), &value, &error));
        assert_string_equal(json_string_value(value), cases[i][1]);
        json_decref(value);
    }
}

TEST(test_a_long_list_of_integers_is_read_as_jansson_does) {
    sb_buffer text = {0};
    for (int i = 0; i < 30000; i++)
        sb_buffer_printf(&text, "%c%d", i ? ',' : '[', i % 1200 - 100);
    sb_buffer_append_byte(&text, ']');
    assert_true(parses_as_jansson_does(text.bytes, text.length));
    sb_buffer_free(&text);
}

TEST(test_a_text_measures_as_many_values_as_it_parses_to) {
    static const char ids[] =
        "{\"a\" : [1, [22, 3.0], {\"b\": [4]}], \"c\": 5, \"d\": \"[6]\\\":\"}";
    const char *const texts[] = {sample, ids};
    for (size_t i = 0; i < SB_COUNT(texts); i++) {
        json_t *value;
        assert_ok(sb_json_parse(texts[i], strlen(texts[i]), &value, &error));
        sb_json_size size = sb_json_measure(texts[i], strlen(texts[i]));
        size_t repeated_keys = texts[i] == sample;
        assert_int_equal(size.values + size.token_ids, sb_json_count_values(value) + repeated_keys);
        assert_int_equal(size.token_ids, 2);
        assert_int_equal(size.depth, 4);
        json_decref(value);
    }
}

TEST(test_a_refusal_says_where_and_why) {
    static const char *const cases[][2] = {
        {"", "column 1: expected a value, but the text ends"},
        {"{'a': 1}", "column 2: expected a key in double quotes, not ''a': 1}'"},
        {"[1,\n \"\xC3\xA9\" 2]", "line 2, column 6: expected a comma or ], not '2]'"},
        {"[NaN]", "column 2: expected a value, not 'NaN]'"},
        {"[1e999]", "column 2: expected a number that fits 64 bits"},
        {"\"a\xFF\"", "column 3: expected UTF-8, not the byte 0xFF"},
        {"\"a\nb\"", "column 3: expected the end of a string, not the byte 0x0A"},
        {"\"\\ud80\"", "column 2: expected a valid escape"},
        {"{\"\\u0000\": 1}", "column 3: expected a key without a NUL"},
        {"{} {}", "column 4: expected nothing after the value"},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++) {
        json_t *value;
        assert_fails(sb_json_parse(cases[i][0], strlen(cases[i][0]), &value, &error), SB_ERR_FORMAT,
                     cases[i][1]);
        assert_null(value);
    }
}

TEST(test_any_failed_allocation_is_reported_as_one) {
    for (int lasting = 0; lasting < 2; lasting++) {
        long successes = 0;
        for (bool failed = true; failed; successes++) {
            json_t *value;
            fail_allocation_after(successes, lasting);
            sb_status status = sb_json_parse(sample, strlen(sample), &value, &error);
            failed = restore_allocation();
            assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
            json_decref(value);
        }
        assert_true(successes > 40); /* which shows that jansson's are among them */
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cut_and_altered_texts_are_read_or_refused_as_jansson_does),
        cmocka_unit_test(test_the_limits_of_numbers_and_depth_are_janssons),
        cmocka_unit_test(test_an_integer_becomes_a_real_just_beyond_64_bits),
        cmocka_unit_test(test_half_of_a_surrogate_pair_is_the_replacement_character),
        cmocka_unit_test(test_a_long_list_of_integers_is_read_as_jansson_does),
        cmocka_unit_test(test_a_text_measures_as_many_values_as_it_parses_to),
        cmocka_unit_test(test_a_refusal_says_where_and_why),
        cmocka_unit_test(test_any_failed_allocation_is_reported_as_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
