/* The bit fields of GGUF's blocks. They are inline, so that a loop over one type runs fast. */
#ifndef SB_MATH_QUANTISED_BLOCKS_H
#define SB_MATH_QUANTISED_BLOCKS_H

#include "math/quantised_grid_blocks.h"

/* Where a block keeps d. If it has m, that follows. */
static inline size_t scale_offset(sb_type type) {
    static const uint8_t offsets[SB_TYPE_COUNT] = {
        [SB_TYPE_Q2_K] = 80,  [SB_TYPE_Q3_K] = 108, [SB_TYPE_Q6_K] = 208,
        [SB_TYPE_IQ1_M] = 48, [SB_TYPE_TQ1_0] = 52, [SB_TYPE_TQ2_0] = 64};
    return offsets[type];
}

static inline uint16_t read_d(sb_type type, const uint8_t *block) {
    const uint8_t *at = block + scale_offset(type);
    if (type == SB_TYPE_IQ1_M) /* in the top nibbles of four words */
        return (uint16_t)(at[1] >> 4 | (at[3] & 0xF0) | (at[5] & 0xF0) << 4 | (at[7] & 0xF0) << 8);
    return sb_quant_has_d(&sb_quant_schemes[type]) ? sb_load_u16(at) : 0;
}

/* The low nibbles of `count` bytes, and then their high ones. */
static inline void read_nibbles(const uint8_t *restrict bytes, size_t count,
                                uint8_t *restrict codes) {
    for (size_t i = 0; i < count; i++) {
        codes[i] = bytes[i] & 15;
        codes[i + count] = bytes[i] >> 4;
    }
}

/* 32 bytes hold a field of each of four groups. */
static inline void read_two_bits(const uint8_t *restrict bytes, size_t j, uint8_t *restrict codes) {
    for (int i = 0; i < SB_GROUP; i += 4)
        sb_store_u32(codes + i,
                     sb_load_u32(bytes + SB_GROUP * (j / 4) + i) >> 2 * (j % 4) & 0x03030303);
}

static inline void read_small_block(sb_type type, const uint8_t *restrict block,
                                    uint8_t *restrict codes) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    block += scheme->has_minimum ? 4 : 2;
    if (scheme->code_bits == 8) {
        for (int i = 0; i < SB_GROUP; i++)
            codes[i] = block[i] ^ 0x80;
        return;
    }
    read_nibbles(scheme->code_bits == 5 ? block + 4 : block, SB_GROUP / 2, codes);
    for (int i = 0; scheme->code_bits == 5 && i < SB_GROUP; i += 4) {
        uint32_t fifth_bits = spread_over_bytes(sb_load_u32(block) >> i) << 4;
        sb_store_u32(codes + i, sb_load_u32(codes + i) | fifth_bits);
    }
}

static inline void read_q4_or_q5_k(bool five_bits, const uint8_t *restrict block, size_t j,
                                   sb_quant_group *restrict group) {
    const uint8_t *packed = block + 4, *fifth_bits = block + 16;
    const uint8_t *nibbles = block + (five_bits ? 48 : 16) + SB_GROUP * (j / 2);
    if (j < 4) {
        group->sub[0] = (uint8_t)(packed[j] & 63);
        group->sub[1] = (uint8_t)(packed[j + 4] & 63);
    } else {
        group->sub[0] = (int8_t)((packed[j + 4] & 15) | (packed[j - 4] >> 6) << 4);
        group->sub[1] = (uint8_t)(packed[j + 4] >> 4 | (packed[j] >> 6) << 4);
    }
    for (int i = 0; i < SB_GROUP; i += 4) {
        uint32_t codes = sb_load_u32(nibbles + i) >> 4 * (j % 2) & 0x0F0F0F0F;
        if (five_bits)
            codes |= (sb_load_u32(fifth_bits + i) >> j & 0x01010101) << 4;
        sb_store_u32(group->codes + i, codes);
    }
}

static inline void read_q6_k(const uint8_t *restrict block, size_t j,
                             sb_quant_group *restrict group) {
    size_t half = j / 4, quarter = j % 4;
    const uint8_t *nibbles = block + 64 * half + SB_GROUP * (quarter % 2);
    const uint8_t *high_bits = block + 128 + SB_GROUP * half;
    memcpy(group->sub, block + 192 + 2 * j, 2);
    for (int i = 0; i < SB_GROUP; i += 4) {
        uint32_t low = sb_load_u32(nibbles + i) >> 4 * (quarter / 2) & 0x0F0F0F0F;
        uint32_t high = sb_load_u32(high_bits + i) >> 2 * quarter & 0x03030303;
        sb_store_u32(group->codes + i, low | high << 4);
    }
}

