#include "chat/output.h"

#include "base/random.h"
#include "base/util.h"
#include "support/testing.h"

static const sb_tool tools[] = {{.name = "f", .callable = true},
                                {.name = "g", .callable = true},
                                {.name = "barred", .callable = false}};

static sb_output_rules rules_for(const sb_call_format *calls) {
    return (sb_output_rules){.reasoning_format = calls->messages ? calls->messages : &sb_think_tags,
                             .calls = calls,
                             .tools = tools,
                             .tool_count = SB_COUNT(tools)};
}

static sb_output_rules rules_named(const char *name) {
    const sb_call_format *const *format = sb_call_formats;
    while (strcmp((*format)->name, name) != 0)
        format++;
    sb_output_rules rules = rules_for(*format);
    rules.reasoning = SB_REASONING_OPTIONAL;
    return rules;
}

/* Spells events as "R(reasoning)T(text)f(arguments)". */
static void take_events(const sb_output *output, sb_output_cursor *cursor, sb_buffer *story) {
    for (sb_output_event event; sb_output_next(output, cursor, &event);) {
        const char *label = event.part->kind == SB_PART_TEXT ? "T" : "R";
        if (event.starts)
            sb_buffer_printf(story, "%s(",
                             event.part->kind == SB_PART_CALL ? event.part->tool->name : label);
        sb_buffer_append(story, event.text.bytes, event.text.length);
        sb_buffer_append_text(story, event.ends ? ")" : "");
    }
}

/* Feeds `first` bytes and then `step` at a time, reading events in between as a stream does. */
static sb_buffer parse(sb_output_rules rules, const char *input, size_t first, size_t step,
                       bool finish) {
    sb_output output;
    sb_output_cursor cursor = {0};
    sb_buffer story = {0};
    sb_output_start(&output, &rules, (sb_digest){0});
    size_t length = strlen(input), tokens = 0;
    for (size_t at = 0, size = first; at < length; at += size, size = step) {
        sb_output_feed(&output, (sb_string){input + at, SB_MIN(size, length - at)}, ++tokens);
        take_events(&output, &cursor, &story);
    }
    if (finish)
        sb_output_finish(&output);
    take_events(&output, &cursor, &story);
    story.failed |= output.failed;
    sb_output_free(&output);
    return story;
}

static void expect_story(sb_buffer story, const char *expected) {
    assert_string_equal(sb_buffer_text(&story), expected);
    sb_buffer_free(&story);
}

static void expect(sb_output_rules rules, const char *input, const char *expected) {
    for (size_t cut = 0; cut <= strlen(input); cut++)
        expect_story(parse(rules, input, cut, strlen(input), true), expected);
    expect_story(parse(rules, input, 1, 1, true), expected);
}

static void expect_plain_text(sb_output_rules rules, const char *input) {
    sb_buffer expected = {0};
    sb_buffer_printf(&expected, "T(%s)", input);
    expect(rules, input, expected.bytes);
    sb_buffer_free(&expected);
}

TEST(test_without_rules_everything_is_text) {
    expect_plain_text((sb_output_rules){0}, " <think>a</think> <tool_call>{\"name\": \"f\"} \n");
    expect((sb_output_rules){0}, "", "");
}

TEST(test_reasoning_is_split_from_the_answer) {
    sb_output_rules rules = {.reasoning = SB_REASONING_OPTIONAL,
                             .reasoning_format = &sb_think_tags};
    expect(rules, "\n<think>\na <b </thin\n</think>\n\nyes \n", "R(a <b </thin)T(yes \n)");
    expect(rules, "<think>\n\n</think>\n\nyes", "T(yes)");
    expect(rules, "<think>a<</think>b</think>", "R(a<)T(b</think>)");
    expect(rules, "<think>cut </thi", "R(cut </thi)");
    expect_plain_text(rules, " <thinking>");
    expect_plain_text(rules, "a<think>b</think>");
    expect_plain_text(rules, " <thi");
    rules.reasoning = SB_REASONING_OPEN;
    expect(rules, "a\n</think>\nb", "R(a)T(b)");
}

