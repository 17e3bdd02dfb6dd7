/* What a tile must know of a quantised type once its codes are unpacked. Many types have the same
 * form, and so share their tiles.
 *
 * A vec_<isa>.h computes the exact dot product of a run in three calls, with a lane for each
 * output:
 *
 *   vi_dot_start(form, zero_code, x, run)      takes the zero code's share away in advance
 *   vi_dot_add(form, dot, codes, x, step)      for SB_DOT_STEPS steps
 *   vf_dot_finish(form, dot, x, run)           gives the sums as floats
 *
 * Codes of 8 bits pass through vu_byte_codes(), and then count from SB_BYTE_ZERO_CODE. Where
 * takes_words(form), a step has two vectors of 16-bit codes: its even inputs, and its odd ones. */
#ifndef SB_KERNELS_SIMD_QUANTISED_FORM_H
#define SB_KERNELS_SIMD_QUANTISED_FORM_H

#include "kernels/simd/vector.h"

typedef struct {
    int bits;      /* the most that a code takes */
    bool has_zero; /* whether a level is its code less a zero code */
    bool has_minimum;
    size_t runs;     /* in a group, each with its own scale */
    bool is_crossed; /* whether word codes are multiplied as in x86/dot_by_pairs.h */
} quantised_form;

/* Which of a group's sums of activations goes with a run. */
SB_INLINE size_t sum_index(quantised_form form, size_t run) {
    return form.runs == 2 ? run : 2;
}

/* What a run's minimum multiplies. */
SB_INLINE vf scaled_sum(quantised_form form, const sb_int8_group *x, size_t run) {
    return form.runs == 1 ? vf_splat(x->scaled_sum)
                          : x->scale * vf_from_vi((vi)vu_splat_at(&x->sums[run]));
}

#endif
