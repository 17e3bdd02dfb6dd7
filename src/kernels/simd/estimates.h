/* Quick f64 estimates of the functions that math/ defines by long series. Each is within 2^-38 of
 * the true value, relatively, or NaN for an argument that it leaves to the definition. They define
 * no bits: see elementary.h. Include a vec_<isa>.h first. */
#ifndef SB_KERNELS_SIMD_ESTIMATES_H
#define SB_KERNELS_SIMD_ESTIMATES_H

#include "base/util.h"
#include "math/derived.h"

#include <math.h>

/* Beside a vd, as wide as it. */
typedef uint64_t vd_bits __attribute__((vector_size(sizeof(vd))));

#define F64_SIGN (UINT64_C(1) << 63)
#define F64_ROUNDING_SHIFT 0x1.8p52 /* as SB_ROUNDING_SHIFT */
#define F64_LN2 0x1.62e42fefa39efp-1

SB_INLINE vd vd_splat(double value) {
    return value - (vd){0};
}

SB_INLINE vd vd_select(vd_bits mask, vd if_set, vd otherwise) {
    return (vd)(((vd_bits)if_set & mask) | ((vd_bits)otherwise & ~mask));
}

SB_INLINE vd vd_abs(vd x) {
    return (vd)((vd_bits)x & ~F64_SIGN);
}

/* These two keep a NaN. */
SB_INLINE vd vd_at_most(vd x, double high) {
    return vd_select((vd_bits)(x > high), vd_splat(high), x);
}

SB_INLINE vd vd_at_least(vd x, double low) {
    return vd_select((vd_bits)(x < low), vd_splat(low), x);
}

SB_INLINE vd negate_by_top_bit(vd x, vd_bits signs) {
    return (vd)((vd_bits)x ^ (signs & F64_SIGN));
}

SB_INLINE vd nan_unless(vd_bits mask, vd x) {
    return (vd)((vd_bits)x | ~mask);
}

/* Highest term first. The even and the odd terms make two chains, which halves the wait. */
SB_INLINE vd polynomial(vd x, const double *terms, size_t count) {
    vd square = x * x, sums[2] = {vd_splat(terms[0]), vd_splat(terms[1])};
    SB_UNROLL
    for (size_t i = 2; i + 1 < count; i += 2) {
        sums[0] = vd_fma(sums[0], square, vd_splat(terms[i]));
        sums[1] = vd_fma(sums[1], square, vd_splat(terms[i + 1]));
    }
    if (count % 2)
        return vd_fma(sums[1], x, vd_fma(sums[0], square, vd_splat(terms[count - 1])));
    return vd_fma(sums[0], x, sums[1]);
}

/* exp(x) - offset, for |x| <= 700. Near 0, an offset of 1 cancels exactly. */
SB_INLINE vd exp_less(vd x, double offset) {
    static const double series[] = {1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
                                    1.0 / 120,     1.0 / 24,     1.0 / 6,     1.0 / 2,    1};
    vd shifted = vd_fma(x, vd_splat(1 / F64_LN2), vd_splat(F64_ROUNDING_SHIFT + 1023));
    vd r = vd_fma(shifted - (F64_ROUNDING_SHIFT + 1023), vd_splat(-F64_LN2), x);
    vd scale = (vd)((vd_bits)shifted << 52);
    return vd_fma(polynomial(r, series, SB_COUNT(series)), r * scale, scale - offset);
}

/* Beyond this, exp rounds to an f32 zero or infinity. */
SB_INLINE vd clamp_exponent(vd x) {
    return vd_at_least(vd_at_most(x, 110), -110);
}

/* Within 2^-48, since a power multiplies the error. */
SB_INLINE vd estimate_log(vd x) {
    static const double series[] = {2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9,
                                    2.0 / 7,  2.0 / 5,  2.0 / 3,  2};
    /* x = m 2^e, with m between the square roots of 1/2 and 2 */
    vd_bits one = (vd_bits)vd_splat(1);
    vd_bits biased = ((vd_bits)x + (one - (vd_bits)vd_splat(0x1.6a09e667f3bcdp-1))) >> 52;
    vd m = (vd)((vd_bits)x - (biased << 52) + one);
    vd e = (vd)(biased | (vd_bits)vd_splat(F64_ROUNDING_SHIFT)) - (F64_ROUNDING_SHIFT + 1023);
    vd s = (m - 1) / (m + 1);
    vd y = vd_fma(polynomial(s * s, series, SB_COUNT(series)), s, e * F64_LN2);
    return nan_unless((vd_bits)(x > 0) & (vd_bits)(x < (double)INFINITY), y);
}

