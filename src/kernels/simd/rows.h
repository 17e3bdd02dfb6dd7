/* The vector forms of scalar/rows.c. Include a vec_<isa>.h first. */
#ifndef SB_KERNELS_SIMD_ROWS_H
#define SB_KERNELS_SIMD_ROWS_H

#include "base/util.h"
#include "kernels/scalar/scalar.h"
#include "math/exp_constants.h"

#include <math.h>

enum { PARTIAL_VECTORS = SB_PARTIAL_SUMS / SB_LANES };

/* Returns how many elements it took. */
SB_INLINE size_t accumulate_whole_rounds(float *partial, const float *x, size_t count,
                                         bool square) {
    vf sums[PARTIAL_VECTORS];
    memcpy(sums, partial, sizeof sums);
    size_t i = 0;
    for (; i + SB_PARTIAL_SUMS <= count; i += SB_PARTIAL_SUMS) {
        SB_UNROLL
        for (size_t v = 0; v < PARTIAL_VECTORS; v++) {
            vf value = vf_load(x + i + v * SB_LANES);
            sums[v] = square ? vf_fma(value, value, sums[v]) : sums[v] + value;
        }
    }
    memcpy(partial, sums, sizeof sums);
    return i;
}

static void accumulate(float *partial, const float *x, size_t count) {
    size_t done = accumulate_whole_rounds(partial, x, count, false);
    sb_scalar_accumulate(partial, x + done, count - done);
}

static void accumulate_squares(float *partial, const float *x, size_t count) {
    size_t done = accumulate_whole_rounds(partial, x, count, true);
    sb_scalar_accumulate_squares(partial, x + done, count - done);
}

static float row_max(const float *x, size_t count) {
    if (count < SB_LANES)
        return sb_scalar_max(x, count);
    vf max = vf_load(x + count - SB_LANES); /* overlapping is harmless, and leaves no tail */
    vi unordered = max != max;              /* NOLINT(misc-redundant-expression) */
    for (size_t i = 0; i + SB_LANES < count; i += SB_LANES) {
        vf value = vf_load(x + i);
        unordered |= value != value; /* NOLINT(misc-redundant-expression) */
        max = vf_at_least(max, value);
    }
    float lanes[SB_LANES];
    vf_store(lanes, (vf)((vi)max | unordered));
    return sb_scalar_max(lanes, SB_LANES);
}

/* exp(x) = the result × 2^*exponent */
SB_INLINE vf exp_mantissa(vf x, vi *exponent) {
    vf shifted = vf_fma(x, vf_splat(SB_EXP_LOG2_E), vf_splat(SB_ROUNDING_SHIFT));
    vf n = shifted - SB_ROUNDING_SHIFT;
    vf r = vf_fma(n, vf_splat(-SB_EXP_LN2_LOW), vf_fma(n, vf_splat(-SB_EXP_LN2_HIGH), x));
    vf sum = vf_splat(sb_exp_series[0]);
    SB_UNROLL
    for (size_t i = 1; i < SB_COUNT(sb_exp_series); i++)
        sum = vf_fma(sum, r, vf_splat(sb_exp_series[i]));
    *exponent = (vi)((vu)shifted - sb_f32_bits(SB_ROUNDING_SHIFT));
    return sum;
}

SB_INLINE vf power_of_two(vi exponent) {
    return (vf)(((vu)exponent + 127) << 23);
}

SB_INLINE vf vf_exp(vf x) {
    vi n;
    x = vf_at_most(vf_at_least(x, vf_splat(SB_EXP_LOWEST)), vf_splat(SB_EXP_HIGHEST));
    vf mantissa = exp_mantissa(x, &n);
    return mantissa * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

SB_INLINE vf softmax_weight(vf x, float max) {
    vi n;
    /* exp(-45) is under the floor already, and stopping there keeps 2^n normal. */
    vf mantissa = exp_mantissa(vf_at_least(x - max, vf_splat(-45)), &n);
    vf weight = mantissa * power_of_two(n);
    return (vf)((vi)weight & ~(weight < SB_WEIGHT_FLOOR));
}

static void softmax_weights(float *y, const float *x, size_t count, float max) {
    size_t i = 0;
    for (; i + SB_LANES <= count; i += SB_LANES)
        vf_store(y + i, softmax_weight(vf_load(x + i), max));
    if (i < count) { /* most rows of attention have a tail, so it too is worth a vector */
        vf tail = vf_splat(max);
        memcpy(&tail, x + i, (count - i) * sizeof *x);
        tail = softmax_weight(tail, max);
        memcpy(y + i, &tail, (count - i) * sizeof *y);
    }
}

static void silu(float *x, size_t count) {
    for (; count >= SB_LANES; x += SB_LANES, count -= SB_LANES) {
        vf value = vf_load(x);
        vf_store(x, value / (1 + vf_exp(-value)));
    }
    sb_scalar_silu(x, count);
}

static void gelu_tanh(float *x, size_t count) {
    for (; count >= SB_LANES; x += SB_LANES, count -= SB_LANES) {
        vf value = vf_load(x);
        vf slope = vf_fma(value * value, vf_splat(SB_GELU_CUBIC), vf_splat(SB_GELU_LINEAR));
        vf_store(x, value / (1 + vf_exp(value * slope)));
    }
    sb_scalar_gelu_tanh(x, count);
}

static void sigmoid(float *x, size_t count) {
    for (; count >= SB_LANES; x += SB_LANES, count -= SB_LANES)
        vf_store(x, 1 / (1 + vf_exp(-vf_load(x))));
    sb_scalar_sigmoid(x, count);
}

static void clamped_swiglu(float *gate, const float *up, size_t count, float limit, float alpha) {
    vf most = vf_splat(limit);
    for (; count >= SB_LANES; gate += SB_LANES, up += SB_LANES, count -= SB_LANES) {
        vf capped = vf_at_most(vf_load(gate), most);
        vf clamped = vf_at_most(vf_at_least(vf_load(up), -most), most);
        vf_store(gate, capped / (1 + vf_exp(-capped * alpha)) * (clamped + 1));
    }
    sb_scalar_clamped_swiglu(gate, up, count, limit, alpha);
}

static void narrow_to_f16(uint16_t *y, const float *x, size_t count) {
    vf limit = vf_splat(SB_F16_MAX);
    for (; count >= SB_LANES; x += SB_LANES, y += SB_LANES, count -= SB_LANES)
        vf_store_f16(y, vf_at_most(vf_at_least(vf_load(x), -limit), limit));
    sb_scalar_narrow_to_f16(y, x, count);
}

static void install_rows(sb_kernels *kernels) {
    kernels->accumulate = accumulate;
    kernels->accumulate_squares = accumulate_squares;
    kernels->max = row_max;
    kernels->softmax_weights = softmax_weights;
    kernels->silu = silu;
    kernels->gelu_tanh = gelu_tanh;
    kernels->sigmoid = sigmoid;
    kernels->clamped_swiglu = clamped_swiglu;
    kernels->narrow_to_f16 = narrow_to_f16;
}

#endif