TEST(test_hermes_calls) {
    sb_output_rules rules = rules_for(&sb_hermes_calls);
    expect(rules,
           "Let me see.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\":[1, {}]}}\n"
           "</tool_call>\n<tool_call>{\"name\":\"g\",\"arguments\":{}}</tool_call>\n",
           "T(Let me see.)f({\"a\":[1, {}]})g({})");
    expect(rules, "<tool_call>{\"name\": \"f\", \"arguments\": {\"a\": \"\\\"}</tool_call>\\\\\"}}",
           "f({\"a\": \"\\\"}</tool_call>\\\\\"})");
    expect(rules, "<tool_call>{\"arguments\": {\"a\":1}, \"name\": \"f\"}</tool_call> done",
           "f({\"a\": 1})T(done)");
    expect(rules,
           "<tool_call>{\"name\": \"f\"}<tool_call>{\"name\": \"g\", \"arguments\": \"{ }\"}",
           "f({})g({ })");
    expect(rules, "<tool_call>{\"name\": \"f\", \"arguments\": {\"a\": \"cu", "f({\"a\": \"cu)");
    rules.reasoning = SB_REASONING_OPTIONAL;
    expect(rules, "<think><tool_call>{\"name\": \"g\"}</think>\n<tool_call>{\"name\": \"f\"}",
           "R(<tool_call>{\"name\": \"g\"})f({})");
    expect(rules, " <tool_call>{\"name\": \"f\"}</tool_call>", "f({})");
}

TEST(test_what_is_no_call_stays_text_in_full) {
    sb_output_rules rules = rules_for(&sb_hermes_calls);
    expect_plain_text(rules, "a <tool_call> is a tag \n");
    expect_plain_text(rules, "<tool_call>\n{\"name\": \"h\", \"arguments\": {}}\n</tool_call>");
    expect_plain_text(rules, "<tool_call>{\"name\": \"barred\", \"arguments\": {}}</tool_call>");
    expect_plain_text(rules, "<tool_call>{name: f}</tool_call>");
    expect_plain_text(rules, "<tool_call>{\"name\": \"f\", \"arguments\": [1]}</tool_call>");
    expect_plain_text(rules, "<tool_call>\n{\"name\": \"f\", \"argu");
    expect(rules, "<tool_call><tool_call>{\"name\": \"f\"}", "T(<tool_call>)f({})");
}

TEST(test_arguments_in_another_place_are_not_dropped) {
    sb_output_rules rules = rules_for(&sb_hermes_calls);
    expect_plain_text(rules,
                      "<tool_call>{\"name\": \"f\", \"parameters\": {\"a\": 1}}</tool_call>");
    expect_plain_text(rules, "<tool_call>{\"name\": \"f\", \"a\": 1}</tool_call>");
    expect(rules, "<tool_call>{\"type\": \"function\", \"name\": \"f\", \"id\": \"1\"}", "f({})");
    expect(rules, "<tool_call>{\"name\": \"f\", \"arguments\": null}", "f({})");
}

TEST(test_a_call_without_its_last_brace_swallows_nothing) {
    sb_output_rules rules = rules_for(&sb_hermes_calls);
    expect(rules,
           "<tool_call>{\"name\": \"f\", \"arguments\": {\"a\": {}}\n</tool_call>\n"
           "<tool_call>{\"name\": \"g\", \"arguments\": {}, \"id\": \"<\"}</tool_call> done",
           "f({\"a\": {}})g({})T(done)");
}

TEST(test_a_json_answer_may_mention_a_marker) {
    sb_output_rules rules = rules_for(&sb_hermes_calls);
    rules.format.kind = SB_FORMAT_JSON_OBJECT;
    expect_plain_text(rules, "[\"<tool_call>{\", {\"name\": \"f\"}]");
    expect(rules, "<tool_call>{\"name\": \"f\"}</tool_call>\n<tool_call>{\"name\": \"g\"}",
           "f({})g({})");
}

TEST(test_llama_calls) {
    sb_output_rules rules = rules_for(&sb_llama_calls);
    expect(rules, "{\"name\": \"f\", \"parameters\": {\"a\": \"é\"}}", "f({\"a\": \"é\"})");
    expect(rules, " {\"type\": \"function\", \"name\": \"g\", \"parameters\": {}}\n", "g({})");
    expect(rules, "{\"name\": \"f\", \"parameters\": {}}; more", "f({})T(; more)");
    expect_plain_text(rules, "{\"name\": \"f\"}");
    expect_plain_text(rules, "{\"name\": \"Ada\", \"parameters\": {}} {");
    expect_plain_text(rules, "Use {\"name\": \"f\", \"parameters\": {}}");
}

