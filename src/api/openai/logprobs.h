/* Scored tokens as JSON, in each shape that an API has for them. */
#ifndef SB_API_OPENAI_LOGPROBS_H
#define SB_API_OPENAI_LOGPROBS_H

#include "api/generation.h"

/* Tokens `first` up to `end` of a choice, as chat's and Responses' array of objects. */
void sb_emit_token_logprobs(sb_buffer *out, const char *key, const sb_api_request *request,
                            const sb_reply_choice *choice, size_t first, size_t end);

/* Completions' parallel arrays, for the prompt if asked, and the tokens from `first` on. */
void sb_emit_completion_logprobs(sb_buffer *out, const char *key, const sb_api_request *request,
                                 const sb_reply_choice *choice, bool with_prompt, size_t first);

/* vLLM's "prompt_logprobs". */
void sb_emit_prompt_logprobs(sb_buffer *out, const sb_api_request *request,
                             const sb_reply_choice *choice);

/* The ids of the tokens from `first` on, as "token_ids". */
void sb_emit_token_ids(sb_buffer *out, const sb_reply_choice *choice, size_t first);

#endif
