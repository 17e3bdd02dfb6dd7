/* Dot products with VNNI. VPDPBUSD multiplies unsigned codes by signed levels, and adds each four
 * products to a 32-bit sum. */
#ifndef SB_KERNELS_X86_DOT_BY_QUADS_H
#define SB_KERNELS_X86_DOT_BY_QUADS_H

#include "kernels/simd/dot_in_32_bits.h"

enum { SB_DOT_STEPS = 1, SB_BYTE_ZERO_CODE = 128 };

SB_INLINE vi vi_dot_add(quantised_form form, vi dot, const vu *codes, const sb_int8_group *x,
                        size_t step) {
    (void)form;
    return (vi)vu_pin((vu)vi_add_byte_products(dot, codes[0], vu_splat_at(&x->levels[4 * step])));
}

#endif
