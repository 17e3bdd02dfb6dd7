/* Compiled grammars, kept for the requests that repeat them and lent to the engine. */
#ifndef SB_CHAT_CONSTRAINT_H
#define SB_CHAT_CONSTRAINT_H

#include "chat/language.h"
#include "samebits/engine.h"

typedef struct sb_grammar_cache sb_grammar_cache;

sb_grammar_cache *sb_grammar_cache_create(const sb_vocabulary *vocabulary);
void sb_grammar_cache_release(sb_grammar_cache *cache);

/* As sb_language_compile(), but *out is NULL if the answer is free. */
sb_status sb_grammar_cache_get(sb_grammar_cache *cache, const sb_output_rules *rules,
                               sb_grammar **out, const char **failed_schema, sb_error *error);

/* Submits `job`, held to `grammar` unless that is NULL. */
sb_status sb_submit_constrained(sb_engine *engine, sb_request job, sb_grammar_cache *cache,
                                sb_grammar *grammar, sb_job **out, sb_error *error);

/* Stop strings apply to the answer's text, and neither to its reasoning nor inside its calls. */
void sb_exempt_from_stops(sb_request *job, const sb_output_rules *rules);

#endif
