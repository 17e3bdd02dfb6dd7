#include "math/derived.h"

#include "math/functions.h"

#include <math.h>
#include <stdbool.h>

float sb_expm1(float x) {
    double wide = (double)x;
    return (float)(fabsf(x) < SB_TWO_TERMS_BELOW ? wide * (1 + wide / 2) : sb_exp_f64(wide) - 1);
}

float sb_log1p(float x) {
    double wide = (double)x;
    return (float)(fabsf(x) < SB_TWO_TERMS_BELOW ? wide * (1 - wide / 2) : sb_log_f64(1 + wide));
}

float sb_signed_pow(float base, float exponent) {
    if (exponent == 0 || base == 1 || (base == -1 && isinf(exponent)))
        return 1;
    bool is_whole = floorf(exponent) == exponent;
    if (base < 0 && !isinf(base) && !is_whole)
        return NAN;
    bool is_odd = is_whole && floorf(exponent / 2) != exponent / 2;
    float magnitude = sb_pow(fabsf(base), exponent);
    return is_odd ? copysignf(magnitude, base) : magnitude;
}
