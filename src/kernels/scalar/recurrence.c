#include "kernels/recurrence.h"

#include "base/util.h"
#include "kernels/scalar/scalar.h"

#include <math.h>

void sb_scalar_softplus(float *x, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float e = -fabsf(x[i]);
        sb_scalar_softmax_weights(&e, &e, 1, 0);
        float t = e / (2 + e), sum = sb_softplus_series[0];
        for (size_t k = 1; k < SB_COUNT(sb_softplus_series); k++)
            sum = fmaf(sum, t * t, sb_softplus_series[k]);
        x[i] = fmaf(t + t, sum, x[i] > 0 ? x[i] : 0);
    }
}

void sb_scalar_convolve(float *y, const float *const *x, const float *panels, size_t taps,
                        size_t channels) {
    for (size_t c = 0; c < channels; c++) {
        const float *weights = panels + c / SB_PANEL * SB_PANEL * taps + c % SB_PANEL;
        float sum = 0;
        for (size_t tap = 0; tap < taps; tap++)
            sum = fmaf(x[tap][c], weights[tap * SB_PANEL], sum);
        y[c] = sum;
    }
}

static float read_column(const float *column, const float *with, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum = fmaf(with[i], column[i * SB_PANEL], sum);
    return sum;
}

static void advance_column(const sb_scan *scan, size_t token, size_t j) {
    const float *key = sb_series_at(scan->keys, token);
    float *column = scan->state + j, decay = *sb_series_at(scan->decays, token);
    float value = j < scan->columns ? sb_series_at(scan->values, token)[j] : 0;
    if (scan->delta_rule)
        value = fmaf(-decay, read_column(column, key, scan->key_size), value);
    float update = *sb_series_at(scan->steps, token) * value;
    for (size_t i = 0; i < scan->key_size; i++)
        column[i * SB_PANEL] =
            fmaf(key[i], update, fmaf(decay, column[i * SB_PANEL], SB_STATE_OFFSET));
    if (j < scan->columns)
        scan->y[token * scan->y_stride + j] =
            read_column(column, sb_series_at(scan->queries, token), scan->key_size);
}

void sb_scalar_scan(const sb_scan *scan) {
    for (size_t token = 0; token < scan->tokens; token++)
        for (size_t j = 0; j < SB_PANEL; j++)
            advance_column(scan, token, j);
}
