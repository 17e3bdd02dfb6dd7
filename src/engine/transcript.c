#include "engine/transcript.h"

#include "base/alloc.h"
#include "base/utf8.h"

enum { REPLACEMENT_ROOM = 4 }; /* U+FFFD and a NUL */

/* Of the stop strings that end in the new text, the one that starts first wins. */
static void find_stop(sb_transcript *transcript, size_t from, bool may_stop) {
    size_t start = SIZE_MAX, end = 0;
    for (size_t at = from; at < transcript->held.length; at++) {
        sb_finder_state state = sb_string_finder_advance(transcript->stops, transcript->state,
                                                         transcript->held.bytes[at]);
        if (may_stop && state.match_length && at + 1 - state.match_length < start) {
            end = at + 1;
            start = end - state.match_length;
            transcript->stop_index = state.match_index;
            transcript->stopped = true;
        }
        transcript->state = state;
    }
    if (transcript->stopped)
        sb_buffer_truncate(&transcript->held, transcript->include_stop_string ? end : start);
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
    find_stop(transcript, from, may_stop);
    return true;
}

sb_string sb_transcript_certain(const sb_transcript *transcript) {
    size_t open = transcript->stopped ? 0 : transcript->state.open_length;
    return (sb_string){sb_buffer_text(&transcript->held), transcript->held.length - open};
}

void sb_transcript_drop(sb_transcript *transcript, size_t length) {
    if (length)
        sb_buffer_drop_front(&transcript->held, length);
}

sb_string sb_transcript_finish(sb_transcript *transcript) {
    if (transcript->unfinished.length && !transcript->stopped)
        sb_utf8_append(&transcript->held, SB_REPLACEMENT_CHARACTER);
    sb_buffer *held = &transcript->held;
    return (sb_string){held->length ? held->bytes : "", held->length};
}

void sb_transcript_free(sb_transcript *transcript) {
    sb_buffer_free(&transcript->unfinished);
    sb_buffer_free(&transcript->held);
}
