#include "json/decimal.h"

#include "base/fpenv.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* printf and strtod agree on the locale's decimal point, and it never reaches the result. */
enum { TEXT_SIZE = 48 };

/* The significant digits of a finite value, and the power of ten of the first. */
static int shortest_digits(double value, char digits[TEXT_SIZE], int *exponent) {
    char text[TEXT_SIZE];
    for (int count = fabs(value) < DBL_MIN ? 1 : DBL_DIG; count <= DBL_DECIMAL_DIG; count++) {
        snprintf(text, sizeof text, "%.*e", count - 1, value);
        if (strtod(text, NULL) == value)
            break;
    }
    int count = 0;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9')
            digits[count++] = *at;
    while (count > 1 && digits[count - 1] == '0')
        count--;
    digits[count] = '\0';
    *exponent = (int)strtol(at + 1, NULL, 10);
    return count;
}

void sb_decimal_append(sb_buffer *buffer, double value) {
    static const char zeros[] = "0000000000000000";
    if (signbit(value) && !isnan(value))
        sb_buffer_append_byte(buffer, '-');
    if (!isfinite(value)) {
        sb_buffer_append_text(buffer, isnan(value) ? "nan" : "inf");
        return;
    }
    char digits[TEXT_SIZE];
    int exponent;
    sb_fpenv saved = sb_fpenv_enter();
    int count = shortest_digits(value, digits, &exponent);
    sb_fpenv_leave(saved);
    if (exponent < -4 || exponent >= 16)
        sb_buffer_printf(buffer, "%.1s%s%se%+03d", digits, count > 1 ? "." : "", digits + 1,
                         exponent);
    else if (exponent < 0)
        sb_buffer_printf(buffer, "0.%.*s%s", -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        sb_buffer_printf(buffer, "%s%.*s.0", digits, exponent + 1 - count, zeros);
    else
        sb_buffer_printf(buffer, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
}

static __attribute__((noinline)) double widen(float value) {
    for (int count = FLT_DIG; count <= FLT_DECIMAL_DIG && isfinite(value); count++) {
        char text[TEXT_SIZE];
        snprintf(text, sizeof text, "%.*e", count - 1, (double)value);
        /* Readers parse to f32 directly or by way of a double, and both must get it back. */
        double wide = strtod(text, NULL);
        if ((float)wide == value && strtof(text, NULL) == value)
            return wide;
    }
    return (double)value;
}

double sb_decimal_widen(float value) {
    sb_fpenv saved = sb_fpenv_enter();
    volatile double wide = widen(value);
    sb_fpenv_leave(saved);
    return wide;
}
