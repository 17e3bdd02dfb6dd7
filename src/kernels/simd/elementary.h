/* The vector forms of scalar/elementary.c. Include a vec_<isa>.h first.
 *
 * Most of these functions are defined by a long f64 series, rounded once to f32. The series and a
 * quick estimate both lie close to the true value, and so within a known margin of each other. If
 * both ends of that margin round to one f32, so does the series. Otherwise, for about one value in
 * 700, the definition is asked. */
#ifndef SB_KERNELS_SIMD_ELEMENTARY_H
#define SB_KERNELS_SIMD_ELEMENTARY_H

#include "kernels/simd/estimates.h"
#include "kernels/simd/rows.h"

/* Relative. The estimates err by 2^-38, and the definitions by 2^-35: expm1 near 2^-18, and sin and
 * cos near their zeros. */
#define ESTIMATE_MARGIN 0x1p-34

enum { DOUBLE_LANES = SB_LANES / 2, ESTIMATE_RUN = 64 };

typedef float vf_half __attribute__((vector_size(sizeof(vf) / 2)));

/* It has two arguments, but goes the way of the others. */
#define FUNCTION_POWER SB_ELEMENTARY_COUNT

SB_INLINE vd estimate(sb_elementary function, const float *x, const float *exponents, size_t i) {
    vd value = vd_load_f32(x + i);
    return function == SB_ELEMENTARY_LOG     ? estimate_log(value)
           : function == SB_ELEMENTARY_SIN   ? estimate_sin(value)
           : function == SB_ELEMENTARY_COS   ? estimate_cos(value)
           : function == SB_ELEMENTARY_TANH  ? estimate_tanh(value)
           : function == SB_ELEMENTARY_ERF   ? estimate_erf(value)
           : function == SB_ELEMENTARY_EXPM1 ? estimate_expm1(value)
           : function == SB_ELEMENTARY_LOG1P ? estimate_log1p(value)
                                             : estimate_power(value, vd_load_f32(exponents + i));
}

SB_INLINE void store_rounded(float *to, vd value) {
    vf_half rounded = __builtin_convertvector(value, vf_half);
    memcpy(to, &rounded, sizeof rounded);
}

SB_INLINE void ask_definition(sb_elementary function, float *x, const float *exponents,
                              size_t first, size_t count) {
    if (function == FUNCTION_POWER)
        sb_scalar_power(x + first, exponents + first, count);
    else
        sb_scalar_apply(function, x + first, count);
}

/* Of up to ESTIMATE_RUN values from `first` on, in whole vectors. */
SB_INLINE void apply_to_run(sb_elementary function, float *x, const float *exponents, size_t first,
                            size_t count) {
    float inner[ESTIMATE_RUN], outer[ESTIMATE_RUN];
    for (size_t i = 0; i < count; i += DOUBLE_LANES) {
        vd value = estimate(function, x, exponents, first + i);
        store_rounded(inner + i, value * (1 - ESTIMATE_MARGIN));
        store_rounded(outer + i, value * (1 + ESTIMATE_MARGIN));
    }
    vi doubts = {0};
    for (size_t i = 0; i < count; i += SB_LANES) {
        vi doubt = vf_load(inner + i) != vf_load(outer + i);
        vi kept = (vi)vf_load(x + first + i) & doubt;
        vf_store(x + first + i, (vf)(kept | ((vi)vf_load(inner + i) & ~doubt)));
        doubts |= doubt;
    }
    int32_t any = 0;
    for (size_t lane = 0; lane < SB_LANES; lane++)
        any |= doubts[lane];
    for (size_t i = 0; any && i < count; i++)
        if (inner[i] != outer[i])
            ask_definition(function, x, exponents, first + i, 1);
}

SB_INLINE void apply_by_estimate(sb_elementary function, float *x, const float *exponents,
                                 size_t count) {
    size_t whole = count - count % SB_LANES;
    for (size_t first = 0; first < whole; first += ESTIMATE_RUN)
        apply_to_run(function, x, exponents, first, SB_MIN((size_t)ESTIMATE_RUN, whole - first));
    ask_definition(function, x, exponents, whole, count - whole);
}

