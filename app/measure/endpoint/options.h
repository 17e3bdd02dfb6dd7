/* Which endpoint to ask, and what to ask it. */
#ifndef SB_MEASURE_ENDPOINT_OPTIONS_H
#define SB_MEASURE_ENDPOINT_OPTIONS_H

#include "models/session.h"
#include "json/json.h"

enum { ENDPOINT_MOST_HEADERS = 16, ENDPOINT_MOST_CONCURRENCY = 256 };

/* Zeroed means the defaults. The strings are borrowed until endpoint_free(). */
typedef struct {
    const char *url;      /* a base URL, as http://localhost:8000/v1, or NULL for a local model */
    model_settings local; /* with a URL, only `model`: the name to ask for (default: the first) */
    const char *key_variable; /* as for api_key_choose() */
    const char
        *headers[ENDPOINT_MOST_HEADERS + 2]; /* "Name: value", with room for one more and NULL */
    const char *extra;     /* JSON members that go into every request, over ours; null drops one */
    bool raw;              /* a text prompt is continued, not sent as a user's message */
    double timeout;        /* the longest silence in seconds (default 600) */
    uint32_t max_requests; /* 0: no limit. Tries that the server refused do not count. */
    const observer *observer;
} endpoint_options;

typedef struct {
    const json_t *prompt; /* as in measure/inputs/prompts.h */
    const json_t *texts;  /* in place of that and all the rest: an array of strings to embed */
    double temperature;
    int64_t seed;
    uint32_t max_tokens;   /* 0: the server's default */
    uint32_t top_logprobs; /* 0: no logprobs. Every server that has them allows 5. */
    bool has_seed, stream;
    bool must_repeat; /* where there is no temperature 0, a fixed seed may stand in for it */
} endpoint_query;

#endif
