/* The language that tools and a format hold an answer to. */
#ifndef SB_CHAT_LANGUAGE_H
#define SB_CHAT_LANGUAGE_H

#include "chat/output.h"
#include "grammar/grammar.h"

/* False if the answer is free. */
bool sb_language_is_needed(const sb_output_rules *rules);

/* Writes all that the language depends on, for one vocabulary. */
void sb_language_describe(sb_buffer *out, const sb_output_rules *rules);

/* If one schema is the cause of a failure, its path is left in *failed_schema. */
sb_status sb_language_compile(const sb_output_rules *rules, const sb_token_index *index,
                              sb_grammar **out, const char **failed_schema, sb_error *error);

#endif
