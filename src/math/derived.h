/* Functions that no model needs, but callers of samebits/ops.h do. They are made of those in
 * functions.h. */
#ifndef SB_MATH_DERIVED_H
#define SB_MATH_DERIVED_H

/* Above this, what f64 loses to cancellation lies far below an f32's last bit. Under it, so does
 * the third term of the series. */
#define SB_TWO_TERMS_BELOW 0x1p-18f

float sb_expm1(float x);
float sb_log1p(float x);

/* sb_pow() for any base, with the special cases of C's pow(). */
float sb_signed_pow(float base, float exponent);

#endif
