/* The bit fields of the blocks that index a grid. `j` is the group. */
#ifndef SB_MATH_QUANTISED_GRID_BLOCKS_H
#define SB_MATH_QUANTISED_GRID_BLOCKS_H

#include "base/util.h"
#include "math/float_bits.h"
#include "math/quantised.h"

/* Four bits become the lowest bits of four bytes. */
static inline uint32_t spread_over_bytes(uint32_t bits) {
    return (bits & 15) * 0x00204081u & 0x01010101u;
}

/* Of weights 8t to 8t + 7. */
static inline void add_signs(sb_quant_group *group, size_t t, uint32_t eight) {
    group->signs |= (spread_over_bytes(eight) | spread_over_bytes(eight >> 4) << 4) << t;
}

/* Seven are stored, and the eighth makes the number of minus signs even. */
static inline uint32_t with_eighth_sign(uint32_t seven) {
    return (seven & 127) | (uint32_t)__builtin_parity(seven & 127) << 7;
}

/* Index i is a byte, under the ith field of `high`. */
static inline void read_indices(sb_quant_group *restrict group, const uint8_t *restrict bytes,
                                size_t count, uint32_t high, size_t high_bits) {
    for (size_t i = 0; i < count; i++)
        group->indices[i] =
            (uint16_t)(bytes[i] | (high >> i * high_bits & ((1u << high_bits) - 1)) << 8);
}

static inline void read_sign_bytes(sb_quant_group *group, const uint8_t *bytes) {
    for (size_t t = 0; t < 4; t++)
        add_signs(group, t, bytes[t]);
}

static inline void read_signs_and_scale(sb_quant_group *group, uint32_t word) {
    for (size_t t = 0; t < 4; t++)
        add_signs(group, t, with_eighth_sign(word >> 7 * t));
    group->sub[0] = (uint8_t)(word >> 28);
}

SB_ALWAYS_INLINE void read_grid_block(sb_type type, const uint8_t *block, size_t j,
                                      sb_quant_group *group) {
    group->signs = 0;
    switch (type) {
    case SB_TYPE_IQ3_S:
        read_indices(group, block + 2 + 8 * j, 8, block[66 + j], 1);
        read_sign_bytes(group, block + 74 + 4 * j);
        group->sub[0] = block[106 + j / 2] >> 4 * (j % 2) & 15;
        break;
    case SB_TYPE_IQ3_XXS:
        read_indices(group, block + 2 + 8 * j, 8, 0, 0);
        read_signs_and_scale(group, sb_load_u32(block + 66 + 4 * j));
        break;
    case SB_TYPE_IQ2_S:
        read_indices(group, block + 2 + 4 * j, 4, block[66 + j], 2);
        read_sign_bytes(group, block + 34 + 4 * j);
        group->sub[0] = block[74 + j];
        break;
    case SB_TYPE_IQ2_XS:
        for (size_t t = 0; t < 4; t++) {
            uint32_t field = sb_load_u16(block + 2 + 8 * j + 2 * t);
            group->indices[t] = field & 511;
            add_signs(group, t, with_eighth_sign(field >> 9));
        }
        group->sub[0] = block[66 + j];
        break;
    case SB_TYPE_IQ2_XXS:
        read_indices(group, block + 2 + 8 * j, 4, 0, 0);
        read_signs_and_scale(group, sb_load_u32(block + 6 + 8 * j));
        break;
    case SB_TYPE_IQ1_M: { /* an index's top bit is the sign of the offset to its levels */
        read_indices(group, block + 4 * j, 4, sb_load_u16(block + 32 + 2 * j), 4);
        uint32_t scales = sb_load_u16(block + 48 + 2 * (j / 2)) >> 6 * (j % 2);
        group->sub[0] = (uint8_t)((scales & 7) | (scales >> 3 & 7) << 4);
        break;
    }
    default: { /* IQ1_S, in which a group's indices share that sign */
        uint32_t fields = sb_load_u16(block + 34 + 2 * j);
        read_indices(group, block + 2 + 4 * j, 4, fields, 3);
        for (size_t t = 0; t < 4; t++)
            group->indices[t] |= (uint16_t)(fields >> 15 << 11);
        group->sub[0] = fields >> 12 & 7;
    }
    }
}

#endif
