/* The start and the end of a dot product, for instructions that sum bytes' products in 32 bits. */
#ifndef SB_KERNELS_SIMD_DOT_IN_32_BITS_H
#define SB_KERNELS_SIMD_DOT_IN_32_BITS_H

#include "kernels/simd/quantised_form.h"

#define SB_DOTS_IN_32_BITS /* so the width of a code makes no difference */

SB_INLINE bool takes_words(quantised_form form) {
    (void)form;
    return false;
}

/* A dot product is under 2^22. Summed onto the bits of SB_ROUNDING_SHIFT, it is therefore a float
 * already, and a subtraction replaces the conversion, which is slower on Arm and takes the
 * multipliers' ports on Intel. With 512 bits both cost the same. */
enum { SUMS_ONTO_SHIFT = SB_LANES < 16 };

SB_INLINE vi vi_dot_from(int32_t start) {
    return (vi)vu_splat((SUMS_ONTO_SHIFT ? sb_f32_bits(SB_ROUNDING_SHIFT) : 0) + (uint32_t)start);
}

SB_INLINE vf vf_from_dot(vi dot) {
    return SUMS_ONTO_SHIFT ? (vf)dot - SB_ROUNDING_SHIFT : vf_from_vi(dot);
}

SB_INLINE vi vi_dot_start(quantised_form form, int zero_code, const sb_int8_group *x, size_t run) {
    return vi_dot_from(form.has_zero ? -zero_code * x->sums[sum_index(form, run)] : 0);
}

SB_INLINE vf vf_dot_finish(quantised_form form, vi dot, const sb_int8_group *x, size_t run) {
    (void)form, (void)x, (void)run;
    return vf_from_dot(dot);
}

#endif
