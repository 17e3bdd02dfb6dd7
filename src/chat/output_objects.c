/* Reads calls that are JSON objects, whose name and arguments may come in either order. */
#include "chat/output_states.h"

#include "base/strings.h"

/* An object nested deeper than this is not worth parsing as a call. */
enum { MAX_HELD_DEPTH = 128 };

void sb_output_enter_object(sb_output *output) {
    output->call_at = output->held.length - 1;
    output->nesting = (sb_nesting){.depth = 1};
    output->state = IN_CALL_HEAD;
}

static void await_bracket(sb_output *output, char bracket, char c) {
    if (c != bracket && !sb_is_json_space(c)) {
        sb_output_abandon_call(output, output->held.length);
        sb_output_read(output, c);
        return;
    }
    sb_buffer_append_byte(&output->held, c);
    if (c == '[')
        output->state = BEFORE_CALL;
    else if (c == '{')
        sb_output_enter_object(output);
}

/* The held object, completed by `closing`; NULL if that is not JSON. */
static json_t *parse_held(sb_output *output, const char *closing) {
    sb_buffer *held = &output->held;
    size_t length = held->length;
    sb_buffer_append_text(held, closing);
    if (held->failed)
        return NULL;
    const char *text = held->bytes + output->call_at;
    size_t text_length = held->length - output->call_at;
    json_t *call = NULL;
    output->failed |=
        sb_json_parse_with(text, text_length, (sb_json_reading){.max_nesting = MAX_HELD_DEPTH},
                           &call, NULL) == SB_ERR_NOMEM;
    sb_buffer_truncate(held, length);
    return call;
}

/* Adds a part for the call, if it names one of the tools. */
static bool start_call(sb_output *output, const json_t *call) {
    const sb_output_rules *rules = output->rules;
    const json_t *name = json_object_get(call, "name");
    if (!json_is_string(name) || strlen(json_string_value(name)) != json_string_length(name))
        return false;
    const sb_tool *tool = sb_tool_find(rules->tools, rules->tool_count, json_string_value(name));
    if (!tool || !tool->callable)
        return false;
    return sb_output_start_call(output, tool);
}

static const json_t *arguments_of(const sb_output *output, const json_t *call) {
    return sb_json_member(call, output->rules->calls->arguments_key);
}

/* The object's first nested value has just opened. If it is the arguments, and the name is known,
 * they can be passed on as they come. */
static void judge_call_head(sb_output *output) {
    json_t *call = parse_held(output, "}}");
    output->state = IN_HELD_CALL;
    if (json_is_object(arguments_of(output, call)) && start_call(output, call)) {
        sb_output_put_arguments(output, (sb_string){"{", 1});
        output->state = IN_ARGUMENTS;
    }
    json_decref(call);
}

static void put_arguments(sb_output *output, const json_t *arguments) {
    static const sb_json_style spaced = {.item_separator = ", ", .key_separator = ": "};
    sb_buffer text = {0};
    if (json_is_string(arguments))
        sb_buffer_append(&text, json_string_value(arguments), json_string_length(arguments));
    else if (arguments)
        sb_json_write(&text, arguments, &spaced);
    else
        sb_buffer_append_text(&text, "{}");
    sb_output_put_arguments(output, sb_string_of_buffer(&text));
    output->failed |= text.failed;
    sb_buffer_free(&text);
}

/* Any other member could hold the arguments, which the call would then lose. */
static bool has_only_a_name(const json_t *call) {
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)call, key, value) {
        bool is_label =
            strcmp(key, "name") == 0 || strcmp(key, "type") == 0 || strcmp(key, "id") == 0;
        if (!is_label && !json_is_null(value))
            return false;
    }
    return true;
}

static void judge_whole_call(sb_output *output) {
    json_t *call = parse_held(output, "");
    const json_t *arguments = arguments_of(output, call);
    /* With no marker before it, a name alone is too likely to be an ordinary answer. */
    bool plausible = arguments
                         ? json_is_object(arguments) || json_is_string(arguments)
                         : output->rules->calls->shape != SB_CALLS_BARE && has_only_a_name(call);
    if (plausible && start_call(output, call)) {
        put_arguments(output, arguments);
        sb_output_leave_marker(output, AFTER_CALL);
    } else {
        sb_output_abandon_call(output, output->held.length);
    }
    json_decref(call);
}

/* Models forget the last brace. A closing marker then ends the object. */
static void read_call_tail(sb_output *output, char c) {
    const char *close = output->rules->calls->close;
    bool at_marker = close && c == close[0] && !output->nesting.in_string;
    if (at_marker || output->nesting.depth == 0)
        sb_output_leave_marker(output, AFTER_CALL);
    if (at_marker)
        sb_output_read(output, c);
}

static void read_call(sb_output *output, char c) {
    sb_nesting_step(&output->nesting, c);
    size_t depth = output->nesting.depth;
    if (output->state == IN_ARGUMENTS) {
        sb_output_put_arguments(output, (sb_string){&c, 1});
        output->state = depth == 1 ? IN_CALL_TAIL : IN_ARGUMENTS;
    } else if (output->state == IN_CALL_TAIL) {
        read_call_tail(output, c);
    } else {
        sb_buffer_append_byte(&output->held, c);
        if (depth == 0)
            judge_whole_call(output);
        else if (depth == 2 && output->state == IN_CALL_HEAD)
            judge_call_head(output);
    }
}

static void read_after_call(sb_output *output, char c) {
    const sb_call_format *calls = output->rules->calls;
    const char *marker = calls->shape == SB_CALLS_LISTED ? "]" : calls->close;
    if (calls->shape == SB_CALLS_BARE) {
        output->state = IN_PLAIN_TEXT;
        sb_output_read(output, c);
    } else if (calls->shape == SB_CALLS_LISTED && c == ',') {
        output->state = BEFORE_CALL;
    } else if (!sb_output_hold(output, marker, c)) {
        sb_buffer_append_byte(&output->held, c);
        sb_output_reread(output);
    } else if (!marker[output->matched]) {
        sb_output_leave_marker(output, IN_TEXT);
    }
}

void sb_output_read_object(sb_output *output, char c) {
    if (output->state == BEFORE_LIST || output->state == BEFORE_CALL)
        await_bracket(output, output->state == BEFORE_LIST ? '[' : '{', c);
    else if (output->state == AFTER_CALL)
        read_after_call(output, c);
    else
        read_call(output, c);
}
