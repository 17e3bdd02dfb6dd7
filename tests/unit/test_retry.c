/* How long a measuring run waits, without the waiting. */
#include "support/testing.h"

#include "measure/endpoint/retry.h"

static retry_history exhaust(setback kind, double asked) {
    retry_history history = {0};
    while (retry_plan(&history, kind, asked) >= 0)
        require(history.retries < 100);
    return history;
}

TEST(test_a_quota_gets_over_a_minute_whatever_each_reply_asks_for) {
    static const double asked[] = {-1, 0.02, 1, 20};
    for (size_t i = 0; i < sizeof asked / sizeof *asked; i++)
        assert_in_range((int)exhaust(SETBACK_QUOTA, asked[i]).waited, 61, 150);
}

TEST(test_other_failures_get_a_fixed_number_of_tries) {
    assert_int_equal(exhaust(SETBACK_PASSING, -1).retries, 6);
    assert_int_equal(exhaust(SETBACK_DOUBTFUL, -1).retries, 2);
    assert_int_equal(exhaust(SETBACK_LASTING, 1).retries, 0);
}

TEST(test_only_a_host_that_has_replied_before_is_waited_for) {
    http_response refused = {.fault = HTTP_FAULT_UNREACHABLE},
                  silent = {.fault = HTTP_FAULT_SILENT};
    assert_int_equal(retry_judge(&refused, 0, false), SETBACK_LASTING);
    assert_int_equal(retry_judge(&refused, 0, true), SETBACK_PASSING);
    assert_int_equal(retry_judge(&silent, 0, true), SETBACK_DOUBTFUL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_quota_gets_over_a_minute_whatever_each_reply_asks_for),
        cmocka_unit_test(test_other_failures_get_a_fixed_number_of_tries),
        cmocka_unit_test(test_only_a_host_that_has_replied_before_is_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
