/* Something that answers prompts: any OpenAI-compatible URL, or a local model.
 *
 * Where a server refuses a request for its form, the endpoint adapts and asks again: without
 * logprobs, a seed, a stream or a temperature, with max_completion_tokens, or as a plain
 * completion. After a failure that may pass, it waits and asks again. */
#ifndef SB_MEASURE_ENDPOINT_ENDPOINT_H
#define SB_MEASURE_ENDPOINT_ENDPOINT_H

#include "files/observer.h"
#include "measure/endpoint/answer.h"
#include "net/api_key.h"
#include "samebits/openai.h"

#include <stdatomic.h>

typedef struct endpoint endpoint;

/* Zeroed means the defaults. Everything is borrowed until endpoint_free(). */
typedef struct {
    const char *url;    /* a base URL, as http://localhost:8000/v1 */
    sb_openai *service; /* instead of `url`; its engine must have been started */
    const char *model;  /* by default the first that the server lists */
    api_key key;
    const char *const *headers; /* "Name: value", ended by NULL */
    const json_t *extra;        /* members that go into every request, over ours; null drops one */
    bool raw;                   /* a text prompt is continued, not sent as a user's message */
    double timeout;             /* the longest silence in seconds; 0: no limit */
    uint64_t max_requests;      /* 0: no limit. Tries that the server refused do not count. */
    const atomic_bool *cancel;  /* once it is set, requests end with SB_ERR_CANCELLED */
    const observer *observer;   /* hears of progress, retries and adaptations */
} endpoint_options;

/* Failures that the user's input explains (a bad URL, key or request) are SB_ERR_ARGUMENT, here and
 * below. Those of the network or the server are SB_ERR_SYSTEM. */
sb_status endpoint_new(const endpoint_options *options, endpoint **out, sb_error *error);
void endpoint_free(endpoint *target);

typedef struct {
    const json_t *prompt; /* as in measure/inputs/prompts.h */
    double temperature;
    int64_t seed;
    uint32_t max_tokens;   /* 0: the server's default */
    uint32_t top_logprobs; /* 0: no logprobs. Every server that has them allows 5. */
    bool has_seed, stream;
    bool must_repeat; /* where there is no temperature 0, a fixed seed may stand in for it */
} endpoint_query;

enum { ENDPOINT_MOST_CONCURRENCY = 256 };

typedef struct {
    const endpoint_query *queries;
    size_t count;
    uint32_t concurrency; /* requests in flight; they start in order. 0 means 1. */
    bool keep_going;      /* a 400, 413 or 422 sets that answer's `refusal`, and is no failure */
} endpoint_round;

/* Fills the zeroed answers[i] for each query. After a failure, those with `answered` are good. A
 * round that would pass `max_requests` is SB_ERR_LIMIT, and nothing of it is sent. */
sb_status endpoint_ask(endpoint *target, const endpoint_round *round, completion *answers,
                       sb_error *error);

/* Starts a progress bar over the next `requests`. Each round erases it when it ends. */
void endpoint_expect(endpoint *target, const char *label, uint64_t requests);

typedef struct {
    const char *url; /* without credentials or a query, for reports; NULL for a local model */
    const char *model;
    uint64_t requests, retries; /* so far */
    bool raw, refuses_seed;
    bool only_samples; /* the server or `extra` rules out temperature 0 */
} endpoint_facts;

endpoint_facts endpoint_describe(endpoint *target);

#endif
