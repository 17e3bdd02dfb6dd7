/* The kernels of layers that carry state from token to token. */
#ifndef SB_KERNELS_RECURRENCE_H
#define SB_KERNELS_RECURRENCE_H

#include "kernels/panel.h"

/* Added whenever a state decays. Without it, an element that nothing feeds would sink into the
 * subnormals and stay there, at a hundred cycles a step on some CPUs. Unlike a flush, it is free:
 * it turns a multiplication into an fma. */
#define SB_STATE_OFFSET 0x1p-56f

/* log(1 + e) = 2 atanh(t) for t = e / (2 + e). These are the terms of atanh(t) / t, last first. */
static const float sb_softplus_series[] = {1.0f / 15, 1.0f / 13, 1.0f / 11, 1.0f / 9,
                                           1.0f / 7,  1.0f / 5,  1.0f / 3,  1};

/* Something for each token: token t has values[t × stride] and what follows. */
typedef struct {
    const float *values;
    size_t stride;
} sb_series;

static inline const float *sb_series_at(sb_series series, size_t token) {
    return series.values + token * series.stride;
}

/* Some tokens of one sequence, applied to one panel of a head's state, [key_size][SB_PANEL]. Each
 * token decays the state, adds key × update to it, and reads it with its query. The update is
 * step × value. Under the delta rule, the value first loses what the state holds for that key. */
typedef struct {
    float *state; /* the memory after it is prefetched */
    size_t key_size, tokens;
    size_t columns; /* that have a value and an output; the others' values are 0 */
    bool delta_rule;
    sb_series queries, keys, values, decays, steps;
    float *y;
    size_t y_stride;
} sb_scan;

typedef struct {
    void (*softplus)(float *x, size_t count);

    /* y[c] = a chain over the taps of x[tap][c] × its weight in f32 panels, [channels, taps]. */
    void (*convolve)(float *y, const float *const *x, const float *panels, size_t taps,
                     size_t channels);

    void (*scan)(const sb_scan *scan); /* of one token or more */
} sb_recurrence_kernels;

/* The definitions. */
void sb_scalar_softplus(float *x, size_t count);
void sb_scalar_convolve(float *y, const float *const *x, const float *panels, size_t taps,
                        size_t channels);
void sb_scalar_scan(const sb_scan *scan);

enum { SB_MOST_TAPS = 16 };

#endif
