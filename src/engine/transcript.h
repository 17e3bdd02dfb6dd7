/* An answer's text as it grows. It gives out only what is certain: whole characters that cannot be
 * the start of a stop string. */
#ifndef SB_ENGINE_TRANSCRIPT_H
#define SB_ENGINE_TRANSCRIPT_H

#include "base/buffer.h"
#include "base/string_finder.h"
#include "samebits/engine.h"

/* Fill in the first two fields, and zero the rest. */
typedef struct {
    const sb_string_finder *stops;
    bool include_stop_string;

    bool stopped;
    uint32_t stop_index;
    sb_finder_state state;
    sb_buffer unfinished; /* the start of a character */
    sb_buffer held;       /* valid UTF-8 that was not given out yet */
} sb_transcript;

/* Adds one token's bytes. A stop string that they complete counts only if `may_stop`. Returns false
 * without memory. */
bool sb_transcript_add(sb_transcript *transcript, sb_string bytes, bool may_stop);

/* The text that is now certain. Call sb_transcript_drop() once it has been copied. */
sb_string sb_transcript_certain(const sb_transcript *transcript);
void sb_transcript_drop(sb_transcript *transcript, size_t length);

/* All that is left when the answer ends, valid until the transcript is freed. It cannot fail. */
sb_string sb_transcript_finish(sb_transcript *transcript);

void sb_transcript_free(sb_transcript *transcript);

#endif
