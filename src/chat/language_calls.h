#ifndef SB_CHAT_LANGUAGE_CALLS_H
#define SB_CHAT_LANGUAGE_CALLS_H

#include "chat/output.h"
#include "grammar/grammar.h"

unsigned sb_tool_schema_flags(const sb_tool *tool);

/* A pattern without a name. NULL is the empty one. */
sb_rule sb_pattern_rule(sb_grammar_builder *builder, const char *pattern);

/* The calls that `rules` allow, after the format's opening marker. Sets *failed without memory. */
sb_rule sb_calls_rule(sb_grammar_builder *builder, const sb_output_rules *rules, bool *failed);

#endif
