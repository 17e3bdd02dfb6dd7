#include "chat/output.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/util.h"

#include <string.h>

enum state {
    BEFORE_REASONING,
    IN_REASONING,
    IN_TEXT,       /* where a call may start */
    IN_PLAIN_TEXT, /* where none can */
    BEFORE_LIST,   /* after the marker of listed calls */
    BEFORE_CALL,
    IN_CALL_HEAD, /* in its object, before any nested value */
    IN_HELD_CALL, /* the arguments did not come next, so it is judged when it is whole */
    IN_ARGUMENTS,
    IN_CALL_TAIL,
    AFTER_CALL,
};

/* An object nested deeper than this is not worth parsing as a call. */
enum { MAX_HELD_DEPTH = 128 };

static void feed_byte(sb_output *output, char c);

static sb_part *last_part(sb_output *output) {
    return &output->parts[output->part_count - 1];
}

static sb_digest make_part_id(sb_output *output, const char *name) {
    sb_hasher hasher;
    sb_hasher_start(&hasher);
    sb_hasher_add_digest(&hasher, output->part_count ? last_part(output)->id : output->origin);
    if (output->part_count) {
        const sb_buffer *before = &last_part(output)->text;
        sb_hasher_add_field(&hasher, sb_buffer_text(before), before->length);
    }
    sb_hasher_add_field(&hasher, name, strlen(name));
    return sb_hasher_digest(&hasher);
}

static sb_part *add_part(sb_output *output, sb_part_kind kind, const sb_tool *tool) {
    if (!SB_RESERVE(output->parts, output->part_capacity, output->part_count + 1)) {
        output->failed = true;
        return NULL;
    }
    size_t end_of_last = output->part_count ? last_part(output)->end_token : 0;
    sb_digest id = make_part_id(output, tool ? tool->name : "");
    sb_part *part = &output->parts[output->part_count++];
    *part = (sb_part){.kind = kind,
                      .tool = tool,
                      .call_index = output->call_count,
                      .id = id,
                      .first_token = SB_MAX(end_of_last, output->reasoning_tokens),
                      .end_token = output->tokens};
    output->call_count += kind == SB_PART_CALL;
    return part;
}

static void put(sb_output *output, sb_part_kind kind, const char *bytes, size_t length) {
    for (; length && output->trimming && sb_is_json_space(*bytes); length--)
        bytes++;
    if (!length || output->failed)
        return;
    output->trimming = false;
    bool continues = output->part_count && last_part(output)->kind == kind;
    sb_part *part = continues ? last_part(output) : add_part(output, kind, NULL);
    if (!part)
        return;
    sb_buffer_append(&part->text, bytes, length);
    part->end_token = output->tokens;
    output->failed |= part->text.failed;
}

static void drop_held(sb_output *output) {
    sb_buffer_truncate(&output->held, 0);
    output->matched = 0;
}

static void release_held(sb_output *output, sb_part_kind kind) {
    put(output, kind, sb_buffer_text(&output->held), output->held.length);
    drop_held(output);
}

/* Holds `c` if it is whitespace before `marker` or the marker's next byte. No marker has its first
 * byte twice, so a failed match never hides the start of another. */
static bool hold(sb_output *output, const char *marker, char c) {
    if (c == marker[output->matched])
        output->matched++;
    else if (output->matched || !sb_is_json_space(c))
        return false;
    sb_buffer_append_byte(&output->held, c);
    return true;
}

static bool holds_marker(const sb_output *output, const char *marker) {
    return !marker[output->matched];
}

/* Passes on what cannot be part of `marker`, and says whether `c` completed it. */
static bool put_until(sb_output *output, sb_part_kind kind, const char *marker, char c) {
    if (!hold(output, marker, c)) {
        release_held(output, kind);
        if (!hold(output, marker, c))
            put(output, kind, &c, 1);
    }
    return holds_marker(output, marker);
}

static enum state first_text_state(const sb_output *output) {
    return output->rules->tool_count ? IN_TEXT : IN_PLAIN_TEXT;
}

/* What was held turned out to be no marker, so the text state reads it, and then `c`. */
static void reread_as_text(sb_output *output, char c) {
    sb_buffer held = output->held;
    output->held = (sb_buffer){0};
    output->matched = 0;
    output->failed |= held.failed;
    output->state = first_text_state(output);
    for (size_t i = 0; i < held.length; i++)
        feed_byte(output, held.bytes[i]);
    sb_buffer_free(&held);
    feed_byte(output, c);
}

static void leave_marker(sb_output *output, enum state next) {
    drop_held(output);
    output->trimming = true;
    output->state = next;
}

static bool calls_come_first(const sb_output *output) {
    return output->rules->format.kind != SB_FORMAT_TEXT ||
           output->rules->calls->shape == SB_CALLS_BARE;
}

static void abandon_call(sb_output *output) {
    release_held(output, SB_PART_TEXT);
    output->state = calls_come_first(output) ? IN_PLAIN_TEXT : IN_TEXT;
}