static void apply_exp(float *x, size_t count) {
    for (; count >= SB_LANES; x += SB_LANES, count -= SB_LANES)
        vf_store(x, vf_exp(vf_load(x)));
    sb_scalar_apply(SB_ELEMENTARY_EXP, x, count);
}

static void apply_function(sb_elementary function, float *x, size_t count) {
#define BY_ESTIMATE(constant)                                                                      \
    case constant:                                                                                 \
        apply_by_estimate(constant, x, NULL, count);                                               \
        break;
    switch (function) {
        BY_ESTIMATE(SB_ELEMENTARY_LOG)
        BY_ESTIMATE(SB_ELEMENTARY_SIN)
        BY_ESTIMATE(SB_ELEMENTARY_COS)
        BY_ESTIMATE(SB_ELEMENTARY_TANH)
        BY_ESTIMATE(SB_ELEMENTARY_ERF)
        BY_ESTIMATE(SB_ELEMENTARY_EXPM1)
        BY_ESTIMATE(SB_ELEMENTARY_LOG1P)
    case SB_ELEMENTARY_EXP:
        apply_exp(x, count);
        break;
    default: /* the square root, which compilers vectorise */
        for (size_t i = 0; i < count; i++)
            x[i] = sqrtf(x[i]);
    }
#undef BY_ESTIMATE
}

static void raise_to_powers(float *x, const float *exponents, size_t count) {
    apply_by_estimate(FUNCTION_POWER, x, exponents, count);
}

static void gelu_erf(float *x, size_t count) {
    float erfs[4 * ESTIMATE_RUN];
    for (size_t run; count; x += run, count -= run) {
        run = SB_MIN(count, SB_COUNT(erfs));
        for (size_t i = 0; i < run; i++)
            erfs[i] = x[i] * SB_SQRT_HALF;
        apply_function(SB_ELEMENTARY_ERF, erfs, run);
        for (size_t i = 0; i < run; i++)
            x[i] = 0.5f * x[i] * (1 + erfs[i]);
    }
}

SB_INLINE vf size_within_normal_tail(vf x) {
    return vf_at_most((vf)((vu)x & ~SB_F32_SIGN), vf_splat(SB_NORMAL_TAIL_END));
}

/* In two passes, since one chain through both polynomials is too long for a core to overlap. */
static void gelu_erf_f32(float *x, size_t count) {
    vf logs[16];
    for (size_t run; (run = SB_MIN(count / SB_LANES, SB_COUNT(logs))); count -= run * SB_LANES) {
        for (size_t v = 0; v < run; v++) {
            vf a = size_within_normal_tail(vf_load(x + v * SB_LANES));
            logs[v] = vf_splat(sb_log_normal_tail[0]);
            SB_UNROLL
            for (size_t k = 1; k < SB_COUNT(sb_log_normal_tail); k++)
                logs[v] = vf_fma(logs[v], a, vf_splat(sb_log_normal_tail[k]));
        }
        for (size_t v = 0; v < run; v++, x += SB_LANES) {
            vi n;
            vf value = vf_load(x), a = size_within_normal_tail(value);
            vf mantissa = exp_mantissa(logs[v], &n);
            vi tail = (vi)(mantissa * power_of_two(n)) & (a < SB_NORMAL_TAIL_END);
            vu is_negative = (vu)SB_IS_BELOW_ZERO((vu)value);
            vf_store(x, vf_fma(-a, (vf)tail, (vf)((vu)value & ~is_negative)));
        }
    }
    sb_scalar_gelu_erf_f32(x, count);
}

static void install_elementary(sb_kernels *kernels) {
    kernels->apply = apply_function;
    kernels->power = raise_to_powers;
    kernels->gelu_erf = gelu_erf;
    kernels->gelu_erf_f32 = gelu_erf_f32;
}

#endif
