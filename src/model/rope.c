#include "model/rope.h"

#include "base/error.h"
#include "base/util.h"
#include "math/functions.h"
#include "model/config.h"

#include <math.h>

#define TWO_PI 6.283185307179586

/* Short waves stay, long ones are stretched by the factor, and those between are blended. */
static float scale_llama3(const sb_rope_config *rope, float frequency) {
    float context = (float)rope->original_context;
    float wavelength = (float)TWO_PI / frequency;
    if (wavelength < context / rope->high_factor)
        return frequency;
    if (wavelength > context / rope->low_factor)
        return frequency / rope->factor;
    float blend =
        (context / wavelength - rope->low_factor) / (rope->high_factor - rope->low_factor);
    return (1 - blend) * frequency / rope->factor + blend * frequency;
}

/* The index, as a real, of the pair that turns this many times within the original context. */
static double yarn_index(const sb_rope_config *rope, float turns) {
    return rope->size * sb_log_f64(rope->original_context / (TWO_PI * (double)turns)) /
           (2 * sb_log_f64((double)rope->theta));
}

static float scale_yarn(const sb_rope_config *rope, uint32_t i, float frequency) {
    double low = yarn_index(rope, rope->beta_fast);
    double high = yarn_index(rope, rope->beta_slow);
    if (rope->truncate) {
        low = floor(low);
        high = ceil(high);
    }
    low = SB_MAX(low, 0);
    high = SB_MIN(high, rope->size - 1);
    if (low == high)
        high += 0.001;
    double position = (i - low) / (high - low);
    float blend = (float)SB_MIN(SB_MAX(position, 0), 1);
    return blend * (frequency / rope->factor) + (1 - blend) * frequency;
}

double sb_rope_yarn_magnitude(float factor, float weight) {
    return factor <= 1 ? 1 : 0.1 * (double)weight * sb_log_f64((double)factor) + 1;
}

float sb_rope_long_magnitude(float factor, uint32_t original_context) {
    return factor <= 1 ? 1
                       : (float)sqrt(1 + sb_log_f64((double)factor) / sb_log_f64(original_context));
}

void sb_rope_frequencies(const sb_rope_config *rope, float *frequencies) {
    for (uint32_t i = 0; i < rope->size / 2; i++) {
        float frequency = 1 / sb_pow(rope->theta, (float)(2 * i) / (float)rope->size);
        if (rope->scaling == SB_ROPE_LINEAR)
            frequency /= rope->factor;
        else if (rope->scaling == SB_ROPE_LLAMA3)
            frequency = scale_llama3(rope, frequency);
        else if (rope->scaling == SB_ROPE_YARN)
            frequency = scale_yarn(rope, i, frequency);
        frequencies[i] = rope->divisor_count ? frequency / rope->divisors[i] : frequency;
        if (i + rope->still_pairs >= rope->size / 2)
            frequencies[i] = 0;
    }
}

sb_status sb_rope_check(const sb_rope_config *rope, sb_error *error) {
    if (rope->size % 2)
        return SB_FAIL(error, SB_ERR_FORMAT, "RoPE needs an even head size, not %u", rope->size);
    if (rope->divisor_count && rope->divisor_count != rope->size / 2)
        return SB_FAIL(error, SB_ERR_FORMAT, "RoPE has %u frequencies, but %u factors for them",
                       rope->size / 2, rope->divisor_count);
    SB_TRY(sb_check_above("RoPE base", rope->theta, 1, error));
    if (rope->scaling != SB_ROPE_UNSCALED && rope->scaling != SB_ROPE_LONG)
        SB_TRY(sb_check_above("RoPE factor", rope->factor, 0, error));
    if (rope->scaling == SB_ROPE_LLAMA3 || rope->scaling == SB_ROPE_YARN)
        SB_TRY(sb_check_size("RoPE's original context", rope->original_context, SB_MAX_CONTEXT,
                             error));
    if (rope->scaling == SB_ROPE_LLAMA3) {
        SB_TRY(sb_check_above("RoPE's low_freq_factor", rope->low_factor, 0, error));
        SB_TRY(sb_check_above("RoPE's high_freq_factor", rope->high_factor, 0, error));
    }
    if (rope->scaling == SB_ROPE_YARN) {
        SB_TRY(sb_check_above("RoPE's beta_fast", rope->beta_fast, 0, error));
        SB_TRY(sb_check_above("RoPE's beta_slow", rope->beta_slow, 0, error));
    }
    SB_TRY(sb_check_above("RoPE's attention factor", sb_rope_magnitude(rope), 0, error));
    float frequencies[SB_MAX_HEAD_SIZE / 2];
    sb_rope_frequencies(rope, frequencies);
    for (uint32_t i = 0; i + rope->still_pairs < rope->size / 2; i++)
        SB_TRY(sb_check_above("RoPE frequency, after scaling,", frequencies[i], 0, error));
    return SB_OK;
}
