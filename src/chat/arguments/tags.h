/* Turns arguments in tags into a JSON object, a byte at a time. A value is a string, and passed on
 * as it comes, unless it reads as another type that the schema allows. */
#ifndef SB_CHAT_ARGUMENTS_TAGS_H
#define SB_CHAT_ARGUMENTS_TAGS_H

#include "chat/arguments/literal.h"
#include "grammar/notation.h"

/* Start from {0}, and set the first two. */
typedef struct {
    const sb_notation *notation;
    const json_t *schema; /* may be NULL */

    int state;
    size_t count;              /* of the arguments so far */
    sb_buffer held;            /* what was taken but is not yet passed on, apart from `closing` */
    size_t key_start, key_end; /* in that */

    /* Of a value. */
    sb_buffer closing; /* its last bytes, while they may be its padding and closing tag */
    bool has_begun;
    unsigned other_types; /* that it may still have; with none it is a string */
    sb_literal literal;
    sb_buffer json; /* what `literal` makes of it */
    bool failed;
} sb_tags;

sb_reading sb_tags_feed(sb_tags *tags, char c, sb_buffer *out);
void sb_tags_free(sb_tags *tags);

#endif
