/* The types in which weights are stored. A row is laid out as safetensors and GGUF store it. */
#ifndef SB_MATH_FORMATS_H
#define SB_MATH_FORMATS_H

#include "samebits/base.h"

typedef enum {
    SB_TYPE_F32,
    SB_TYPE_F16,
    SB_TYPE_BF16,
    SB_TYPE_Q8_0,
    SB_TYPE_Q4_0,
    SB_TYPE_Q4_1,
    SB_TYPE_Q5_0,
    SB_TYPE_Q5_1,
    SB_TYPE_IQ4_NL,
    SB_TYPE_Q4_K,
    SB_TYPE_Q5_K,
    SB_TYPE_Q6_K,
    SB_TYPE_IQ4_XS,
    SB_TYPE_Q3_K,
    SB_TYPE_Q2_K,
    SB_TYPE_IQ3_S,
    SB_TYPE_IQ3_XXS,
    SB_TYPE_IQ2_XXS,
    SB_TYPE_IQ2_XS,
    SB_TYPE_IQ2_S,
    SB_TYPE_IQ1_S,
    SB_TYPE_IQ1_M,
    SB_TYPE_MXFP4,
    SB_TYPE_NVFP4,
    SB_TYPE_TQ1_0,
    SB_TYPE_TQ2_0,
    SB_TYPE_COUNT,
} sb_type;

typedef struct {
    const char *name; /* in lower case, as "q4_k" */
    uint32_t block_elements, block_bytes;
    float usual_level, usual_sub; /* roughly the largest in a random block, to generate weights */
} sb_type_info;

const sb_type_info *sb_type_describe(sb_type type);

static inline bool sb_type_is_quantised(sb_type type) {
    return type >= SB_TYPE_Q8_0;
}

/* In the functions below `count` is a multiple of the type's block_elements, and stored bytes may
 * have any alignment. */
size_t sb_type_bytes(sb_type type, size_t count);

void sb_type_to_f32(sb_type type, const void *stored, size_t count, float *values);

/* For F32, F16, BF16 (nearest even) and Q8_0. */
void sb_type_from_f32(sb_type type, const float *values, size_t count, void *stored);

/* False if any value, or any scale of a quantised block, is infinite or NaN. */
bool sb_type_all_finite(sb_type type, const void *stored, size_t count);

/* Finite values of about this magnitude, in any type: the weights of generated models. */
void sb_type_generate(sb_type type, uint64_t *random_state, float magnitude, size_t count,
                      void *stored);

#endif
