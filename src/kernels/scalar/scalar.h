/* Definitions that vector kernels also call, for the elements after their last whole vector. */
#ifndef SB_KERNELS_SCALAR_SCALAR_H
#define SB_KERNELS_SCALAR_SCALAR_H

#include "kernels/kernels.h"
#include "math/float_bits.h"

/* x < 0, for the bits of a float or of a vector: they lie after those of -0, up to -infinity's. */
#define SB_IS_BELOW_ZERO(bits) ((bits) - (SB_F32_SIGN + 1) < SB_F32_INFINITY)

/* clang 14 makes x < 0 ? 0 : x a maximum on Arm and on GPUs, which turns -0 into +0. */
static inline float sb_relu(float x) {
    return SB_IS_BELOW_ZERO(sb_f32_bits(x)) ? 0 : x;
}

void sb_scalar_accumulate(float *partial, const float *x, size_t count);
void sb_scalar_accumulate_squares(float *partial, const float *x, size_t count);
float sb_scalar_max(const float *x, size_t count);
void sb_scalar_softmax_weights(float *y, const float *x, size_t count, float max);
void sb_scalar_silu(float *x, size_t count);
void sb_scalar_gelu_tanh(float *x, size_t count);
void sb_scalar_sigmoid(float *x, size_t count);
void sb_scalar_clamped_swiglu(float *gate, const float *up, size_t count, float limit, float alpha);
void sb_scalar_narrow_to_f16(uint16_t *y, const float *x, size_t count);

void sb_scalar_multiply_unpacked(const sb_unpacked_tile *tile);
void sb_scalar_multiply_strips(const sb_strip_tile *tile);
void sb_scalar_apply(sb_elementary function, float *x, size_t count);
void sb_scalar_power(float *x, const float *exponents, size_t count);
void sb_scalar_gelu_erf(float *x, size_t count);
void sb_scalar_gelu_erf_f32(float *x, size_t count);

#endif