/* Near 0 these two follow their definitions, which keep the sign of a zero. */
SB_INLINE vd_bits is_near_zero(vd x) {
    return (vd_bits)(vd_abs(x) < (double)SB_TWO_TERMS_BELOW);
}

SB_INLINE vd estimate_log1p(vd x) {
    return vd_select(is_near_zero(x), x * (1 - x / 2), estimate_log(1 + x));
}

SB_INLINE vd estimate_expm1(vd x) {
    return vd_select(is_near_zero(x), x * (1 + x / 2), exp_less(clamp_exponent(x), 1));
}

SB_INLINE vd estimate_power(vd base, vd exponent) {
    vd shifted = exponent + F64_ROUNDING_SHIFT;
    vd_bits is_whole =
        (vd_bits)(shifted - F64_ROUNDING_SHIFT == exponent) & (vd_bits)(vd_abs(exponent) < 0x1p51);
    vd magnitude = exp_less(clamp_exponent(exponent * estimate_log(vd_abs(base))), 0);
    return nan_unless((vd_bits)(base > 0) | is_whole,
                      negate_by_top_bit(magnitude, (vd_bits)base & (vd_bits)shifted << 63));
}

SB_INLINE vd estimate_tanh(vd x) {
    vd e = exp_less(vd_at_most(2 * vd_abs(x), 40), 1);
    return negate_by_top_bit(e / (e + 2), (vd_bits)x);
}

SB_INLINE vd estimate_erf(vd x) {
    /* erf(a)/a in powers of a²/8 - 1, interpolated at the Chebyshev points for a up to 4 */
    static const double terms[] = {
        0x1.8e9121642c859p-20,  -0x1.33b8642c8590bp-18, 0x1.5577c590b215bp-18,
        -0x1.a825a6f4de9bep-17, 0x1.a76828a6f4dedp-15,  -0x1.0940f60b21642p-13,
        0x1.1e68cccfffffep-12,  -0x1.3d213039f4deap-11, 0x1.5338acabc8590p-10,
        -0x1.528fbca519bd2p-9,  0x1.3e0bf9134f4dcp-8,   -0x1.19f2a40b5121ap-7,
        0x1.d6364604f1c89p-7,   -0x1.7036e7f28849cp-6,  0x1.0ed52177d1d91p-5,
        -0x1.76e83f564daa9p-5,  0x1.ea97f22694c13p-5,   -0x1.3215da4640e20p-4,
        0x1.717efc7447fa9p-4,   -0x1.b92e95b233264p-4,  0x1.0dabaf0618bb5p-3,
        -0x1.69a0ccda54561p-3,  0x1.6a040781a49aap-2};
    vd a = vd_at_most(vd_abs(x), 4), u = vd_fma(a, a / 8, vd_splat(-1));
    return negate_by_top_bit(a * polynomial(u, terms, SB_COUNT(terms)), (vd_bits)x);
}

/* sin(a - n pi), where n = round(a/pi - phase) + phase, negated if that integer is odd. */
SB_INLINE vd reduced_sine(vd a, double phase) {
    static const double series[] = {1.0 / 355687428096000,
                                    -1.0 / 1307674368000,
                                    1.0 / 6227020800,
                                    -1.0 / 39916800,
                                    1.0 / 362880,
                                    -1.0 / 5040,
                                    1.0 / 120,
                                    -1.0 / 6,
                                    1};
    vd shifted = vd_fma(a, vd_splat(0x1.45f306dc9c883p-2), vd_splat(-phase)) + F64_ROUNDING_SHIFT;
    vd n = shifted - F64_ROUNDING_SHIFT + phase;
    vd r =
        vd_fma(n, vd_splat(-0x1.1a62633145c07p-53), vd_fma(n, vd_splat(-0x1.921fb54442d18p1), a));
    vd y =
        negate_by_top_bit(r * polynomial(r * r, series, SB_COUNT(series)), (vd_bits)shifted << 63);
    return nan_unless((vd_bits)(a <= 0x1p24), y);
}

SB_INLINE vd estimate_sin(vd x) {
    return negate_by_top_bit(reduced_sine(vd_abs(x), 0), (vd_bits)x);
}

SB_INLINE vd estimate_cos(vd x) {
    return -reduced_sine(vd_abs(x), 0.5);
}

#endif