TEST(test_mistral_calls) {
    sb_output_rules rules = rules_for(&sb_mistral_calls);
    expect(rules,
           "[TOOL_CALLS] [{\"name\": \"f\", \"arguments\": {\"a\": \"]\"}, \"id\": \"abcdefghi\"}, "
           "{\"name\": \"g\", \"arguments\": {}}]",
           "f({\"a\": \"]\"})g({})");
    expect(rules, "So [[TOOL_CALLS][{\"name\": \"f\"}] ok", "T(So [)f({})T(ok)");
    expect_plain_text(rules, "[TOOL_CALLS]none");
    expect_plain_text(rules, "[TOOL_CALLS][]");
}

#define FUNCTION "<tool_call>\n<function=f>\n"

TEST(test_a_tagged_value_is_a_string_unless_it_reads_as_something_else) {
    sb_output_rules rules = rules_named("qwen-coder");
    expect(
        rules,
        "So:\n\n" FUNCTION "<parameter=a>\n\n 1 <b></param \"\n\n</parameter>\n"
        "<parameter=b>\n[1, 'x', \"</parameter>\", "
        "None]\n</parameter><parameter=c>-1.5e3</parameter>"
        "<parameter=d>\n</parameter><parameter=e>01</parameter></function></tool_call>\nok",
        "T(So:)f({\"a\": \"\\n 1 <b></param \\\"\\n\", \"b\": [1, \"x\", \"</parameter>\", null], "
        "\"c\": -1.5e3, \"d\": \"\", \"e\": \"01\"})T(ok)");
    expect_story(parse(rules, FUNCTION "<parameter=a>\none two", 1, 1, false),
                 "f({\"a\": \"one two");
}

TEST(test_a_call_that_is_malformed_or_cut_loses_no_text) {
    sb_output_rules rules = rules_named("qwen-coder");
    expect_plain_text(rules, "<tool_call>\n<function=barred>\n</function>\n</tool_call>");
    expect_plain_text(rules, "<tool_call>\n<function=f");
    expect(rules, "<tool_call><tool_call><function=g></function>", "T(<tool_call>)g({})");
    expect(rules, FUNCTION "<param a>b", "f({)T(<param a>b)");
    expect(rules, FUNCTION "<parameter=a>\n[1, 2</para", "f({\"a\": [1, 2</para)");
    expect(rules, FUNCTION "</function> and so", "f({})T(and so)");
    rules = rules_named("lfm");
    expect(rules, "<|tool_call_start|>[f(a=b + 1)]", "f({\"a\": )T(b + 1)])");
    expect(rules, "<|tool_call_start|>[f(), h(a=1)]", "f({})T(, h(a=1)])");
    expect(rules, "<|tool_call_start|>[f(a=12", "f({\"a\": 12)");
    expect(rules, "<|tool_call_start|>[f(), g", "f({})T(, g)");
}

TEST(test_python_calls) {
    expect(rules_named("lfm"),
           "<|tool_call_start|>[f(a='it's', b = \"\\x41\\u00e9\\d\\'\n\", c=(True, {'k': "
           "None},),), g()]"
           "<|tool_call_end|>Wait.",
           "f({\"a\": \"it's\", \"b\": \"\\u0041\\u00e9\\\\d'\\n\", \"c\": [true, {\"k\": "
           "null}]})g({})T(Wait.)");
}

TEST(test_gemma_calls) {
    expect(rules_named("gemma"),
           "<|tool_call>call:f{a b:<|\"|>\\ <|<|\"|>,c:{<|\"|>d<|\"|>:[1,\"e\"]}}<tool_call|>",
           "f({\"a b\": \"\\\\ <|\", \"c\": {\"d\": [1, \"e\"]}})");
}

#define NEXT "<|end|><|start|>assistant"

TEST(test_harmony_messages) {
    sb_output_rules rules = rules_named("harmony");
    expect(rules,
           "<|channel|>analysis<|message|>a" NEXT "<|channel|>analysis<|message|>b" NEXT
           "<|channel|>commentary<|message|>c" NEXT
           "<|channel|>commentary to=functions.f <|constrain|>json<|message|>{\"a\":1}",
           "R(a\n\nb)T(c)f({\"a\":1})");
    expect(rules, "<|channel|>final <|constrain|>JSON<|message|>{}", "T({})");
    expect(rules, "<|channel|>analysis<|message|>a" NEXT "<|channel|>fi", "R(a)");
    expect_plain_text(rules, "<|channel|>analysis to=python code<|message|>1 + 1");
    expect_plain_text(rules, "<|channel|>commentary to=functions.f");
    expect_plain_text(rules, "No header.");
}

