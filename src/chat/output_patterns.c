/* Reads the headers of messages, and calls whose format is a set of patterns. */
#include "chat/output_states.h"

#include "base/strings.h"
#include "base/util.h"

static sb_string held_from(const sb_output *output, size_t start) {
    return (sb_string){sb_buffer_text(&output->held) + start, output->held.length - start};
}

static void pass_on_arguments(sb_output *output) {
    output->failed |= output->converted.failed;
    sb_output_put_arguments(output, sb_string_of_buffer(&output->converted));
    sb_buffer_truncate(&output->converted, 0);
}

/* A call that is malformed after its name ends there, unclosed, and the rest is text. */
static void read_notation(sb_output *output, char c) {
    sb_reading reading = sb_arguments_feed(&output->arguments, c, &output->converted);
    pass_on_arguments(output);
    if (reading == SB_READING_DONE) {
        sb_output_leave_marker(output, output->rules->calls->tail ? IN_TAIL : IN_TEXT);
    } else if (reading == SB_READING_MALFORMED) {
        sb_arguments_give_back(&output->arguments, &output->held);
        sb_buffer_append_byte(&output->held, c);
        sb_output_reread(output);
    }
}

/* Starts the call if `text` has come from the start of `pattern` to the arguments' first byte. */
static sb_match try_call(sb_output *output, const char *pattern, sb_string text) {
    const sb_output_rules *rules = output->rules;
    if (!rules->tool_count)
        return SB_NO_MATCH;
    const sb_notation *notation = &rules->calls->notation;
    sb_pattern_reader reader = {.tools = rules->tools,
                                .tool_count = rules->tool_count,
                                .follower = sb_arguments_first_byte(notation)};
    sb_match match = sb_pattern_read(pattern, text, &reader);
    if (match == SB_WHOLE_MATCH && sb_output_start_call(output, reader.named)) {
        sb_arguments_start(&output->arguments, notation, reader.named->parameters,
                           &output->converted);
        output->state = IN_NOTATION;
        read_notation(output, reader.follower);
    }
    return match;
}

static sb_match try_heads(sb_output *output, sb_string text) {
    sb_match best = SB_NO_MATCH;
    for (size_t i = 0; output->rules->tool_count && i < 2 && best != SB_WHOLE_MATCH; i++) {
        sb_match match = try_call(output, output->rules->calls->heads[i], text);
        best = SB_MAX(best, match);
    }
    return best;
}

static void read_tail(sb_output *output) {
    const sb_call_format *calls = output->rules->calls;
    sb_match tail = sb_pattern_read(calls->tail, held_from(output, 0), NULL);
    if (tail == SB_WHOLE_MATCH)
        sb_output_leave_marker(output, IN_TEXT);
    else if (!try_call(output, calls->next, held_from(output, 0)) && !tail)
        sb_output_reread(output);
}

/* What is held of a header, after the start that may come before it. */
static sb_string held_header(const sb_output *output) {
    sb_string held = held_from(output, 0);
    sb_string start = sb_string_of(output->rules->reasoning_format->start);
    if (sb_string_starts_with(held, start))
        return held_from(output, start.length);
    return held;
}

/* Opens the message if its header is whole, and is not a call's. */
static sb_match try_headers(sb_output *output) {
    const sb_reasoning_format *format = output->rules->reasoning_format;
    const char *headers[] = {format->open, format->answer_header, format->aside_header,
                             format->other_header};
    sb_match best = SB_NO_MATCH;
    if (sb_string_starts_with(sb_string_of(format->start), held_from(output, 0)))
        best = SB_PARTIAL_MATCH;
    for (size_t i = 0; i < SB_COUNT(headers) && best != SB_WHOLE_MATCH; i++) {
        sb_match match = sb_pattern_read(headers[i], held_header(output), NULL);
        best = SB_MAX(best, match);
        if (match == SB_WHOLE_MATCH) {
            sb_output_leave_marker(output, i ? sb_output_answer_state(output) : IN_REASONING);
            output->new_message = true;
        }
    }
    return best;
}

static void read_header(sb_output *output) {
    sb_match message = try_headers(output);
    if (message != SB_WHOLE_MATCH && !try_heads(output, held_header(output)) && !message)
        sb_output_reread(output);
}

void sb_output_read_pattern(sb_output *output, char c) {
    if (output->state == IN_NOTATION) {
        read_notation(output, c);
        return;
    }
    sb_buffer_append_byte(&output->held, c);
    if (output->held.failed)
        return;
    if (output->state == IN_HEADER)
        read_header(output);
    else if (output->state == IN_TAIL)
        read_tail(output);
    else if (!try_heads(output, held_from(output, output->call_at)))
        sb_output_abandon_call(output, output->call_at);
}

void sb_output_end_pattern(sb_output *output) {
    bool holds_only_markers = output->state == IN_HEADER && try_headers(output);
    if (output->state == IN_TAIL)
        holds_only_markers =
            sb_pattern_read(output->rules->calls->tail, held_from(output, 0), NULL);
    if (holds_only_markers)
        sb_buffer_truncate(&output->held, 0);
    if (output->state == IN_NOTATION) {
        sb_arguments_give_back(&output->arguments, &output->converted);
        pass_on_arguments(output);
    }
}
