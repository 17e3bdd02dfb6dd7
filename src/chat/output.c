#include "chat/output_states.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/util.h"

#include <string.h>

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
    sb_buffer_append_text(&part->text, continues && output->new_message ? "\n\n" : "");
    output->new_message = false;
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

bool sb_output_hold(sb_output *output, const char *marker, char c) {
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
    if (!sb_output_hold(output, marker, c)) {
        release_held(output, kind);
        if (!sb_output_hold(output, marker, c))
            put(output, kind, &c, 1);
    }
    return holds_marker(output, marker);
}

static bool has_messages(const sb_output *output) {
    return sb_has_messages(output->rules->reasoning_format);
}

static bool has_format(const sb_output *output) {
    return output->rules->format.kind != SB_FORMAT_TEXT;
}

sb_output_state sb_output_answer_state(const sb_output *output) {
    if (has_messages(output))
        return has_format(output) && !output->rules->call_required ? IN_PLAIN_TEXT : IN_TEXT;
    return output->rules->tool_count ? IN_TEXT : IN_PLAIN_TEXT;
}

static void reread(sb_output *output, size_t text_length, sb_output_state state) {
    sb_buffer held = output->held;
    output->held = (sb_buffer){0};
    output->matched = 0;
    output->failed |= held.failed;
    output->state = state;
    put(output, SB_PART_TEXT, sb_buffer_text(&held), text_length);
    for (size_t i = text_length; i < held.length; i++)
        sb_output_read(output, held.bytes[i]);
    sb_buffer_free(&held);
}

void sb_output_reread(sb_output *output) {
    reread(output, 0, sb_output_answer_state(output));
}

void sb_output_leave_marker(sb_output *output, sb_output_state next) {
    drop_held(output);
    output->trimming = true;
    output->state = next;
}

static bool calls_come_first(const sb_output *output) {
    return has_format(output) || output->rules->calls->shape == SB_CALLS_BARE;
}

void sb_output_abandon_call(sb_output *output, size_t length) {
    reread(output, length, calls_come_first(output) ? IN_PLAIN_TEXT : IN_TEXT);
}

bool sb_output_start_call(sb_output *output, const sb_tool *tool) {
    drop_held(output);
    output->trimming = false;
    output->input = (sb_custom_input){0};
    return add_part(output, SB_PART_CALL, tool);
}

void sb_output_put_arguments(sb_output *output, sb_string json) {
    sb_part *call = last_part(output);
    if (!call->tool->custom)
        sb_buffer_append(&call->text, json.bytes, json.length);
    for (size_t i = 0; call->tool->custom && i < json.length; i++)
        sb_custom_input_feed(&output->input, json.bytes[i], &call->text);
    call->end_token = output->tokens;
    output->failed |= call->text.failed;
}

static void read_text(sb_output *output, char c) {
    const sb_call_format *calls = output->rules->calls;
    const char *marker = calls->shape == SB_CALLS_BARE ? "{" : calls->open;
    if (!calls_come_first(output)) {
        put_until(output, SB_PART_TEXT, marker, c);
    } else if (!sb_output_hold(output, marker, c)) {
        sb_output_abandon_call(output, output->held.length);
        sb_output_read(output, c);
    }
    if (!holds_marker(output, marker))
        return;
    output->call_at = output->held.length;
    if (calls->shape == SB_CALLS_BARE)
        sb_output_enter_object(output);
    else if (calls->shape == SB_CALLS_PATTERNED)
        output->state = IN_HEAD;
    else
        output->state = calls->shape == SB_CALLS_LISTED ? BEFORE_LIST : BEFORE_CALL;
}

static void read_before_reasoning(sb_output *output, char c) {
    const char *marker = output->rules->reasoning_format->open;
    if (!sb_output_hold(output, marker, c)) {
        sb_buffer_append_byte(&output->held, c);
        sb_output_reread(output);
    } else if (holds_marker(output, marker)) {
        sb_output_leave_marker(output, IN_REASONING);
    }
}

/* Reasoning, or the text of a message. */
static void read_to_close(sb_output *output, sb_part_kind kind, char c) {
    if (kind == SB_PART_REASONING)
        output->reasoning_tokens = output->tokens;
    if (put_until(output, kind, output->rules->reasoning_format->close, c))
        sb_output_leave_marker(output,
                               has_messages(output) ? IN_HEADER : sb_output_answer_state(output));
}

void sb_output_read(sb_output *output, char c) {
    if (output->failed)
        return;
    if (output->state == BEFORE_REASONING)
        read_before_reasoning(output, c);
    else if (output->state == IN_REASONING)
        read_to_close(output, SB_PART_REASONING, c);
    else if (output->state == IN_TEXT && has_messages(output))
        read_to_close(output, SB_PART_TEXT, c);
    else if (output->state == IN_TEXT)
        read_text(output, c);
    else if (output->state == IN_PLAIN_TEXT)
        put(output, SB_PART_TEXT, &c, 1);
    else if (output->state < BEFORE_LIST)
        sb_output_read_pattern(output, c);
    else
        sb_output_read_object(output, c);
    output->failed |= output->held.failed;
}

void sb_output_start(sb_output *output, const sb_output_rules *rules, sb_digest origin) {
    *output = (sb_output){.rules = rules, .origin = origin};
    if (rules->reasoning == SB_REASONING_OPEN)
        sb_output_leave_marker(output, IN_REASONING);
    else if (rules->reasoning == SB_REASONING_OPTIONAL)
        output->state = has_messages(output) ? IN_HEADER : BEFORE_REASONING;
    else
        output->state = sb_output_answer_state(output);
}

void sb_output_feed(sb_output *output, sb_string text, size_t tokens) {
    output->tokens = tokens;
    for (size_t i = 0; i < text.length; i++)
        sb_output_read(output, text.bytes[i]);
}

void sb_output_finish(sb_output *output) {
    if (!output->failed)
        sb_output_end_pattern(output);
    if (output->state != AFTER_CALL)
        release_held(output, output->state == IN_REASONING ? SB_PART_REASONING : SB_PART_TEXT);
    output->cut_call = output->state == IN_ARGUMENTS || output->state == IN_NOTATION;
    output->finished = true;
}

void sb_output_free(sb_output *output) {
    for (size_t i = 0; i < output->part_count; i++)
        sb_buffer_free(&output->parts[i].text);
    sb_free(output->parts);
    sb_buffer_free(&output->held);
    sb_buffer_free(&output->converted);
    sb_arguments_free(&output->arguments);
}