static inline void read_q3_k(const uint8_t *restrict block, size_t j,
                             sb_quant_group *restrict group) {
    read_two_bits(block + 32, j, group->codes);
    for (int i = 0; i < SB_GROUP; i += 4)
        sb_store_u32(group->codes + i, sb_load_u32(group->codes + i) |
                                           (sb_load_u32(block + i) >> j & 0x01010101) << 2);
    for (size_t run = 0, n = 2 * j; run < 2; run++, n++) {
        int low = block[96 + n % 8] >> 4 * (n / 8) & 15;
        int high = block[104 + n % 4] >> 2 * (n / 4) & 3;
        group->sub[run] = (uint8_t)((low | high << 4) - 32);
    }
}

static inline void read_iq4_xs(const uint8_t *restrict block, size_t j,
                               sb_quant_group *restrict group) {
    int low = block[4 + j / 2] >> 4 * (j % 2) & 15, high = sb_load_u16(block + 2) >> 2 * j & 3;
    group->sub[0] = (uint8_t)((low | high << 4) - 32);
    read_nibbles(block + 8 + 16 * j, 16, group->codes);
}

static inline void read_nvfp4(const uint8_t *restrict block, size_t j,
                              sb_quant_group *restrict group) {
    enum { E4M3_NAN = 0x7F }; /* which the format reads as zero */
    for (size_t run = 0, n = 2 * j; run < 2; run++, n++) {
        group->sub[run] = block[n] == E4M3_NAN ? 0 : block[n] & 0x7F;
        read_nibbles(block + 4 + 8 * n, 8, group->codes + 16 * run);
    }
}

/* A byte is a fraction of 256, and its digits in base 3 are codes. */
static inline void read_digits(const uint8_t *restrict bytes, size_t count, size_t digit,
                               uint8_t *restrict codes) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    for (size_t i = 0; i < count; i++)
        codes[i] = (uint8_t)((uint8_t)(bytes[i] * powers[digit]) * 3 >> 8);
}

/* Five digits of 32 bytes, then five of 16 bytes, then four of four bytes. */
static inline void read_tq1_0(const uint8_t *restrict block, size_t j, uint8_t *restrict codes) {
    for (size_t half = 0, n = 2 * j; half < 2; half++, n++, codes += 16) {
        if (n < 10)
            read_digits(block + 16 * half, 16, j, codes);
        else if (n < 15)
            read_digits(block + 32, 16, n - 10, codes);
        else
            for (size_t digit = 0; digit < 4; digit++)
                read_digits(block + 48, 4, digit, codes + 4 * digit);
    }
}

/* Reads group `j` of a block. */
SB_ALWAYS_INLINE void sb_quant_read_block(sb_type type, const uint8_t *block, size_t j,
                                          sb_quant_group *group) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    group->d = read_d(type, block);
    group->m = scheme->has_minimum ? sb_load_u16(block + scale_offset(type) + 2) : 0;
    group->sub[0] = group->sub[1] = 0;
    switch (type) {
    case SB_TYPE_Q2_K:
        memcpy(group->sub, block + 2 * j, 2);
        read_two_bits(block + 16, j, group->codes);
        break;
    case SB_TYPE_Q3_K:
        read_q3_k(block, j, group);
        break;
    case SB_TYPE_Q4_K:
    case SB_TYPE_Q5_K:
        read_q4_or_q5_k(type == SB_TYPE_Q5_K, block, j, group);
        break;
    case SB_TYPE_Q6_K:
        read_q6_k(block, j, group);
        break;
    case SB_TYPE_IQ4_XS:
        read_iq4_xs(block, j, group);
        break;
    case SB_TYPE_MXFP4:
        group->sub[0] = block[0];
        read_nibbles(block + 1, 16, group->codes);
        break;
    case SB_TYPE_NVFP4:
        read_nvfp4(block, j, group);
        break;
    case SB_TYPE_TQ1_0:
        read_tq1_0(block, j, group->codes);
        break;
    case SB_TYPE_TQ2_0:
        read_two_bits(block, j, group->codes);
        break;
    default:
        if (scheme->grid.indices)
            read_grid_block(type, block, j, group);
        else
            read_small_block(type, block, group->codes);
    }
}

#endif
