/* Define SB_HAVE_VNNI or SB_HAVE_BF16_DOT first to use those extensions. */
#ifndef SB_KERNELS_X86_VEC_AVX512_H
#define SB_KERNELS_X86_VEC_AVX512_H

#include <immintrin.h>

#define SB_LANES 16
#include "kernels/simd/vector.h"

/* With 12 rows to a patch, widening bf16 in registers costs little. */
enum { SB_ACCUMULATORS = 24, SB_WIDEN_FROM_ROWS = INT32_MAX };
#ifdef SB_HAVE_VNNI
enum { SB_DOT_ROWS = 6, SB_DOT_VECTORS = 2 };
#else /* products need registers of their own */
enum { SB_DOT_ROWS = 4, SB_DOT_VECTORS = 2 };
#endif

SB_INLINE vu vu_pin(vu x) {
#ifndef SB_EMULATE_AVX512
    __asm__("" : "+v"(x));
#endif
    return x;
}

SB_INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}

/* These instructions return their second operand when either is NaN. */
SB_INLINE vf vf_at_least(vf x, vf low) {
    return _mm512_max_ps(low, x);
}

SB_INLINE vf vf_at_most(vf x, vf high) {
    return _mm512_min_ps(high, x);
}

SB_INLINE vd vd_fma(vd a, vd b, vd c) {
    return _mm512_fmadd_pd(a, b, c);
}

SB_INLINE vd vd_load_f32(const float *from) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}

SB_INLINE vf vf_load_bf16(const void *from) {
    return (vf)((vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}

SB_INLINE vf vf_load_quads(const uint8_t *from, ptrdiff_t stride) {
    __m512i quads = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)from));
    quads = _mm512_inserti32x4(quads, _mm_loadu_si128((const void *)(from + stride)), 1);
    quads = _mm512_inserti32x4(quads, _mm_loadu_si128((const void *)(from + 2 * stride)), 2);
    return (vf)_mm512_inserti32x4(quads, _mm_loadu_si128((const void *)(from + 3 * stride)), 3);
}

SB_INLINE vf vf_zip_low(vf a, vf b) {
    return (vf)_mm512_unpacklo_epi32((__m512i)a, (__m512i)b);
}

SB_INLINE vf vf_zip_high(vf a, vf b) {
    return (vf)_mm512_unpackhi_epi32((__m512i)a, (__m512i)b);
}

SB_INLINE vf vf_load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

SB_INLINE void vf_store_f16(void *to, vf x) {
    _mm256_storeu_si256(to, _mm512_maskz_cvtps_ph(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT));
}

SB_INLINE vi vi_load_i8(const void *from) {
    return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

SB_INLINE vu vu_lookup(const void *table, vu indices) {
    return (vu)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)),
                                   (__m512i)indices);
}

SB_INLINE vu vu_byte_codes(vu codes) {
    return codes;
}

#ifdef SB_HAVE_BF16_DOT
SB_INLINE vf vf_dot_bf16(vf x_pairs, vf w_pairs, vf sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)x_pairs, (__m512bh)w_pairs);
}
#endif

#ifdef SB_HAVE_VNNI
SB_INLINE vi vi_add_byte_products(vi sum, vu unsigned_bytes, vu signed_bytes) {
    return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

#include "kernels/x86/dot_by_quads.h"
#else
SB_INLINE vi16 vi16_multiply_bytes(vu unsigned_bytes, vu signed_bytes) {
    return (vi16)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

SB_INLINE vi vi_multiply_words(vi16 a, vi16 b) {
    return (vi)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

#include "kernels/x86/dot_by_pairs.h"
#endif

#endif
