/* An answer's text as it grows. It gives out only what is certain: whole characters that cannot be
 * the start of a stop string. Those apply to the answer, and not to reasoning or tool calls. */
#ifndef SB_ENGINE_TRANSCRIPT_H
#define SB_ENGINE_TRANSCRIPT_H

#include "base/buffer.h"
#include "base/string_finder.h"
#include "samebits/engine.h"

typedef struct {
    sb_string_finder *stops;
    bool include_stop_string;
    sb_string reasoning_open;
    sb_string_finder *reasoning_close;        /* NULL: all the text is the answer */
    sb_string_finder *call_open, *call_close; /* NULL: it never comes */
} sb_stop_rules;

typedef enum {
    SB_BEFORE_REASONING,
    SB_IN_REASONING,
    SB_AFTER_REASONING,
    SB_IN_ANSWER,
} sb_transcript_stage;

typedef struct {
    const sb_stop_rules *rules;
    sb_transcript_stage stage;
    size_t opened;          /* bytes of the opening marker so far */
    sb_finder_state marker; /* of the search for the next marker */
    sb_finder_state state;  /* of the search for stop strings */
    size_t exempt;          /* held bytes in which no stop string may end */
    bool in_call;
    bool stopped;
    uint32_t stop_index;
    sb_buffer unfinished; /* the start of a character */
    sb_buffer held;       /* valid UTF-8 that was not given out yet */
} sb_transcript;

/* `rules` must outlive the transcript. */
sb_transcript sb_transcript_start(const sb_stop_rules *rules);

/* Adds one token's bytes. A stop string that they complete counts only if `may_stop`. Returns false
 * without memory. */
bool sb_transcript_add(sb_transcript *transcript, sb_string bytes, bool may_stop);

/* The text that is now certain. Call sb_transcript_drop() once it has been copied. */
sb_string sb_transcript_certain(const sb_transcript *transcript);
void sb_transcript_drop(sb_transcript *transcript, size_t length);

/* All that is left when the answer ends, valid until the transcript is freed. It cannot fail.
 * Text that might still have opened reasoning is the answer now, and may hold a stop string. */
sb_string sb_transcript_finish(sb_transcript *transcript);

void sb_transcript_free(sb_transcript *transcript);

#endif
