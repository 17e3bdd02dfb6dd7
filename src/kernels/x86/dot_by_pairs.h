/* vi_dot without VNNI. VPMADDUBSW sums two products into 16 bits and saturates, so sums are widened
 * before they can reach 2^15, and 8-bit codes go in as two nibbles: 256 of their products take 18
 * vector multiplies, and 256 of 4-bit codes take 9. */
#ifndef SB_KERNELS_X86_DOT_BY_PAIRS_H
#define SB_KERNELS_X86_DOT_BY_PAIRS_H

#define SB_HAVE_CENTRED_DOT
typedef uint16_t vu16 __attribute__((vector_size(sizeof(vi))));

SB_INLINE vu16 dot_in_16_bits(const vu *codes, const int8_t *levels, size_t steps, int shift,
                              uint32_t mask) {
    vu16 sum = {0};
    SB_UNROLL
    for (size_t s = 0; s < steps; s++)
        sum += (vu16)vi16_multiply_pairs(codes[s] >> shift & mask,
                                         vu_splat(sb_load_u32(levels + 4 * s)));
    return sum;
}

SB_INLINE vi vi_dot(const vu *codes, const int8_t *levels, size_t steps, int code_bits) {
    if (code_bits == 8)
        return vi_add_pairs((vi16)dot_in_16_bits(codes, levels, steps, 0, 0x0F0F0F0F), 1) +
               vi_add_pairs((vi16)dot_in_16_bits(codes, levels, steps, 4, 0x0F0F0F0F), 16);
    size_t safe_steps = (size_t)1 << (7 - code_bits); /* each adds under 2 × 2^code_bits × 2^7 */
    vi dot = {0};
    SB_UNROLL
    for (size_t s = 0; s < steps; s += safe_steps)
        dot += vi_add_pairs(
            (vi16)dot_in_16_bits(codes + s, levels + 4 * s, safe_steps, 0, UINT32_MAX), 1);
    return dot;
}

/* The same with codes counted from the middle of their range. Twice as many of those fit 16 bits,
 * however the partial sums wrap, which saves a widening. */
SB_INLINE vi vi_dot_centred(const vu *codes, const int8_t *levels, size_t steps, int code_bits,
                            const int16_t *pair_sums) {
    vu16 middles = (vu16)vu_splat(sb_load_u32(pair_sums)) << (code_bits - 1);
    return vi_add_pairs((vi16)(dot_in_16_bits(codes, levels, steps, 0, UINT32_MAX) - middles), 1);
}

#endif
