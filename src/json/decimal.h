/* Floats as text, whatever the locale and the caller's floating-point mode. */
#ifndef SB_JSON_DECIMAL_H
#define SB_JSON_DECIMAL_H

#include "base/buffer.h"

/* As Python's repr: few digits that read back exactly ("0.1", "1.0", "1e+20", "inf"). */
void sb_decimal_append(sb_buffer *buffer, double value);

/* The double with the fewest digits that rounds to `value`: what to store in JSON for an f32. */
double sb_decimal_widen(float value);

#endif
