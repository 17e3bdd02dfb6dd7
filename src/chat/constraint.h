/* Compiled grammars, kept for the requests that repeat them and lent to the engine. */
#ifndef SB_CHAT_CONSTRAINT_H
#define SB_CHAT_CONSTRAINT_H

#include "api/request.h"
#include "grammar/grammar.h"

sb_grammar_cache *sb_grammar_cache_create(void);
void sb_grammar_cache_release(sb_grammar_cache *cache);

/* A reference to the request's grammar. NULL if its answer is free, and on a fault. */
sb_grammar *sb_grammar_cache_get(const sb_api_request *request, sb_fault *fault);

/* Submits `job`, held to `grammar` unless that is NULL. */
sb_status sb_submit_constrained(const sb_openai *service, sb_request job, sb_grammar *grammar,
                                sb_job **out, sb_error *error);

#endif
