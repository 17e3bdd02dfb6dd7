/* Reads one call's arguments in any notation, a byte at a time, and writes them as JSON. */
#ifndef SB_CHAT_ARGUMENTS_ARGUMENTS_H
#define SB_CHAT_ARGUMENTS_ARGUMENTS_H

#include "chat/arguments/tags.h"
#include "json/nesting.h"

typedef struct {
    const sb_notation *notation;
    sb_nesting nesting;
    sb_literal literal;
    sb_tags tags;
} sb_arguments;

char sb_arguments_first_byte(const sb_notation *notation);

/* `arguments` is zeroed, or was in use. `schema` may be NULL. */
void sb_arguments_start(sb_arguments *arguments, const sb_notation *notation, const json_t *schema,
                        sb_buffer *out);

/* A failed allocation is noted in `out`. */
sb_reading sb_arguments_feed(sb_arguments *arguments, char c, sb_buffer *out);

/* Appends, as they were written, the bytes that were taken and have not become JSON. */
void sb_arguments_give_back(const sb_arguments *arguments, sb_buffer *out);

void sb_arguments_free(sb_arguments *arguments);

#endif
