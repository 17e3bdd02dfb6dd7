#include "math/formats.h"

#include "base/random.h"
#include "math/float_bits.h"
#include "math/quantised.h"

#include <math.h>

static const sb_type_info types[SB_TYPE_COUNT] = {
    [SB_TYPE_F32] = {"f32", 1, 4, 0, 0},
    [SB_TYPE_F16] = {"f16", 1, 2, 0, 0},
    [SB_TYPE_BF16] = {"bf16", 1, 2, 0, 0},
    [SB_TYPE_Q8_0] = {"q8_0", 32, 34, 128, 1},
    [SB_TYPE_Q4_0] = {"q4_0", 32, 18, 8, 1},
    [SB_TYPE_Q4_1] = {"q4_1", 32, 20, 8, 1},
    [SB_TYPE_Q5_0] = {"q5_0", 32, 22, 16, 1},
    [SB_TYPE_Q5_1] = {"q5_1", 32, 24, 16, 1},
    [SB_TYPE_IQ4_NL] = {"iq4_nl", 32, 18, 128, 1},
    [SB_TYPE_Q4_K] = {"q4_k", 256, 144, 8, 48},
    [SB_TYPE_Q5_K] = {"q5_k", 256, 176, 16, 48},
    [SB_TYPE_Q6_K] = {"q6_k", 256, 210, 32, 64},
    [SB_TYPE_IQ4_XS] = {"iq4_xs", 256, 136, 128, 32},
    [SB_TYPE_Q3_K] = {"q3_k", 256, 110, 4, 32},
    [SB_TYPE_Q2_K] = {"q2_k", 256, 84, 2, 12},
    [SB_TYPE_IQ3_S] = {"iq3_s", 256, 110, 12, 24},
    [SB_TYPE_IQ3_XXS] = {"iq3_xxs", 256, 98, 48, 6},
    [SB_TYPE_IQ2_XXS] = {"iq2_xxs", 256, 66, 32, 3},
    [SB_TYPE_IQ2_XS] = {"iq2_xs", 256, 74, 32, 3},
    [SB_TYPE_IQ2_S] = {"iq2_s", 256, 82, 32, 3},
    [SB_TYPE_IQ1_S] = {"iq1_s", 256, 50, 12, 1.5f},
    [SB_TYPE_IQ1_M] = {"iq1_m", 256, 56, 12, 1.5f},
    [SB_TYPE_MXFP4] = {"mxfp4", 32, 17, 8, 1},
    [SB_TYPE_NVFP4] = {"nvfp4", 64, 36, 8, 1},
    [SB_TYPE_TQ1_0] = {"tq1_0", 256, 54, 1.5f, 1},
    [SB_TYPE_TQ2_0] = {"tq2_0", 256, 66, 2, 1},
};

const sb_type_info *sb_type_describe(sb_type type) {
    return &types[type];
}

size_t sb_type_bytes(sb_type type, size_t count) {
    return count / types[type].block_elements * types[type].block_bytes;
}

void sb_type_to_f32(sb_type type, const void *stored, size_t count, float *values) {
    const uint8_t *bytes = stored;
    if (type == SB_TYPE_F32) {
        memmove(values, stored, count * sizeof *values);
    } else if (type == SB_TYPE_F16) {
        for (size_t i = 0; i < count; i++)
            values[i] = sb_f16_to_f32(sb_load_u16(bytes + 2 * i));
    } else if (type == SB_TYPE_BF16) {
        for (size_t i = 0; i < count; i++)
            values[i] = sb_bf16_to_f32(sb_load_u16(bytes + 2 * i));
    } else {
        for (size_t i = 0; i < count / SB_GROUP; i++) {
            sb_quant_group group;
            sb_quant_read(type, stored, i, &group);
            sb_quant_to_f32(type, &group, values + i * SB_GROUP);
        }
    }
}

