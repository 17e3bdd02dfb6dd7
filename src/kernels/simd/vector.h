/* Vectors of SB_LANES 32-bit lanes, on which C's operators work lane by lane. A vec_<isa>.h sets
 * SB_LANES, includes this, and adds what operators cannot say:
 *
 *   vf_fma, vf_load_f16, vf_store_f16, vi_load_i8
 *   vd_fma, vd_load_f32, vf_load_bf16
 *   vf_load_quads(from, stride)                four floats from each place, `stride` bytes apart
 *   vf_zip_low(a, b), vf_zip_high(a, b)        a0 b0 a1 b1, or a2 b2 a3 b3, in every four lanes
 *   vf_at_least(x, low), vf_at_most(x, high)   NaN if x is
 *   vu_lookup(table, indices)                  for each byte, from 16 bytes
 *   vu_pin(x)                                  x, which the compiler must have in a register here
 *   vi_dot_start, vi_dot_add, vf_dot_finish    see quantised_form.h */
#ifndef SB_KERNELS_SIMD_VECTOR_H
#define SB_KERNELS_SIMD_VECTOR_H

#include "kernels/kernels.h"
#include "math/float_bits.h"

/* Tiles are templates: once inlined, their sizes are constants and their arrays are registers.
 * Instrumenting all those copies would take a sanitizer minutes. */
#if defined(__OPTIMIZE__) && !defined(SB_SANITIZED)
#define SB_INLINE static inline __attribute__((always_inline))
#ifdef __clang__ /* given a count, it would unroll before the sizes are known */
#define SB_UNROLL _Pragma("clang loop unroll(full)")
#else
#define SB_UNROLL _Pragma("GCC unroll 32")
#endif
#else
#define SB_INLINE static inline
#define SB_UNROLL
#endif

typedef float vf __attribute__((vector_size(4 * SB_LANES)));
typedef double vd __attribute__((vector_size(4 * SB_LANES))); /* of half as many lanes */
typedef int32_t vi __attribute__((vector_size(4 * SB_LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * SB_LANES)));
typedef int16_t vi16 __attribute__((vector_size(4 * SB_LANES)));
typedef uint16_t vu16 __attribute__((vector_size(4 * SB_LANES)));

enum { SB_PANEL_VECTORS = SB_PANEL / SB_LANES };

SB_INLINE vu vu_load(const void *from) {
    vu vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

SB_INLINE vf vf_load(const void *from) {
    vf vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

SB_INLINE void vf_store(float *to, vf vector) {
    memcpy(to, &vector, sizeof vector);
}

SB_INLINE vf vf_splat(float value) {
    return value - (vf){0}; /* subtracting +0 keeps every value, -0 included */
}

SB_INLINE vu vu_splat(uint32_t value) {
    return value + (vu){0};
}

SB_INLINE vu vu_splat_at(const void *from) {
    return vu_splat(sb_load_u32(from));
}

SB_INLINE vf vf_from_vi(vi integers) {
    return __builtin_convertvector(integers, vf);
}

SB_INLINE void vf_fold(float *y, vf sum, sb_fold how) {
    vf_store(y, how == SB_FOLD_ADD ? vf_load(y) + sum : sum);
}

/* Into the second-level cache, so that it pushes nothing out of the first. It never faults. */
SB_INLINE void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
