/* The frequencies of rotary position embeddings: see docs/spec/numerics.md for the exact steps. */
#ifndef SB_MODEL_ROPE_H
#define SB_MODEL_ROPE_H

#include "samebits/base.h"

enum { SB_MAX_HEAD_SIZE = 1024 };

typedef enum {
    SB_ROPE_UNSCALED,
    SB_ROPE_LINEAR,
    SB_ROPE_LLAMA3,
    SB_ROPE_YARN,
    SB_ROPE_LONG, /* its divisors and its magnitude say it all */
} sb_rope_scaling;

typedef struct {
    sb_rope_scaling scaling;
    float theta;
    float factor;                  /* unless unscaled */
    uint32_t original_context;     /* llama3 and yarn */
    float low_factor, high_factor; /* llama3 */
    float beta_fast, beta_slow;    /* yarn */
    bool truncate;                 /* yarn */
    float magnitude;               /* yarn and long: of the cosines and sines */
    uint32_t size;                 /* of the start of a head that turns; 0: all of it */
    uint32_t still_pairs;          /* the last ones, whose frequency is 0 */

    /* None, or what each frequency is divided by in the end: how GGUF stores llama3 scaling. */
    uint32_t divisor_count;
    float divisors[SB_MAX_HEAD_SIZE / 2];
} sb_rope_config;

sb_status sb_rope_check(const sb_rope_config *rope, sb_error *error);

/* Writes size / 2 values. */
void sb_rope_frequencies(const sb_rope_config *rope, float *frequencies);

/* What the cosines and sines are multiplied by. */
static inline float sb_rope_magnitude(const sb_rope_config *rope) {
    return rope->scaling == SB_ROPE_YARN || rope->scaling == SB_ROPE_LONG ? rope->magnitude : 1;
}

/* YaRN's magnitude where a config gives none; `weight` is 1 unless it has an "mscale". */
double sb_rope_yarn_magnitude(float factor, float weight);

/* The same for LongRoPE. */
float sb_rope_long_magnitude(float factor, uint32_t original_context);

#endif
