/* The vector forms of scalar/recurrence.c. Include a vec_<isa>.h first. */
#ifndef SB_KERNELS_SIMD_RECURRENCE_H
#define SB_KERNELS_SIMD_RECURRENCE_H

#include "kernels/simd/rows.h"

static void softplus(float *x, size_t count) {
    for (; count >= SB_LANES; x += SB_LANES, count -= SB_LANES) {
        vf value = vf_load(x);
        vf e = softmax_weight((vf)((vu)value | SB_F32_SIGN), 0);
        vf t = e / (2 + e), sum = vf_splat(sb_softplus_series[0]);
        SB_UNROLL
        for (size_t k = 1; k < SB_COUNT(sb_softplus_series); k++)
            sum = vf_fma(sum, t * t, vf_splat(sb_softplus_series[k]));
        vf_store(x, vf_fma(t + t, sum, (vf)((vi)value & (value > 0))));
    }
    sb_scalar_softplus(x, count);
}

static void convolve(float *y, const float *const *x, const float *panels, size_t taps,
                     size_t channels) {
    size_t c = 0;
    for (; c + SB_PANEL <= channels; c += SB_PANEL) {
        vf sum[SB_PANEL_VECTORS] = {0};
        for (size_t tap = 0; tap < taps; tap++, panels += SB_PANEL) {
            SB_UNROLL
            for (size_t v = 0; v < SB_PANEL_VECTORS; v++)
                sum[v] = vf_fma(vf_load(x[tap] + c + v * SB_LANES), vf_load(panels + v * SB_LANES),
                                sum[v]);
        }
        SB_UNROLL
        for (size_t v = 0; v < SB_PANEL_VECTORS; v++)
            vf_store(y + c + v * SB_LANES, sum[v]);
    }
    const float *rest[SB_MOST_TAPS];
    for (size_t tap = 0; tap < taps; tap++)
        rest[tap] = x[tap] + c;
    sb_scalar_convolve(y + c, rest, panels, taps, channels - c);
}

/* Columns never meet, so a scan takes a panel in strips as wide as the registers allow: each vector
 * of a strip needs three, for its update and two sums. */
enum {
    STRIP_VECTORS = SB_MIN(SB_PANEL_VECTORS, 4),
    STRIP = STRIP_VECTORS * SB_LANES,
};

typedef struct {
    vf v[STRIP_VECTORS];
} strip;

SB_INLINE strip strip_load(const float *values, size_t count) {
    float padded[STRIP];
    if (count < STRIP) {
        memset(padded, 0, sizeof padded);
        values = memcpy(padded, values, count * sizeof *values);
    }
    strip loaded;
    SB_UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        loaded.v[v] = vf_load(values + v * SB_LANES);
    return loaded;
}

SB_INLINE void strip_store(float *values, strip stored, size_t count) {
    float padded[STRIP];
    SB_UNROLL
    for (size_t v = 0; v < STRIP_VECTORS; v++)
        vf_store((count < STRIP ? padded : values) + v * SB_LANES, stored.v[v]);
    if (count < STRIP)
        memcpy(values, padded, count * sizeof *values);
}

SB_INLINE strip recall(const float *state, const float *key, size_t key_size) {
    strip sum = {0};
    for (size_t i = 0; i < key_size; i++, state += SB_PANEL) {
        SB_UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++)
            sum.v[v] = vf_fma(vf_splat(key[i]), vf_load(state + v * SB_LANES), sum.v[v]);
    }
    return sum;
}

/* A token's rows lie too far apart for the hardware to see the next one coming. */
SB_INLINE void prefetch_token(const sb_scan *scan, size_t token) {
    uintptr_t query = (uintptr_t)sb_series_at(scan->queries, token);
    uintptr_t key = (uintptr_t)sb_series_at(scan->keys, token);
    uintptr_t value = (uintptr_t)sb_series_at(scan->values, token);
    for (size_t i = 0; i < scan->key_size; i += SB_CACHE_LINE_FLOATS) {
        prefetch(query + i * sizeof(float));
        prefetch(key + i * sizeof(float));
    }
    for (size_t j = 0; j < SB_PANEL; j += SB_CACHE_LINE_FLOATS)
        prefetch(value + j * sizeof(float));
}

/* One pass over the state applies a token and answers its query. It also does for the next token,
 * if there is one, what recall() would. The last token prefetches instead. */
SB_INLINE strip advance(const sb_scan *scan, size_t token, size_t first, strip update,
                        strip *recalled, bool delta_rule, bool is_last) {
    const float *query = sb_series_at(scan->queries, token), *key = sb_series_at(scan->keys, token);
    const float *next_key = is_last ? key : sb_series_at(scan->keys, token + 1);
    float *state = scan->state + first;
    uintptr_t next_panel = (uintptr_t)state + scan->key_size * SB_PANEL * sizeof(float);
    vf decay = vf_splat(*sb_series_at(scan->decays, token));
    strip answer = {0}, held = {0};
    for (size_t i = 0, key_size = scan->key_size; i < key_size; i++) {
        vf k = vf_splat(key[i]), q = vf_splat(query[i]), next_k = vf_splat(next_key[i]);
        SB_UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            size_t at = i * SB_PANEL + v * SB_LANES;
            vf element = vf_fma(decay, vf_load(state + at), vf_splat(SB_STATE_OFFSET));
            element = vf_fma(k, update.v[v], element);
            vf_store(state + at, element);
            answer.v[v] = vf_fma(q, element, answer.v[v]);
            if (delta_rule && !is_last)
                held.v[v] = vf_fma(next_k, element, held.v[v]);
            if (is_last && v * SB_LANES % SB_CACHE_LINE_FLOATS == 0)
                prefetch(next_panel + at * sizeof(float));
        }
    }
    *recalled = held;
    return answer;
}

SB_INLINE void scan_strip(const sb_scan *scan, size_t first, bool delta_rule) {
    size_t offset = SB_MIN(first, scan->columns), columns = scan->columns - offset;
    strip recalled = {0};
    if (delta_rule)
        recalled = recall(scan->state + first, scan->keys.values, scan->key_size);
    for (size_t token = 0; token < scan->tokens; token++) {
        if (token + 2 < scan->tokens)
            prefetch_token(scan, token + 2);
        strip update = strip_load(sb_series_at(scan->values, token) + offset, columns);
        vf decay = vf_splat(*sb_series_at(scan->decays, token));
        SB_UNROLL
        for (size_t v = 0; v < STRIP_VECTORS; v++) {
            if (delta_rule)
                update.v[v] = vf_fma(-decay, recalled.v[v], update.v[v]);
            update.v[v] *= *sb_series_at(scan->steps, token);
        }
        strip answer = token + 1 < scan->tokens
                           ? advance(scan, token, first, update, &recalled, delta_rule, false)
                           : advance(scan, token, first, update, &recalled, delta_rule, true);
        strip_store(scan->y + token * scan->y_stride + offset, answer, columns);
    }
}

static void scan_panel(const sb_scan *scan) {
    for (size_t first = 0; first < SB_PANEL; first += STRIP) {
        if (scan->delta_rule)
            scan_strip(scan, first, true);
        else
            scan_strip(scan, first, false);
    }
}

static void install_recurrence(sb_kernels *kernels) {
    kernels->recurrence = (sb_recurrence_kernels){softplus, convolve, scan_panel};
}

#endif
