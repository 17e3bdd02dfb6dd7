/* Plain C for the one intrinsic of AVX-VNNI that the kernels use. See avx512.h. */
#ifndef SB_TESTS_EMULATION_AVX_VNNI_H
#define SB_TESTS_EMULATION_AVX_VNNI_H

#include <immintrin.h>
#include <stdint.h>

typedef union {
    __m256i integers;
    uint32_t u32[8];
    uint8_t u8[32];
    int8_t i8[32];
} ymm;

static __attribute__((unused, noinline)) __m256i emulate_dpbusd(__m256i start, __m256i a,
                                                                __m256i b) {
    ymm sum = {start}, unsigned_bytes = {a}, signed_bytes = {b};
    for (int i = 0; i < 32; i++)
        sum.u32[i / 4] += (uint32_t)(unsigned_bytes.u8[i] * signed_bytes.i8[i]);
    return sum.integers;
}

#define _mm256_dpbusd_avx_epi32 emulate_dpbusd

#endif
