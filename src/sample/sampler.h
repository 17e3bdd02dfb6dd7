/* From a row of logits to a token and its logprobs, as docs/spec/numerics.md defines it. */
#ifndef SB_SAMPLE_SAMPLER_H
#define SB_SAMPLE_SAMPLER_H

#include "ops/device.h"
#include "samebits/sampling.h"

/* Up to here, a row's weights cannot overflow their sum. */
enum { SB_SAMPLER_MAX_TOKENS = 1 << 23 };

/* Scratch memory for one thread. Nothing in it carries over from one row to the next. */
typedef struct sb_sampler sb_sampler;

sb_sampler *sb_sampler_create(const sb_device *device, uint32_t row_size); /* NULL without memory */
void sb_sampler_free(sb_sampler *sampler);

bool sb_sampling_is_greedy(const sb_sampling *sampling);

typedef struct {
    const sb_token *items;
    size_t count;
} sb_token_list;

/* A token's logprob is (logit - max) / temperature - log_sum. */
typedef struct {
    const float *logits;
    float max, temperature, log_sum;
} sb_distribution;

typedef struct {
    const sb_sampling *sampling;
    sb_token_list prompt, answer; /* what the penalties look at */
    uint32_t limit;               /* ids from here up are banned */
    const uint32_t *mask;         /* NULL, or a bit for each id below `limit` */
    sb_token_list banned;
    sb_token_list withheld; /* banned too, unless nothing else is left: min_tokens */
} sb_sample_rules;

/* Takes a finite row, whose largest value is `max`, through every stage before the draw. The row
 * must stay valid for the calls below. Fails if no token is left. */
sb_status sb_sampler_load(sb_sampler *sampler, const float *logits, float max,
                          const sb_sample_rules *rules, sb_error *error);

sb_token sb_sampler_draw(const sb_sampler *sampler, uint64_t number);

/* What the draw picks from. It spends the loaded row, so draw first. */
sb_distribution sb_sampler_processed(sb_sampler *sampler);

float sb_distribution_logprob(const sb_distribution *distribution, sb_token token);

/* Writes up to `wanted` tokens, best first, and returns how many. It spends the loaded row too. */
uint32_t sb_sampler_top(sb_sampler *sampler, const sb_distribution *distribution, uint32_t wanted,
                        sb_logprob *top);

#endif
