/* The frequencies of rotary position embeddings: see docs/spec/numerics.md for the exact steps. */
#ifndef SB_MODEL_ROPE_H
#define SB_MODEL_ROPE_H

#include "model/config.h"

/* Writes head_size / 2 values. */
void sb_rope_frequencies(const sb_rope_config *rope, uint32_t head_size, float *frequencies);

/* What the cosines and sines are multiplied by. */
static inline float sb_rope_magnitude(const sb_rope_config *rope) {
    return rope->scaling == SB_ROPE_YARN ? rope->magnitude : 1;
}

/* YaRN's magnitude where a config gives none; `weight` is 1 unless it has an "mscale". */
double sb_rope_yarn_magnitude(float factor, float weight);

#endif
