/* tests/core/golden.c shows that the golden cases pass. These show that the self-test can fail. */
#include "base/buffer.h"
#include "samebits/selftest.h"
#include "support/engines.h"

#include <stdio.h>

/* The names of the cases, by outcome, each between spaces. */
typedef struct {
    sb_buffer names[3];
    sb_selftest_totals totals;
} results;

static void note(void *context, const sb_selftest_case *result) {
    sb_buffer_printf(&((results *)context)->names[result->outcome], " %s ", result->name);
}

static sb_selftest_options options_for(results *self, sb_numerics numerics) {
    return (sb_selftest_options){{.numerics = numerics, .threads = 1}, note, self};
}

static void assert_listed(const results *self, sb_case_outcome outcome, const char *name) {
    if (!strstr(sb_buffer_text(&self->names[outcome]), name))
        fail_msg("%s is not among %s", name, sb_buffer_text(&self->names[outcome]));
}

static void free_results(results *self) {
    for (size_t i = 0; i < SB_COUNT(self->names); i++)
        sb_buffer_free(&self->names[i]);
}

TEST(test_a_golden_case_of_every_architecture_and_type_fails_under_drift) {
    sb_error error;
    results got = {0};
    sb_selftest_options options = options_for(&got, SB_NUMERICS_DRIFT);
    assert_ok(sb_selftest_golden(&options, &got.totals, &error));
    char name[64];
    for (sb_arch arch = 0; arch < SB_DECODER_ARCH_COUNT; arch++) {
        snprintf(name, sizeof name, " %s-bf16 ", sb_arch_name(arch));
        assert_listed(&got, SB_CASE_FAILED, name);
    }
    for (sb_type type = 0; type < SB_TYPE_COUNT; type++) {
        snprintf(name, sizeof name, "-%s ", sb_type_describe(type)->name);
        assert_listed(&got, SB_CASE_FAILED, name);
    }
    free_results(&got);
}

static void check_schedules(sb_numerics numerics, sb_case_outcome outcome) {
    static const char *const names[] = {
        " batch ",   " chunked-prefill ", " prefix-cache ", " preemption ",  " cancellation ",
        " choices ", " proposals ",       " rescoring ",    " speculation ", " no-speculation "};
    sb_error error;
    results got = {0};
    rig *owner = rig_create(SB_ARCH_GEMMA3, SB_TYPE_BF16, numerics);
    sb_selftest_options options = options_for(&got, numerics);
    assert_ok(sb_selftest_schedules(owner->model, &options, &got.totals, &error));
    for (size_t i = 0; i < SB_COUNT(names); i++)
        assert_listed(&got, outcome, names[i]);
    assert_listed(&got, SB_CASE_PASSED, " threads ");
    assert_listed(&got, SB_CASE_PASSED, " instruction-set ");
    assert_int_equal(got.totals.failed, outcome == SB_CASE_FAILED ? SB_COUNT(names) : 0);
    free_results(&got);
    rig_free(owner);
}

TEST(test_every_schedule_passes_under_the_contract) {
    check_schedules(SB_NUMERICS_1, SB_CASE_PASSED);
}

TEST(test_every_schedule_that_changes_the_rows_of_a_step_fails_under_drift) {
    check_schedules(SB_NUMERICS_DRIFT, SB_CASE_FAILED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_golden_case_of_every_architecture_and_type_fails_under_drift),
        cmocka_unit_test(test_every_schedule_passes_under_the_contract),
        cmocka_unit_test(test_every_schedule_that_changes_the_rows_of_a_step_fails_under_drift),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
