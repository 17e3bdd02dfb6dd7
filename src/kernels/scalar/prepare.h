/* How activations are rounded before a matmul. These are the definitions, and every table compiles
 * them for its own instruction set, where compilers vectorise them well. */
#ifndef SB_KERNELS_SCALAR_PREPARE_H
#define SB_KERNELS_SCALAR_PREPARE_H

#include "kernels/kernels.h"
#include "math/float_bits.h"

#include <math.h>

static inline uint16_t round_activation(float x) {
    return sb_bf16_flush(sb_bf16_from_f32(x));
}

static inline void prepare_bf16(void *restrict prepared, const float *restrict x, size_t count) {
    float *rounded = prepared;
    for (size_t i = 0; i < count; i++)
        rounded[i] = sb_bf16_to_f32(round_activation(x[i]));
    /* A zero product changes nothing, since no sum of these products is ever -0. */
    if (count % 2)
        rounded[count] = 0;
}

/* As bits, among which NaN is the largest of all. */
static inline uint32_t largest_magnitude(const float *x) {
    int32_t largest = 0;
    for (int i = 0; i < SB_GROUP; i++) {
        int32_t magnitude = (int32_t)(sb_f32_bits(x[i]) & ~SB_F32_SIGN);
        largest = magnitude > largest ? magnitude : largest;
    }
    return (uint32_t)largest;
}

static inline void round_to_levels(sb_int8_group *restrict group, const float *restrict x,
                                   uint32_t largest) {
    if (largest < SB_F32_TINY || largest >= SB_F32_INFINITY) {
        *group = (sb_int8_group){.scale = largest < SB_F32_TINY ? 0 : NAN};
        return;
    }
    float multiplier = 127 / sb_f32_from_bits(largest);
    for (int i = 0; i < SB_GROUP; i++)
        group->levels[i] =
            (int8_t)(int32_t)(x[i] * multiplier + SB_ROUNDING_SHIFT - SB_ROUNDING_SHIFT);
    group->scale = sb_f32_from_bits(largest) / 127;
}

/* From the pair sums of the two halves. */
static inline void complete_sums(sb_int8_group *group) {
    for (int i = 0; i < 2; i++) {
        group->pair_sums[2][i] = (int16_t)(group->pair_sums[0][i] + group->pair_sums[1][i]);
        group->sums[i] = group->pair_sums[i][0] + group->pair_sums[i][1];
    }
    group->sums[2] = group->sums[0] + group->sums[1];
    group->scaled_sum = group->scale * (float)group->sums[2];
}

static inline void prepare_int8(void *prepared, const float *x, size_t count) {
    for (sb_int8_group *group = prepared; count >= SB_GROUP; count -= SB_GROUP, group++) {
        round_to_levels(group, x, largest_magnitude(x));
        x += SB_GROUP;
        memset(group->pair_sums, 0, sizeof group->pair_sums);
        for (int i = 0; i < SB_GROUP; i++) {
            int16_t *sum = &group->pair_sums[i / (SB_GROUP / 2)][i / 2 % 2];
            *sum = (int16_t)(*sum + group->levels[i]);
        }
        complete_sums(group);
    }
}

#endif
