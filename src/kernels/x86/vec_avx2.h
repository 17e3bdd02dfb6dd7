/* Define SB_HAVE_VNNI first to use AVX-VNNI. */
#ifndef SB_KERNELS_X86_VEC_AVX2_H
#define SB_KERNELS_X86_VEC_AVX2_H

#include <immintrin.h>

#define SB_LANES 8
#include "kernels/simd/vector.h"

enum { SB_ACCUMULATORS = 12, SB_WIDEN_FROM_ROWS = 10 };
enum { SB_DOT_ROWS = 2, SB_DOT_VECTORS = 4 };

SB_INLINE vu vu_pin(vu x) {
    __asm__("" : "+x"(x));
    return x;
}

SB_INLINE vf vf_fma(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}

/* These instructions return their second operand when either is NaN. */
SB_INLINE vf vf_at_least(vf x, vf low) {
    return _mm256_max_ps(low, x);
}

SB_INLINE vf vf_at_most(vf x, vf high) {
    return _mm256_min_ps(high, x);
}

SB_INLINE vd vd_fma(vd a, vd b, vd c) {
    return _mm256_fmadd_pd(a, b, c);
}

SB_INLINE vd vd_load_f32(const float *from) {
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
}

SB_INLINE vf vf_load_bf16(const void *from) {
    return (vf)((vu)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
}

SB_INLINE vf vf_load_quads(const uint8_t *from, ptrdiff_t stride) {
    return (vf)_mm256_loadu2_m128i((const void *)(from + stride), (const void *)from);
}

SB_INLINE vf vf_zip_low(vf a, vf b) {
    return (vf)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
}

SB_INLINE vf vf_zip_high(vf a, vf b) {
    return (vf)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
}

SB_INLINE vf vf_load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

SB_INLINE void vf_store_f16(void *to, vf x) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

SB_INLINE vi vi_load_i8(const void *from) {
    return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

SB_INLINE vu vu_lookup(const void *table, vu indices) {
    return (vu)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)),
                                   (__m256i)indices);
}

SB_INLINE vu vu_byte_codes(vu codes) {
    return codes;
}

#ifdef SB_HAVE_VNNI
SB_INLINE vi vi_add_byte_products(vi sum, vu unsigned_bytes, vu signed_bytes) {
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)unsigned_bytes,
                                       (__m256i)signed_bytes);
}

#include "kernels/x86/dot_by_quads.h"
#else
SB_INLINE vi16 vi16_multiply_bytes(vu unsigned_bytes, vu signed_bytes) {
    return (vi16)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

SB_INLINE vi vi_multiply_words(vi16 a, vi16 b) {
    return (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#define SB_CROSS_FROM_ROWS 24
#include "kernels/x86/dot_by_pairs.h"
#endif

#endif