TEST(test_arguments_are_passed_on_before_the_call_ends) {
    expect_story(parse(rules_for(&sb_hermes_calls),
                       "<tool_call>{\"name\": \"f\", \"arguments\": {\"a\": 1", 1, 1, false),
                 "f({\"a\": 1");
    expect_story(parse(rules_for(&sb_hermes_calls), "one two <tool", 1, 1, false), "T(one two");
}

TEST(test_cuts_never_matter_in_jumbles_of_markers) {
    static const char *const pieces[] = {"<think>",
                                         "</think>",
                                         "<tool_call>",
                                         "</tool_call>",
                                         "[TOOL_CALLS]",
                                         "[",
                                         "]",
                                         "{",
                                         "}",
                                         "}",
                                         ",",
                                         "\"",
                                         "\\",
                                         " ",
                                         "\n",
                                         "<",
                                         "x",
                                         "{\"name\": \"f\", \"arguments\": {",
                                         "{\"name\": \"g\"",
                                         "{\"name\": \"f\", \"parameters\": {"};
    uint64_t seed = 1;
    int calls = 0;
    for (int trial = 0; trial < 1500; trial++) {
        const sb_call_format *formats[] = {&sb_hermes_calls, &sb_mistral_calls, &sb_llama_calls};
        sb_output_rules rules = rules_for(formats[trial % 3]);
        rules.reasoning = sb_random_below(&seed, 3);
        sb_buffer input = {0};
        for (int i = 0; i < 12; i++)
            sb_buffer_append_text(&input, pieces[sb_random_below(&seed, SB_COUNT(pieces))]);
        sb_buffer whole = parse(rules, input.bytes, input.length, 1, true);
        calls += strstr(sb_buffer_text(&whole), "f(") != NULL;
        expect_story(parse(rules, input.bytes, 1, 1 + sb_random_below(&seed, 7), true),
                     sb_buffer_text(&whole));
        sb_buffer_free(&whole);
        sb_buffer_free(&input);
    }
    assert_true(calls > 20);
}

static void expect_while_allocations_fail(sb_output_rules rules, const char *input,
                                          const char *expected) {
    for (long successes = 0;; successes++) {
        fail_allocation_after(successes, false);
        sb_buffer story = parse(rules, input, 3, 3, true);
        if (!restore_allocation()) {
            expect_story(story, expected);
            break;
        }
        assert_true(story.failed);
        sb_buffer_free(&story);
    }
}

TEST(test_a_failed_allocation_is_never_silent) {
    expect_while_allocations_fail(
        rules_named("hermes"),
        "<think>a</think>b<tool_call>{\"arguments\": {}, \"name\": \"f\"}c <to",
        "R(a)T(b)f({})T(c <to)");
    expect_while_allocations_fail(rules_named("qwen-coder"),
                                  FUNCTION "<parameter=a>\n{'b': [1]}\n</parameter><parameter=c>d",
                                  "f({\"a\": {\"b\": [1]}, \"c\": d)");
    expect_while_allocations_fail(rules_named("gemma"), "<|tool_call>call:f{a:<|\"|>b<|\"|>,c:d}",
                                  "f({\"a\": \"b\", \"c\": )T(d})");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_without_rules_everything_is_text),
        cmocka_unit_test(test_reasoning_is_split_from_the_answer),
        cmocka_unit_test(test_hermes_calls),
        cmocka_unit_test(test_what_is_no_call_stays_text_in_full),
        cmocka_unit_test(test_arguments_in_another_place_are_not_dropped),
        cmocka_unit_test(test_a_call_without_its_last_brace_swallows_nothing),
        cmocka_unit_test(test_a_json_answer_may_mention_a_marker),
        cmocka_unit_test(test_llama_calls),
        cmocka_unit_test(test_mistral_calls),
        cmocka_unit_test(test_a_tagged_value_is_a_string_unless_it_reads_as_something_else),
        cmocka_unit_test(test_a_call_that_is_malformed_or_cut_loses_no_text),
        cmocka_unit_test(test_python_calls),
        cmocka_unit_test(test_gemma_calls),
        cmocka_unit_test(test_harmony_messages),
        cmocka_unit_test(test_arguments_are_passed_on_before_the_call_ends),
        cmocka_unit_test(test_cuts_never_matter_in_jumbles_of_markers),
        cmocka_unit_test(test_a_failed_allocation_is_never_silent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