static void enter_call_object(sb_output *output) {
    output->call_at = output->held.length - 1;
    output->nesting = (sb_nesting){.depth = 1};
    output->state = IN_CALL_HEAD;
}

static void read_text(sb_output *output, char c) {
    const sb_call_format *calls = output->rules->calls;
    const char *marker = calls->shape == SB_CALLS_BARE ? "{" : calls->open;
    if (!calls_come_first(output)) {
        put_until(output, SB_PART_TEXT, marker, c);
    } else if (!hold(output, marker, c)) {
        abandon_call(output);
        feed_byte(output, c);
    }
    if (!holds_marker(output, marker))
        return;
    if (calls->shape == SB_CALLS_BARE)
        enter_call_object(output);
    else
        output->state = calls->shape == SB_CALLS_LISTED ? BEFORE_LIST : BEFORE_CALL;
}

static void await_bracket(sb_output *output, char bracket, char c) {
    if (c != bracket && !sb_is_json_space(c)) {
        abandon_call(output);
        feed_byte(output, c);
        return;
    }
    sb_buffer_append_byte(&output->held, c);
    if (c == '[')
        output->state = BEFORE_CALL;
    else if (c == '{')
        enter_call_object(output);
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
    drop_held(output);
    output->trimming = false;
    output->input = (sb_custom_input){0};
    return add_part(output, SB_PART_CALL, tool);
}

static void put_argument_byte(sb_output *output, char c) {
    sb_part *call = last_part(output);
    if (call->tool->custom)
        sb_custom_input_feed(&output->input, c, &call->text);
    else
        sb_buffer_append_byte(&call->text, c);
    call->end_token = output->tokens;
    output->failed |= call->text.failed;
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
        put_argument_byte(output, '{');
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
    for (size_t i = 0; i < text.length; i++)
        put_argument_byte(output, text.bytes[i]);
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
        leave_marker(output, AFTER_CALL);
    } else {
        abandon_call(output);
    }
    json_decref(call);
}

/* Models forget the last brace. A closing marker then ends the object. */
static void read_call_tail(sb_output *output, char c) {
    const char *close = output->rules->calls->close;
    bool at_marker = close && c == close[0] && !output->nesting.in_string;
    if (at_marker || output->nesting.depth == 0)
        leave_marker(output, AFTER_CALL);
    if (at_marker)
        feed_byte(output, c);
}

static void read_call(sb_output *output, char c) {
    sb_nesting_step(&output->nesting, c);
    size_t depth = output->nesting.depth;
    if (output->state == IN_ARGUMENTS) {
        put_argument_byte(output, c);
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
        feed_byte(output, c);
    } else if (calls->shape == SB_CALLS_LISTED && c == ',') {
        output->state = BEFORE_CALL;
    } else if (!hold(output, marker, c)) {
        reread_as_text(output, c);
    } else if (holds_marker(output, marker)) {
        leave_marker(output, IN_TEXT);
    }
}

static void feed_byte(sb_output *output, char c) {
    switch (output->state) {
    case BEFORE_REASONING:
        if (!hold(output, SB_THINK_OPEN, c))
            reread_as_text(output, c);
        else if (holds_marker(output, SB_THINK_OPEN))
            leave_marker(output, IN_REASONING);
        break;
    case IN_REASONING:
        output->reasoning_tokens = output->tokens;
        if (put_until(output, SB_PART_REASONING, SB_THINK_CLOSE, c))
            leave_marker(output, first_text_state(output));
        break;
    case IN_TEXT:
        read_text(output, c);
        break;
    case IN_PLAIN_TEXT:
        put(output, SB_PART_TEXT, &c, 1);
        break;
    case BEFORE_LIST:
        await_bracket(output, '[', c);
        break;
    case BEFORE_CALL:
        await_bracket(output, '{', c);
        break;
    case AFTER_CALL:
        read_after_call(output, c);
        break;
    default:
        read_call(output, c);
    }
}

void sb_output_start(sb_output *output, const sb_output_rules *rules, sb_digest origin) {
    *output = (sb_output){.rules = rules, .origin = origin};
    if (rules->reasoning == SB_REASONING_OPEN)
        leave_marker(output, IN_REASONING);
    else if (rules->reasoning == SB_REASONING_OPTIONAL)
        output->state = BEFORE_REASONING;
    else
        output->state = first_text_state(output);
}

void sb_output_feed(sb_output *output, sb_string text, size_t tokens) {
    output->tokens = tokens;
    for (size_t i = 0; i < text.length && !output->failed; i++) {
        feed_byte(output, text.bytes[i]);
        output->failed |= output->held.failed;
    }
}

void sb_output_finish(sb_output *output) {
    if (output->state != AFTER_CALL)
        release_held(output, output->state == IN_REASONING ? SB_PART_REASONING : SB_PART_TEXT);
    output->cut_call = output->state == IN_ARGUMENTS;
    output->finished = true;
}

void sb_output_free(sb_output *output) {
    for (size_t i = 0; i < output->part_count; i++)
        sb_buffer_free(&output->parts[i].text);
    sb_free(output->parts);
    sb_buffer_free(&output->held);
}
