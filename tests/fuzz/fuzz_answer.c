/* The input is the name of a format of calls, and then a model's answer, which is accepted if it
 * has a call. How it is cut must not matter, each piece must be UTF-8, arguments that were
 * converted and closed must be JSON, and an answer without calls or reasoning must come through
 * whole. */
#include "support/fuzz.h"

#include "base/strings.h"
#include "base/utf8.h"
#include "chat/output.h"

static const char schema_text[] =
    "{\"properties\": {\"city\": {\"type\": \"string\"}, \"days\": {\"type\": \"integer\"},"
    " \"note\": {\"$ref\": \"#/$defs/note\"}}, \"$defs\": {\"note\": {\"type\": [\"string\", "
    "\"null\"]}}}";

static void take_events(const sb_output *output, sb_output_cursor *cursor, sb_buffer *story) {
    for (sb_output_event event; sb_output_next(output, cursor, &event);) {
        fuzz_require_utf8(event.text.bytes, event.text.length);
        if (event.starts)
            sb_buffer_printf(story, "%d %s:", event.part->kind,
                             event.part->tool ? event.part->tool->name : "");
        sb_buffer_append(story, event.text.bytes, event.text.length);
    }
}

static void check_arguments(const sb_part *call) {
    sb_nesting nesting = {0};
    for (size_t i = 0; i < call->text.length; i++)
        sb_nesting_step(&nesting, call->text.bytes[i]);
    /* A NUL in a key is JSON, but not to this parser. */
    if (nesting.depth || call->tool->custom || strstr(sb_buffer_text(&call->text), "\\u0000"))
        return;
    json_t *value = NULL;
    sb_error error = {0};
    sb_status status = sb_json_parse_with(call->text.bytes, call->text.length,
                                          (sb_json_reading){.verbatim = true}, &value, &error);
    require(json_is_object(value) || status == SB_ERR_LIMIT, error.message);
    json_decref(value);
}

static void check_parts(const sb_output *output, sb_string answer) {
    const sb_output_rules *rules = output->rules;
    for (size_t i = 0; i + output->cut_call < output->part_count; i++)
        if (output->parts[i].tool && rules->calls->notation.kind != SB_NOTATION_JSON)
            check_arguments(&output->parts[i]);
    if (!output->call_count && rules->reasoning == SB_REASONING_NONE && !rules->calls->messages)
        require(output->part_count == 1 && output->parts[0].text.length == answer.length,
                rules->calls->name);
}

/* Returns how many calls there are. */
static uint32_t read_answer(const sb_output_rules *rules, sb_string answer, bool by_characters,
                            sb_buffer *story) {
    sb_output output;
    sb_output_cursor cursor = {0};
    sb_output_start(&output, rules, (sb_digest){0});
    for (size_t at = 0, length; at < answer.length; at += length) {
        length = answer.length - at;
        length = by_characters ? sb_utf8_decode(answer.bytes + at, length, &(int32_t){0}) : length;
        sb_output_feed(&output, (sb_string){answer.bytes + at, length}, at + 1);
        take_events(&output, &cursor, story);
    }
    sb_output_finish(&output);
    take_events(&output, &cursor, story);
    require(!output.failed, rules->calls->name);
    if (!by_characters)
        check_parts(&output, answer);
    uint32_t calls = output.call_count;
    sb_output_free(&output);
    return calls;
}

/* An unknown name picks one too. */
static const sb_call_format *find_format(sb_string name) {
    for (size_t i = 0; i < sb_call_format_count; i++)
        if (sb_strings_equal(sb_string_of(sb_call_formats[i]->name), name))
            return sb_call_formats[i];
    return name.length < sb_call_format_count ? sb_call_formats[name.length] : &sb_hermes_calls;
}

bool fuzz_input(sb_string input) {
    static json_t *schema;
    if (!schema)
        require(sb_json_parse(schema_text, strlen(schema_text), &schema, NULL) == SB_OK, "schema");
    const sb_call_format *format = find_format(fuzz_next_part(&input));
    if (!input.length || sb_utf8_valid_prefix(input.bytes, input.length) < input.length)
        return false;
    const sb_tool tools[] = {
        {.name = "weather", .parameters = schema, .callable = true},
        {.name = "time.clock", .own_name = "clock", .namespace_name = "time", .callable = true},
        {.name = "weather2", .custom = true, .callable = true},
    };
    sb_output_rules rules = {
        .reasoning = format->messages ? SB_REASONING_OPTIONAL : input.length % 2,
        .reasoning_format = format->messages ? format->messages : &sb_think_tags,
        .tools = tools,
        .tool_count = SB_COUNT(tools),
        .calls = format,
    };
    sb_buffer whole = {0}, streamed = {0};
    uint32_t calls = read_answer(&rules, input, false, &whole);
    read_answer(&rules, input, true, &streamed);
    require(fuzz_same(&whole, &streamed), format->name);
    sb_buffer_free(&whole);
    sb_buffer_free(&streamed);
    return calls > 0;
}
