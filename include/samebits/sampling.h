/* How a token is picked from a row of logits: see docs/spec/numerics.md. */
#ifndef SAMEBITS_SAMPLING_H
#define SAMEBITS_SAMPLING_H

#include "samebits/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    sb_token token;
    float bias;
} sb_logit_bias;

typedef struct {
    float temperature; /* under 1e-5 is greedy */
    uint32_t top_k;    /* 0: off */
    float top_p;       /* 1: off */
    float min_p;       /* 0: off */
    float repetition_penalty, frequency_penalty, presence_penalty;
    const sb_logit_bias *biases;
    size_t bias_count;
    int64_t seed;
} sb_sampling;

typedef struct {
    sb_token token;
    float logprob;
} sb_logprob;

#ifdef __cplusplus
}
#endif

#endif
