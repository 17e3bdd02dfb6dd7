/* Plain C for the few AVX-512 intrinsics that the kernels use, after the instructions' published
 * definitions. With -DSB_EMULATE_AVX512=ON it is included before each AVX-512 file, so that an AVX2
 * machine can run those kernels' logic, 16 lanes wide. It proves nothing about real hardware. */
#ifndef SB_TESTS_EMULATION_AVX512_H
#define SB_TESTS_EMULATION_AVX512_H

#include "avx_vnni.h"
#include "math/float_bits.h"

#include <immintrin.h>
#include <math.h>

typedef union {
    __m512 floats;
    __m512d doubles;
    __m512i integers;
    __m512bh pairs;
    __m256 float_halves[2];
    __m256d double_halves[2];
    __m256i halves[2];
    __m128i quarters[4];
    float f32[16];
    uint32_t u32[16];
    uint16_t u16[32];
} zmm;

#define EMULATED static __attribute__((unused, noinline))

EMULATED __m512 emulate_fmadd(zmm a, zmm b, zmm c) {
    for (int h = 0; h < 2; h++)
        c.float_halves[h] =
            _mm256_fmadd_ps(a.float_halves[h], b.float_halves[h], c.float_halves[h]);
    return c.floats;
}

EMULATED __m512d emulate_fmadd_pd(zmm a, zmm b, zmm c) {
    for (int h = 0; h < 2; h++)
        c.double_halves[h] =
            _mm256_fmadd_pd(a.double_halves[h], b.double_halves[h], c.double_halves[h]);
    return c.doubles;
}

EMULATED __m512i emulate_cvtepu16(zmm a) {
    zmm wide;
    for (int i = 0; i < 16; i++)
        wide.u32[i] = a.u16[i];
    return wide.integers;
}

EMULATED __m512i emulate_insert(zmm a, __m128i quarter, int place) {
    a.quarters[place] = quarter;
    return a.integers;
}

EMULATED __m512 emulate_pick(zmm a, zmm b, bool larger) {
    for (int i = 0; i < 16; i++)
        b.f32[i] = (larger ? a.f32[i] > b.f32[i] : a.f32[i] < b.f32[i]) ? a.f32[i] : b.f32[i];
    return b.floats;
}

EMULATED __m512 emulate_cvtph(zmm a) {
    return (zmm){.float_halves = {_mm256_cvtph_ps(a.quarters[0]), _mm256_cvtph_ps(a.quarters[1])}}
        .floats;
}

EMULATED __m256i emulate_cvtps(zmm a) {
    return _mm256_set_m128i(_mm256_cvtps_ph(a.float_halves[1], _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(a.float_halves[0], _MM_FROUND_TO_NEAREST_INT));
}

EMULATED __m512i emulate_cvtepi8(__m128i a) {
    return (zmm){.halves = {_mm256_cvtepi8_epi32(a), _mm256_cvtepi8_epi32(_mm_srli_si128(a, 8))}}
        .integers;
}

EMULATED __m512i emulate_wide_dpbusd(zmm sum, zmm a, zmm b) {
    for (int h = 0; h < 2; h++)
        sum.halves[h] = emulate_dpbusd(sum.halves[h], a.halves[h], b.halves[h]);
    return sum.integers;
}

EMULATED float flushed(float value) {
    return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value;
}

/* The odd element first, and subnormal inputs and results are zero. */
EMULATED __m512 emulate_dpbf16(zmm sum, zmm a, zmm b) {
    for (int i = 0; i < 32; i++)
        sum.f32[i / 2] =
            flushed(fmaf(flushed(sb_bf16_to_f32(a.u16[i ^ 1])),
                         flushed(sb_bf16_to_f32(b.u16[i ^ 1])), flushed(sum.f32[i / 2])));
    return sum.floats;
}

#define FLOATS(x) ((zmm){.floats = (x)})
#define DOUBLES(x) ((zmm){.doubles = (x)})
#define INTEGERS(x) ((zmm){.integers = (x)})
#define BY_HALVES(operation, a, b)                                                                 \
    ((zmm){.halves = {operation(INTEGERS(a).halves[0], INTEGERS(b).halves[0]),                     \
                      operation(INTEGERS(a).halves[1], INTEGERS(b).halves[1])}}                    \
         .integers)

#undef _mm512_inserti32x4
#undef _mm512_maskz_cvtps_ph
#define _mm512_fmadd_ps(a, b, c) emulate_fmadd(FLOATS(a), FLOATS(b), FLOATS(c))
#define _mm512_fmadd_pd(a, b, c) emulate_fmadd_pd(DOUBLES(a), DOUBLES(b), DOUBLES(c))
#define _mm512_cvtps_pd(a) __builtin_convertvector(a, __m512d)
#define _mm512_cvtepu16_epi32(a) emulate_cvtepu16((zmm){.halves = {a}})
#define _mm512_inserti32x4(a, b, place) emulate_insert(INTEGERS(a), b, place)
#define _mm512_unpacklo_epi32(a, b) BY_HALVES(_mm256_unpacklo_epi32, a, b)
#define _mm512_unpackhi_epi32(a, b) BY_HALVES(_mm256_unpackhi_epi32, a, b)
#define _mm512_max_ps(a, b) emulate_pick(FLOATS(a), FLOATS(b), true)
#define _mm512_min_ps(a, b) emulate_pick(FLOATS(a), FLOATS(b), false)
#define _mm512_cvtph_ps(a) emulate_cvtph((zmm){.halves = {a}})
#define _mm512_maskz_cvtps_ph(all_lanes, a, nearest) emulate_cvtps(FLOATS(a))
#define _mm512_cvtepi8_epi32(a) emulate_cvtepi8(a)
#define _mm512_broadcast_i32x4(a) ((zmm){.quarters = {a, a, a, a}}.integers)
#define _mm512_shuffle_epi8(a, b) BY_HALVES(_mm256_shuffle_epi8, a, b)
#define _mm512_maddubs_epi16(a, b) BY_HALVES(_mm256_maddubs_epi16, a, b)
#define _mm512_madd_epi16(a, b) BY_HALVES(_mm256_madd_epi16, a, b)
#define _mm512_dpbusd_epi32(sum, a, b) emulate_wide_dpbusd(INTEGERS(sum), INTEGERS(a), INTEGERS(b))
#define _mm512_dpbf16_ps(sum, a, b)                                                                \
    emulate_dpbf16(FLOATS(sum), (zmm){.pairs = (a)}, (zmm){.pairs = (b)})

#endif
