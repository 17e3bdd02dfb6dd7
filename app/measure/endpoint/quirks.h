/* How to word a request so that a given server takes it. */
#ifndef SB_MEASURE_ENDPOINT_QUIRKS_H
#define SB_MEASURE_ENDPOINT_QUIRKS_H

#include "measure/endpoint/endpoint.h"

/* A dialect is a set of these. */
enum {
    DIALECT_RAW = 1 << 0,
    DIALECT_NO_LOGPROBS = 1 << 1,
    DIALECT_NO_STREAMED_LOGPROBS = 1 << 2,
    DIALECT_NO_SEED = 1 << 3,
    DIALECT_MAX_COMPLETION_TOKENS = 1 << 4,
    DIALECT_NO_STREAM = 1 << 5,
    DIALECT_NO_TEMPERATURE = 1 << 6,
    DIALECT_NO_FINISH_REASON = 1 << 7, /* of replies: a whole answer need not say that it is */
};

/* Whether the dialect or `extra` takes the place of temperature 0. */
bool dialect_only_samples(unsigned dialect, const json_t *extra);

bool dialect_sends_seed(unsigned dialect, const json_t *extra);
bool dialect_streams(unsigned dialect, const endpoint_query *query);

/* Appends the request's JSON to `body`, and returns its route, as "/chat/completions". */
const char *dialect_write(unsigned dialect, const endpoint_query *query, const char *model,
                          const json_t *extra, sb_buffer *body);

/* The one change that might get past this refusal, or 0. Only the first request may change in a way
 * that changes the answers. */
unsigned dialect_remedy(unsigned dialect, const endpoint_query *query, bool is_first, int status,
                        const char *message);

/* What to tell the user about a change, or NULL if it makes no difference to them. */
const char *dialect_explain(unsigned change);

#endif
