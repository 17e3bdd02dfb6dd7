/* One answer from an OpenAI-compatible server, read from any of the shapes that servers use. */
#ifndef SB_MEASURE_ENDPOINT_ANSWER_H
#define SB_MEASURE_ENDPOINT_ANSWER_H

#include "base/arena.h"
#include "base/strings.h"
#include "json/json.h"

typedef struct {
    sb_string text; /* may be part of a character */
    double logprob; /* -inf where the server wrote null */
} token_candidate;

/* Far more than we ask for. Sorting and comparing take the square of a token's candidates. */
enum { ANSWER_MOST_CANDIDATES = 64 };

typedef struct {
    token_candidate chosen;
    token_candidate *top; /* the likeliest first */
    size_t top_count;
} answer_token;

/* Start from {0}. Once answered, every string ends in a NUL, and one that was left out is "". */
typedef struct {
    bool answered;
    const char *refusal;      /* why not, for a request that an endpoint_round let fail; or NULL */
    bool refuses_temperature; /* the refusal seems to be of that */

    sb_string text;   /* the answer proper */
    sb_string output; /* all that the model wrote: reasoning, the answer, then tool calls */
    answer_token *tokens;
    size_t token_count; /* 0 without logprobs */

    const double **vectors; /* in place of all that, one for each text of a query that has texts */
    size_t dimensions;

    const char *finish_reason, *fingerprint, *model;
    const char *provider; /* who answered for a router such as OpenRouter, or NULL */
    int64_t text_rules;   /* of a samebits server, or 0 */
    int64_t completion_tokens, cached_tokens; /* -1 where the server does not say */
    int error_status; /* the HTTP status in an error that came in place of any answer, or 0 */
    sb_arena memory;
} endpoint_answer;

/* Reads the first choice of a chat or plain completion, whole or as server-sent events. An error
 * event, or an answer that the server broke off, is SB_ERR_SYSTEM. Release *out whatever the
 * result. */
sb_status answer_parse(const char *body, size_t length, endpoint_answer *out, sb_error *error);

void answer_free(endpoint_answer *answer);

/* Releases each, then the array, which came from sb_alloc_zeroed(). NULL is allowed. */
void answers_free(endpoint_answer *answers, size_t count);

/* The message in an error reply, whichever server wrote it. */
void answer_append_error(sb_buffer *message, const char *body, size_t length);

/* SB_ERR_SYSTEM for a reply that holds no answer, with that message after `problem`. */
sb_status answer_refuse(const char *problem, const char *body, size_t length, sb_error *error);

/* Whether the server gives no sign that these came from different models or machines. */
bool answers_share_backend(const endpoint_answer *a, const endpoint_answer *b);

/* How many bytes both begin with. */
size_t shared_prefix_length(sb_string a, sb_string b);

/* The logprob of the likeliest token less that of the second, or NaN without two. */
double token_gap(const answer_token *token);

/* The candidate with this text, or NULL. */
const token_candidate *token_find(const answer_token *token, sb_string text);

/* How many tokens both answers begin with. */
size_t answers_shared_tokens(const endpoint_answer *a, const endpoint_answer *b);

#endif
