#include "kernels/scalar/scalar.h"

#include "math/exp_constants.h"
#include "math/float_bits.h"
#include "math/functions.h"

#include <math.h>

void sb_scalar_accumulate(float *partial, const float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        partial[i % SB_PARTIAL_SUMS] += x[i];
}

void sb_scalar_accumulate_squares(float *partial, const float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        partial[i % SB_PARTIAL_SUMS] = fmaf(x[i], x[i], partial[i % SB_PARTIAL_SUMS]);
}

float sb_scalar_max(const float *x, size_t count) {
    float max = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (isnan(x[i]))
            return NAN;
        max = x[i] > max ? x[i] : max;
    }
    return max + 0.0f; /* or the sign of a zero would depend on the order */
}

void sb_scalar_softmax_weights(float *y, const float *x, size_t count, float max) {
    for (size_t i = 0; i < count; i++) {
        float weight = sb_exp(x[i] - max);
        y[i] = weight < SB_WEIGHT_FLOOR ? 0 : weight;
    }
}

void sb_scalar_silu(float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        x[i] = x[i] / (1 + sb_exp(-x[i]));
}

/* (1 + tanh u) / 2 = 1 / (1 + exp(-2u)) */
void sb_scalar_gelu_tanh(float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        x[i] = x[i] / (1 + sb_exp(x[i] * fmaf(x[i] * x[i], SB_GELU_CUBIC, SB_GELU_LINEAR)));
}

void sb_scalar_sigmoid(float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        x[i] = 1 / (1 + sb_exp(-x[i]));
}

void sb_scalar_clamped_swiglu(float *gate, const float *up, size_t count, float limit,
                              float alpha) {
    for (size_t i = 0; i < count; i++) {
        float capped = sb_clamp(gate[i], -INFINITY, limit);
        gate[i] = capped / (1 + sb_exp(-capped * alpha)) * (sb_clamp(up[i], -limit, limit) + 1);
    }
}

void sb_scalar_narrow_to_f16(uint16_t *y, const float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        y[i] = sb_f16_from_f32(sb_clamp(x[i], -SB_F16_MAX, SB_F16_MAX));
}
