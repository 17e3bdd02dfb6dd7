/* Takes a custom tool's input out of the arguments {"input": "..."}, a byte at a time. */
#ifndef SB_CHAT_CUSTOM_INPUT_H
#define SB_CHAT_CUSTOM_INPUT_H

#include "base/buffer.h"
#include "json/escape.h"

/* Start from {0}. */
typedef struct {
    enum { SB_BEFORE_VALUE, SB_BEFORE_INPUT, SB_IN_INPUT, SB_AFTER_INPUT } stage;
    char escape[SB_JSON_LONGEST_ESCAPE]; /* as much of one as has come */
    size_t escape_length;
} sb_custom_input;

/* Appends to `out` what `c` adds to the input. */
void sb_custom_input_feed(sb_custom_input *input, char c, sb_buffer *out);

#endif
