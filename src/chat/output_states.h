/* What the parts of the output parser share. */
#ifndef SB_CHAT_OUTPUT_STATES_H
#define SB_CHAT_OUTPUT_STATES_H

#include "chat/output.h"

typedef enum {
    /* output.c */
    BEFORE_REASONING,
    IN_REASONING,
    IN_TEXT,       /* where a call or another message may start */
    IN_PLAIN_TEXT, /* where none can */

    /* output_patterns.c */
    IN_HEADER, /* of a message */
    IN_HEAD,
    IN_NOTATION,
    IN_TAIL,

    /* output_objects.c */
    BEFORE_LIST, /* after the marker of listed calls */
    BEFORE_CALL,
    IN_CALL_HEAD, /* in its object, before any nested value */
    IN_HELD_CALL, /* the arguments did not come next, so it is judged when it is whole */
    IN_ARGUMENTS,
    IN_CALL_TAIL,
    AFTER_CALL,
} sb_output_state;

/* output.c */

void sb_output_read(sb_output *output, char c);
/* Drops what is held, and white space from here on. */
void sb_output_leave_marker(sb_output *output, sb_output_state next);
/* Holds `c` if it is white space before `marker` or the marker's next byte. No marker has its first
 * byte twice, so a failed match never hides the start of another. */
bool sb_output_hold(sb_output *output, const char *marker, char c);
/* What is held is no marker, and is read again as text. */
void sb_output_reread(sb_output *output);
/* What is held is no call. Up to `length` it is text, and the rest is read again. */
void sb_output_abandon_call(sb_output *output, size_t length);
sb_output_state sb_output_answer_state(const sb_output *output);
bool sb_output_start_call(sb_output *output, const sb_tool *tool);
void sb_output_put_arguments(sb_output *output, sb_string json);

/* output_patterns.c */

void sb_output_read_pattern(sb_output *output, char c);
/* At the end of the answer. It leaves held what is to be text. */
void sb_output_end_pattern(sb_output *output);

/* output_objects.c */

/* The last byte that is held opens it. */
void sb_output_enter_object(sb_output *output);
void sb_output_read_object(sb_output *output, char c);

#endif
