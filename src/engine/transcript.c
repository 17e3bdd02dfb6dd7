#include "engine/transcript.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "json/nesting.h"

enum { REPLACEMENT_ROOM = 4 }; /* U+FFFD and a NUL */

sb_transcript sb_transcript_start(const sb_stop_rules *rules) {
    sb_transcript_stage first =
        rules->reasoning_open.length ? SB_BEFORE_REASONING : SB_IN_REASONING;
    return (sb_transcript){.rules = rules, .stage = rules->reasoning_close ? first : SB_IN_ANSWER};
}

/* Whether the byte completes the marker. The search for the next one then starts afresh. */
static bool completes(sb_transcript *transcript, const sb_string_finder *marker, char byte) {
    if (!marker)
        return false;
    sb_finder_state state = sb_string_finder_advance(marker, transcript->marker, byte);
    transcript->marker = state.match_length ? (sb_finder_state){0} : state;
    return state.match_length > 0;
}

static sb_transcript_stage stage_after(sb_transcript *transcript, char byte) {
    const sb_stop_rules *rules = transcript->rules;
    switch (transcript->stage) {
    case SB_BEFORE_REASONING:
        if (byte == rules->reasoning_open.bytes[transcript->opened])
            transcript->opened++;
        else if (transcript->opened || !sb_is_json_space(byte))
            return SB_IN_ANSWER;
        return transcript->opened < rules->reasoning_open.length ? SB_BEFORE_REASONING
                                                                 : SB_IN_REASONING;
    case SB_IN_REASONING:
        return completes(transcript, rules->reasoning_close, byte) ? SB_AFTER_REASONING
                                                                   : SB_IN_REASONING;
    default:
        return sb_is_json_space(byte) ? SB_AFTER_REASONING : SB_IN_ANSWER;
    }
}

/* Reads the held text from `at`, and returns where the search for stop strings goes on. If it turns
 * out that there is no reasoning, all of the text so far is still held, and is the answer. */
static size_t skip_reasoning(sb_transcript *transcript, size_t at) {
    for (; transcript->stage != SB_IN_ANSWER && at < transcript->held.length; at++) {
        bool reasoned = transcript->stage != SB_BEFORE_REASONING;
        transcript->stage = stage_after(transcript, transcript->held.bytes[at]);
        if (transcript->stage == SB_IN_ANSWER)
            return reasoned ? at : 0;
    }
    return at;
}

/* Whether a stop string that ends with this byte of the answer would cut a call. */
static bool follow_calls(sb_transcript *transcript, char byte) {
    const sb_stop_rules *rules = transcript->rules;
    bool was_in_call = transcript->in_call;
    if (completes(transcript, was_in_call ? rules->call_close : rules->call_open, byte))
        transcript->in_call = !was_in_call;
    return was_in_call && transcript->in_call;
}

/* Of the stop strings that end in the new text, the one that starts first wins. */
static void find_stop(sb_transcript *transcript, size_t from) {
    const sb_stop_rules *rules = transcript->rules;
    size_t start = SIZE_MAX, end = 0;
    for (size_t at = from; at < transcript->held.length; at++) {
        char byte = transcript->held.bytes[at];
        sb_finder_state state = sb_string_finder_advance(rules->stops, transcript->state, byte);
        bool counts = !follow_calls(transcript, byte) && at >= transcript->exempt;
        if (counts && state.match_length && at + 1 - state.match_length < start) {
            end = at + 1;
            start = end - state.match_length;
            transcript->stop_index = state.match_index;
            transcript->stopped = true;
        }
        transcript->state = state;
    }
    if (transcript->stopped)
        sb_buffer_truncate(&transcript->held, rules->include_stop_string ? end : start);
}

bool sb_transcript_add(sb_transcript *transcript, sb_string bytes, bool may_stop) {
    sb_buffer *unfinished = &transcript->unfinished, *held = &transcript->held;
    size_t from = held->length;
    sb_buffer_append(unfinished, bytes.bytes, bytes.length);
    sb_buffer_drop_front(
        unfinished, sb_utf8_append_repaired(held, unfinished->bytes, unfinished->length, true));
    if (unfinished->failed || held->failed ||
        !SB_RESERVE(held->bytes, held->capacity, held->length + REPLACEMENT_ROOM))
        return false;
    if (!may_stop)
        transcript->exempt = held->length;
    find_stop(transcript, skip_reasoning(transcript, from));
    return true;
}

sb_string sb_transcript_certain(const sb_transcript *transcript) {
    size_t open = transcript->stopped ? 0 : transcript->state.open_length;
    if (transcript->stage == SB_BEFORE_REASONING)
        open = transcript->held.length;
    return (sb_string){sb_buffer_text(&transcript->held), transcript->held.length - open};
}

void sb_transcript_drop(sb_transcript *transcript, size_t length) {
    if (length)
        sb_buffer_drop_front(&transcript->held, length);
    transcript->exempt -= SB_MIN(transcript->exempt, length);
}

sb_string sb_transcript_finish(sb_transcript *transcript) {
    if (transcript->stage == SB_BEFORE_REASONING)
        find_stop(transcript, 0);
    if (transcript->unfinished.length && !transcript->stopped)
        sb_utf8_append(&transcript->held, SB_REPLACEMENT_CHARACTER);
    sb_buffer *held = &transcript->held;
    return (sb_string){held->length ? held->bytes : "", held->length};
}

void sb_transcript_free(sb_transcript *transcript) {
    sb_buffer_free(&transcript->unfinished);
    sb_buffer_free(&transcript->held);
}
