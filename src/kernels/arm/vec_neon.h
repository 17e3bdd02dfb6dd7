/* Define SB_HAVE_DOTPROD first to use SDOT. */
#ifndef SB_KERNELS_ARM_VEC_NEON_H
#define SB_KERNELS_ARM_VEC_NEON_H

#include <arm_neon.h>

#define SB_LANES 4
#include "kernels/simd/dot_in_32_bits.h"

enum { SB_ACCUMULATORS = 24, SB_WIDEN_FROM_ROWS = 12 };
#ifdef SB_HAVE_DOTPROD
enum { SB_DOT_ROWS = 4, SB_DOT_VECTORS = 2 };
#else /* each step of each row takes a register of its own */
enum { SB_DOT_ROWS = 2, SB_DOT_VECTORS = 4 };
#endif
enum { SB_DOT_STEPS = 4, SB_BYTE_ZERO_CODE = 0 };

SB_INLINE vu vu_pin(vu x) {
    return x;
}

SB_INLINE vf vf_fma(vf a, vf b, vf c) {
    return (vf)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

SB_INLINE vf vf_at_least(vf x, vf low) {
    return (vf)vmaxq_f32((float32x4_t)x, (float32x4_t)low);
}

SB_INLINE vf vf_at_most(vf x, vf high) {
    return (vf)vminq_f32((float32x4_t)x, (float32x4_t)high);
}

SB_INLINE vd vd_fma(vd a, vd b, vd c) {
    return (vd)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

SB_INLINE vd vd_load_f32(const float *from) {
    return (vd)vcvt_f64_f32(vld1_f32(from));
}

SB_INLINE vf vf_load_bf16(const void *from) {
    return (vf)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(from)), 16);
}

SB_INLINE vf vf_load_quads(const uint8_t *from, ptrdiff_t stride) {
    (void)stride;
    return vf_load(from);
}

SB_INLINE vf vf_zip_low(vf a, vf b) {
    return (vf)vzip1q_f32((float32x4_t)a, (float32x4_t)b);
}

SB_INLINE vf vf_zip_high(vf a, vf b) {
    return (vf)vzip2q_f32((float32x4_t)a, (float32x4_t)b);
}

SB_INLINE vf vf_load_f16(const void *from) {
    return (vf)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

SB_INLINE void vf_store_f16(void *to, vf x) {
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)x)));
}

SB_INLINE vi vi_load_i8(const void *from) {
    int8x8_t bytes = vreinterpret_s8_u32(vdup_n_u32(sb_load_u32(from)));
    return (vi)vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

SB_INLINE vu vu_lookup(const void *table, vu indices) {
    return (vu)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

/* Both operands of a product are signed here. */
SB_INLINE vu vu_byte_codes(vu codes) {
    return codes ^ 0x80808080;
}

SB_INLINE vi vi_dot_add(quantised_form form, vi sum, const vu *codes, const sb_int8_group *group,
                        size_t step) {
    (void)form;
    const int8_t *levels = &group->levels[4 * step];
#ifdef SB_HAVE_DOTPROD
    int8x16_t x = vld1q_s8(levels);
    int32x4_t dot = vdotq_laneq_s32((int32x4_t)sum, (int8x16_t)codes[0], x, 0);
    dot = vdotq_laneq_s32(dot, (int8x16_t)codes[1], x, 1);
    dot = vdotq_laneq_s32(dot, (int8x16_t)codes[2], x, 2);
    return (vi)vdotq_laneq_s32(dot, (int8x16_t)codes[3], x, 3);
#else
    /* Two products fit 16 bits, since no activation's level is -128. */
    int32x4_t low = vdupq_n_s32(0), high = low;
    SB_UNROLL
    for (size_t s = 0; s < SB_DOT_STEPS; s += 2) {
        int8x16_t w0 = (int8x16_t)codes[s], x0 = (int8x16_t)vu_splat_at(levels + 4 * s);
        int8x16_t w1 = (int8x16_t)codes[s + 1], x1 = (int8x16_t)vu_splat_at(levels + 4 * s + 4);
        int16x8_t first = vmull_s8(vget_low_s8(w0), vget_low_s8(x0));
        first = vmlal_s8(first, vget_low_s8(w1), vget_low_s8(x1));
        int16x8_t second = vmlal_high_s8(vmull_high_s8(w0, x0), w1, x1);
        low = s ? vpadalq_s16(low, first) : vpaddlq_s16(first);
        high = s ? vpadalq_s16(high, second) : vpaddlq_s16(second);
    }
    sum += (vi)vpaddq_s32(low, high);
    __asm__("" : "+w"(sum)); /* or GCC defers the additions, and spills what they add */
    return sum;
#endif
}

#endif
