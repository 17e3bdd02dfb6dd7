/* The language that a request's tools and format hold its answer to. */
#ifndef SB_CHAT_LANGUAGE_H
#define SB_CHAT_LANGUAGE_H

#include "api/request.h"
#include "grammar/grammar.h"

/* False if the answer is free. */
bool sb_language_is_needed(const sb_api_request *request);

/* Writes all that the language depends on, for one service. */
void sb_language_describe(sb_buffer *out, const sb_api_request *request);

sb_status sb_language_compile(const sb_api_request *request, const sb_token_index *index,
                              sb_grammar **out, sb_error *error);

#endif