/* As GGUF's reference quantiser does, ties away from zero included, so that --dtype q8_0 gives the
 * weights of a Q8_0 file. */
static void quantise_q8_0(const float *restrict values, uint8_t *restrict block) {
    uint32_t largest = 0;
    for (int i = 0; i < SB_GROUP; i++) {
        uint32_t magnitude = sb_f32_bits(values[i]) & ~SB_F32_SIGN;
        largest = magnitude > largest ? magnitude : largest;
    }
    float d = sb_f32_from_bits(largest) / 127, inverse = 1 / d;
    sb_store_u16(block, sb_f16_from_f32(d));
    if (!isfinite(d) || !isfinite(inverse)) {
        memset(block + 2, 0, SB_GROUP);
        return;
    }
    for (int i = 0; i < SB_GROUP; i++) {
        float scaled = values[i] * inverse;
        block[2 + i] = (uint8_t)(int32_t)(scaled + copysignf(0x1.fffffep-2f, scaled));
    }
}

void sb_type_from_f32(sb_type type, const float *values, size_t count, void *stored) {
    uint8_t *bytes = stored;
    if (type == SB_TYPE_F32) {
        memmove(stored, values, count * sizeof *values);
    } else if (type == SB_TYPE_F16) {
        for (size_t i = 0; i < count; i++)
            sb_store_u16(bytes + 2 * i, sb_f16_from_f32(values[i]));
    } else if (type == SB_TYPE_BF16) {
        for (size_t i = 0; i < count; i++)
            sb_store_u16(bytes + 2 * i, sb_bf16_from_f32(values[i]));
    } else {
        for (size_t i = 0; i < count; i += SB_GROUP)
            quantise_q8_0(values + i, bytes + sb_type_bytes(SB_TYPE_Q8_0, i));
    }
}

bool sb_type_all_finite(sb_type type, const void *stored, size_t count) {
    enum { F16_EXPONENT = 0x7C00, BF16_EXPONENT = 0x7F80 };
    const uint8_t *bytes = stored;
    if (type == SB_TYPE_F32) {
        uint32_t faults = 0;
        for (size_t i = 0; i < count; i++)
            faults |= (sb_load_u32(bytes + 4 * i) & SB_F32_INFINITY) == SB_F32_INFINITY;
        return !faults;
    }
    if (sb_type_is_quantised(type))
        return sb_quant_all_finite(type, bytes, count / types[type].block_elements);
    uint16_t exponent = type == SB_TYPE_F16 ? F16_EXPONENT : BF16_EXPONENT, faults = 0;
    for (size_t i = 0; i < count; i++)
        faults |= (sb_load_u16(bytes + 2 * i) & exponent) == exponent;
    return !faults;
}

/* Random codes and sub-scales, under a d and an m that centre them on zero. */
static void generate_block(sb_type type, uint64_t *random_state, float magnitude, uint8_t *block) {
    const sb_type_info *info = &types[type];
    for (uint32_t i = info->block_bytes % 2; i < info->block_bytes; i += 2)
        sb_store_u16(block + i, (uint16_t)sb_random_next(random_state));
    float d = magnitude * (1 + sb_random_signed(random_state) / 4) /
              (info->usual_level * info->usual_sub);
    if (sb_random_next(random_state) & 1)
        d = -d;
    float m = d * (info->usual_level - 0.5f);
    sb_quant_set_scales(type, block, d, sb_quant_schemes[type].scale == SB_SCALE_D ? -m : m);
}

void sb_type_generate(sb_type type, uint64_t *random_state, float magnitude, size_t count,
                      void *stored) {
    uint8_t *block = stored;
    for (size_t i = 0; i < count; i += types[type].block_elements) {
        if (sb_type_is_quantised(type)) {
            generate_block(type, random_state, magnitude, block);
        } else {
            float value = magnitude * sb_random_signed(random_state);
            sb_type_from_f32(type, &value, 1, block);
        }
        block += types[type].block_bytes;
    }
}
