/* How to word a request so that a given server takes it. */
#ifndef SB_MEASURE_ENDPOINT_QUIRKS_H
#define SB_MEASURE_ENDPOINT_QUIRKS_H

#include "measure/endpoint/options.h"

/* A server's quirks are a set of these. */
enum {
    QUIRK_RAW = 1 << 0,
    QUIRK_NO_LOGPROBS = 1 << 1,
    QUIRK_NO_STREAMED_LOGPROBS = 1 << 2,
    QUIRK_NO_SEED = 1 << 3,
    QUIRK_MAX_COMPLETION_TOKENS = 1 << 4,
    QUIRK_NO_STREAM = 1 << 5,
    QUIRK_NO_TEMPERATURE = 1 << 6,
    QUIRK_NO_FINISH_REASON = 1 << 7, /* of replies: a whole answer need not say that it is */
};

/* Whether a quirk or `extra` takes the place of temperature 0. */
bool quirks_only_samples(unsigned quirks, const json_t *extra);

bool quirks_sends_seed(unsigned quirks, const json_t *extra);
bool quirks_streams(unsigned quirks, const endpoint_query *query);

/* Appends the request's JSON to `body`, and returns its route, as "/chat/completions". */
const char *quirks_write(unsigned quirks, const endpoint_query *query, const char *model,
                         const json_t *extra, sb_buffer *body);

/* The quirks that another server's refusal hints at, by its status and its message. */
unsigned quirks_hinted(int status, const char *message);

/* Of those, the one that might get past the refusal, or 0. Only the first request may change in a
 * way that changes the answers. */
unsigned quirks_remedy(unsigned quirks, unsigned hinted, const endpoint_query *query,
                       bool is_first);

/* Tells the user of those that make a difference to them. */
void quirks_explain(unsigned quirks, const observer *to);

#endif
