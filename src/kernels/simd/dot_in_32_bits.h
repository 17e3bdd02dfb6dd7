/* The start and the end of a dot product, for instructions that sum bytes' products in 32 bits. */
#ifndef SB_KERNELS_SIMD_DOT_IN_32_BITS_H
#define SB_KERNELS_SIMD_DOT_IN_32_BITS_H

#include "kernels/simd/quantised_form.h"

SB_INLINE bool takes_words(quantised_form form) {
    (void)form;
    return false;
}

SB_INLINE vi vi_dot_start(quantised_form form, int zero_code, const sb_int8_group *x, size_t run) {
    return (vi)vu_splat(form.has_zero ? (uint32_t)(-zero_code * x->sums[sum_index(form, run)]) : 0);
}

SB_INLINE vi vi_dot_finish(quantised_form form, vi dot, const sb_int8_group *x, size_t run) {
    (void)form, (void)x, (void)run;
    return dot;
}

#endif
