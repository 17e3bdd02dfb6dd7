#include "support/testing.h"

#include "text/chat_templates.h"

#include <fenv.h>

static const char busy_template[] =
    "{% macro show(m, mark='>') %}{{ mark ~ m.role | upper }}:{{ m | tojson(indent=1) }}"
    "{% endmacro %}{% set ns = namespace(text='', seen=[]) %}{# a comment #}"
    "{% for m in messages | selectattr('role', 'ne', 'x') if m.content.split() %}"
    "{% set ns.text = ns.text + show(m) * 40 %}{% set ns.seen = ns.seen + [m.role[::-1]] %}"
    "{% if loop.last %}{{ {'a': 1.5, 'b': (1, 'x')} | dictsort }}{% elif 0 < 1 %}-{% endif %}"
    "{% endfor %}{% set all | trim %} {{ ns.text }}{% endset %}{{ all | length }}{% raw %}{{"
    "{% endraw %}{{ ns.seen | map('title') | unique | sort | join(',') | indent(2) }}"
    "{{ '{}\\n'.format(range(3) | max).rpartition('2') }}{{ '%d' % ('7' | int) + '<' | safe }}"
    "{{ dict(a=strftime_now('%F')).values() | list }}";

static sb_status render(const char *source, const char *variables, char **output, sb_error *error) {
    sb_chat_templates templates = {0};
    size_t length;
    *output = NULL;
    sb_status status = sb_chat_templates_set(&templates, "default", source, strlen(source), error);
    if (status == SB_OK)
        status = sb_chat_templates_render(&templates, NULL, variables, strlen(variables), NULL,
                                          output, &length, error);
    sb_chat_templates_free(&templates);
    return status;
}

static const char conversation[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"a b\"}, {\"role\": \"assistant\", "
    "\"content\": \"c\"}]}";

/* The arena asks for memory only now and then, so paddings of many sizes move those requests
 * over all parts of the parser and the evaluator. */
TEST(test_any_failed_allocation_is_reported_and_never_changes_the_text) {
    sb_error error;
    char *expected, *output;
    assert_ok(render(busy_template, conversation, &expected, &error));
    for (int padding = 0; padding < 32 << 10; padding += 112) {
        spare_jansson(padding > 112); /* which the padding does not move */
        sb_buffer source = {0};
        sb_buffer_printf(&source, "{#%*s#}%s", padding, "", busy_template);
        for (long successes = 0;; successes++) {
            fail_allocation_after(successes, successes % 2 == padding / 112 % 2);
            sb_status status = render(source.bytes, conversation, &output, &error);
            bool failed = restore_allocation();
            assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
            if (!failed)
                break;
        }
        assert_string_equal(output, expected);
        sb_free(output);
        sb_buffer_free(&source);
    }
    spare_jansson(false);
    sb_free(expected);
}

TEST(test_a_template_cut_anywhere_renders_or_names_its_line) {
    for (size_t length = 0; length < sizeof busy_template; length++) {
        char source[sizeof busy_template] = "", *output;
        memcpy(source, busy_template, length);
        sb_error error;
        if (render(source, conversation, &output, &error) != SB_OK)
            assert_non_null(strstr(error.message, "chat template: line 1: "));
        sb_free(output);
    }
}

TEST(test_bad_input_is_refused) {
    sb_error error;
    char *output;
    assert_fails(render("a", "[]", &output, &error), SB_ERR_ARGUMENT, "not an array");
    assert_fails(render("a", "{", &output, &error), SB_ERR_FORMAT, "invalid JSON");
    assert_fails(render("\xFF", "{}", &output, &error), SB_ERR_FORMAT, "UTF-8");
    assert_int_equal(render("{{ a.b }}", "{}", &output, NULL), SB_ERR_ARGUMENT);
}

TEST(test_arithmetic_ignores_the_callers_rounding_mode) {
    sb_error error;
    char *output;
    fesetround(FE_UPWARD);
    sb_status status = render("{{ 1 / 3 }}", "{}", &output, &error);
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_string_equal(output, "0.3333333333333333");
    sb_free(output);
}

static sb_digest hash_with(const char *name, const char *source) {
    sb_chat_templates templates = {0};
    sb_error error;
    assert_ok(sb_chat_templates_set(&templates, name, source, strlen(source), &error));
    sb_hasher hasher;
    sb_hasher_start(&hasher);
    sb_chat_templates_hash(&templates, &hasher);
    sb_chat_templates_free(&templates);
    return sb_hasher_digest(&hasher);
}

TEST(test_the_hash_covers_just_the_templates_that_can_be_chosen) {
    assert_false(sb_digest_equal(hash_with("default", "a"), hash_with("default", "b")));
    assert_false(sb_digest_equal(hash_with("default", "a"), hash_with("tool_use", "a")));
    assert_false(sb_digest_equal(hash_with("default", ""), hash_with("rag", "")));
    assert_true(sb_digest_equal(hash_with("rag", "a"), hash_with("rag", "b")));
}

static void test_a_replacement_loses_its_mark_and_its_carriage_returns(void **state) {
    (void)state;
    sb_chat_templates templates = {0};
    sb_error error;
    assert_ok(sb_chat_templates_replace(&templates, "\xEF\xBB\xBF-\r\n\r\r\n-\r", &error));
    assert_string_equal(sb_chat_templates_pick(&templates, false), "-\n\n\n-\n");
    sb_chat_templates_free(&templates);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_failed_allocation_is_reported_and_never_changes_the_text),
        cmocka_unit_test(test_a_template_cut_anywhere_renders_or_names_its_line),
        cmocka_unit_test(test_bad_input_is_refused),
        cmocka_unit_test(test_arithmetic_ignores_the_callers_rounding_mode),
        cmocka_unit_test(test_the_hash_covers_just_the_templates_that_can_be_chosen),
        cmocka_unit_test(test_a_replacement_loses_its_mark_and_its_carriage_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
