/* cmocka, with the headers that it expects before it. */
#ifndef SB_TESTS_TESTING_H
#define SB_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "samebits/base.h"

/* Declares a test. Its name says which behaviour broke. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/* Like assert_true, and static analysis knows that it does not return. */
#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg("%s", #condition);                                                            \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* For a call that was given `&error`. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != SB_OK) {                                                                     \
            fail_msg("%s: %s", #call, error.message);                                              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_fails(call, expected_status, words)                                                 \
    do {                                                                                           \
        assert_int_equal(call, expected_status);                                                   \
        if (!strstr(error.message, words))                                                         \
            fail_msg("\"%s\" does not say \"%s\"", error.message, words);                          \
    } while (0)

/* Lets `successes` allocations through and fails the next, and if `lasting` all later ones. */
void fail_allocation_after(long successes, bool lasting);

/* jansson's allocations count too, except while they are spared. */
void spare_jansson(bool spared);

/* Stops failing, and says whether any allocation did fail. */
bool restore_allocation(void);

#endif
