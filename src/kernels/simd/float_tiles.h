/* Products with f32, f16 and bf16 panels. Include a vec_<isa>.h first: its SB_ACCUMULATORS is how
 * many vector registers a tile may fill with sums. */
#ifndef SB_KERNELS_SIMD_FLOAT_TILES_H
#define SB_KERNELS_SIMD_FLOAT_TILES_H

#include "base/util.h"

/* A wide patch spans the panel. Where that leaves room for few rows, many rows go faster in tall
 * patches of half a panel, which use each loaded weight more often. */
enum {
    WIDE_ROWS = SB_ACCUMULATORS / SB_PANEL_VECTORS,
    TALL_VECTORS = WIDE_ROWS < 6 ? SB_PANEL_VECTORS / 2 : SB_PANEL_VECTORS,
    TALL_ROWS = SB_ACCUMULATORS / TALL_VECTORS,
    TALL_OUTPUTS = TALL_VECTORS * SB_LANES,
};

_Static_assert((int)SB_WIDEN_FROM_ROWS >= (int)TALL_ROWS, "widening takes a whole tall patch");

typedef enum {
    FROM_F32,
    FROM_F16,
    FROM_BF16,
    FROM_WIDENED_F16,  /* as f32, TALL_OUTPUTS wide */
    FROM_WIDENED_BF16, /* likewise, with the odd input of each pair first */
    FROM_BF16_PAIRS,   /* for an instruction that takes bf16 activations and weights as they are */
} weight_form;

/* The part of a tile whose sums fit in registers. */
typedef struct {
    const sb_tile *tile;
    size_t row, output;
    const uint8_t *w; /* at the tile's first input and this patch's first output */
    uintptr_t ahead;  /* prefetched, moving by ahead_step with each pair of inputs */
    size_t ahead_step;
} patch;

SB_INLINE bool is_widened(weight_form form) {
    return form == FROM_WIDENED_F16 || form == FROM_WIDENED_BF16;
}

/* Whether an odd depth ends in a whole pair, with a zero. */
SB_INLINE bool is_padded(weight_form form) {
    return form == FROM_BF16 || form == FROM_WIDENED_BF16 || form == FROM_BF16_PAIRS;
}

SB_INLINE size_t pair_bytes(weight_form form) {
    return form == FROM_F32 ? 8 * SB_PANEL : is_widened(form) ? 8 * TALL_OUTPUTS : 4 * SB_PANEL;
}

SB_INLINE size_t output_bytes(weight_form form) {
    return form == FROM_F16 ? 2 : 4;
}

/* The weights for the first or the second turn of a pair of inputs. */
SB_INLINE vf load_weights(weight_form form, const uint8_t *pair, size_t turn, size_t vector) {
    const uint8_t *at = pair + vector * SB_LANES * output_bytes(form);
    if (form == FROM_BF16)
        return (vf)(turn == 0 ? vu_load(at) & 0xFFFF0000 : vu_load(at) << 16);
    at += turn * pair_bytes(form) / 2;
    return form == FROM_F16 ? vf_load_f16(at) : vf_load(at);
}

/* Loaded as a float where it is one, which lets NEON multiply by the lane without copying it. */
SB_INLINE vf load_activation(weight_form form, const uint8_t *x) {
    float value;
    memcpy(&value, x, sizeof value);
    return form == FROM_BF16_PAIRS ? (vf)vu_splat_at(x) : vf_splat(value);
}

SB_INLINE vf multiply_add(weight_form form, vf x, vf w, vf sum) {
#ifdef SB_HAVE_BF16_DOT
    if (form == FROM_BF16_PAIRS)
        return vf_dot_bf16(x, w, sum);
#endif
    (void)form;
    return vf_fma(x, w, sum);
}

SB_INLINE void take_turn(weight_form form, size_t rows, size_t vectors, vf *sums, const uint8_t *x,
                         size_t x_stride, const uint8_t *pair, size_t turn, vf *kept) {
    bool odd_first = form == FROM_BF16 || form == FROM_WIDENED_BF16;
    x += sizeof(float) * (odd_first ? 1 - turn : turn);
    vf w[SB_PANEL_VECTORS];
    SB_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        w[v] = load_weights(form, pair, turn, v);
        if (kept)
            kept[turn * vectors + v] = w[v];
    }
    SB_UNROLL
    for (size_t r = 0; r < rows; r++) {
        vf value = load_activation(form, x + r * x_stride);
        SB_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r * vectors + v] = multiply_add(form, value, w[v], sums[r * vectors + v]);
    }
}

/* Moves `at` past its rows. Unless `kept` is NULL, the weights are left there as f32. */
SB_INLINE void multiply_patch(weight_form form, size_t rows, size_t vectors, patch *at, vf *kept) {
    const sb_tile *tile = at->tile;
    size_t x_stride = tile->x_stride, y_stride = tile->y_stride, ahead_step = at->ahead_step;
    const uint8_t *x = (const uint8_t *)tile->x + at->row * x_stride, *w = at->w;
    float *y = tile->y + at->row * y_stride + at->output;
    sb_fold fold = tile->fold;
    uintptr_t ahead = at->ahead;

    vf sums[SB_ACCUMULATORS];
    SB_UNROLL
    for (size_t r = 0; r < rows; r++) {
        SB_UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r * vectors + v] =
                fold == SB_FOLD_CONTINUE ? vf_load(y + r * y_stride + v * SB_LANES) : vf_splat(0);
    }

    const uint8_t *end = w + (tile->depth + is_padded(form)) / 2 * pair_bytes(form);
    size_t lines_a_pair = is_widened(form) ? 1 : pair_bytes(form) * vectors / SB_PANEL_VECTORS / 64;
    for (; w != end; w += pair_bytes(form), ahead += ahead_step) {
        SB_UNROLL
        for (size_t line = 0; line < lines_a_pair; line++)
            prefetch(ahead + 64 * line);
        take_turn(form, rows, vectors, sums, x, x_stride, w, 0, kept);
        if (form != FROM_BF16_PAIRS)
            take_turn(form, rows, vectors, sums, x, x_stride, w, 1, kept);
        kept = kept ? kept + 2 * vectors : NULL;
        x += form == FROM_BF16_PAIRS ? 2 * sizeof(uint16_t) : 2 * sizeof(float);
    }
    if (!is_padded(form) && tile->depth % 2)
        take_turn(form, rows, vectors, sums, x, x_stride, w, 0, kept);

    SB_UNROLL
    for (size_t r = 0; r < rows; r++) {
        SB_UNROLL
        for (size_t v = 0; v < vectors; v++)
            vf_fold(y + r * y_stride + v * SB_LANES, sums[r * vectors + v], fold);
    }
    at->row += rows;
    at->ahead = ahead;
}

/* Takes `rows` rows at a time for as long as that many are left. */
SB_INLINE void multiply_patches(weight_form form, size_t rows, size_t vectors, patch *at,
                                size_t end_row) {
    while (at->row + rows <= end_row)
        multiply_patch(form, rows, vectors, at, NULL);
}

SB_INLINE void multiply_tall(weight_form form, patch *at, size_t end_row) {
    multiply_patches(form, TALL_ROWS, TALL_VECTORS, at, end_row);
    if (TALL_ROWS > 8)
        multiply_patches(form, 8, TALL_VECTORS, at, end_row);
    multiply_patches(form, 5, TALL_VECTORS, at, end_row);
    multiply_patches(form, 4, TALL_VECTORS, at, end_row);
}

/* Widening costs an instruction for each weight loaded, so the first patch leaves its weights in
 * the first-level cache for the others. */
SB_INLINE void multiply_widening_once(weight_form form, patch *at, size_t end_row) {
    vf widened[SB_BLOCK * TALL_VECTORS];
    multiply_patch(form, TALL_ROWS, TALL_VECTORS, at, widened);
    patch rest = *at;
    rest.w = (const uint8_t *)widened;
    multiply_tall(form == FROM_F16 ? FROM_WIDENED_F16 : FROM_WIDENED_BF16, &rest, end_row);
    at->row = rest.row;
}

SB_INLINE void multiply_form(weight_form form, const sb_tile *tile) {
    const uint8_t *w = tile->panel + tile->first * pair_bytes(form) / 2;
    patch at = {tile, 0, 0, w, (uintptr_t)tile->next, pair_bytes(form)};
    if (tile->rows > 3) {
        bool widen = (form == FROM_F16 || form == FROM_BF16) && tile->rows >= SB_WIDEN_FROM_ROWS;
        /* The patches share out the prefetching, so that memory is busy all the time. */
        size_t share = pair_bytes(form) * TALL_OUTPUTS / SB_PANEL;
        size_t step = sb_divide_up(share, sb_divide_up(tile->rows - 3, TALL_ROWS));
        for (size_t output = 0; output < SB_PANEL; output += TALL_OUTPUTS) {
            uintptr_t ahead =
                (uintptr_t)tile->next + output / TALL_OUTPUTS * share * tile->depth / 2;
            at = (patch){tile, 0, output, w + output * output_bytes(form), ahead, step};
            if (widen)
                multiply_widening_once(form, &at, tile->rows);
            else
                multiply_tall(form, &at, tile->rows);
        }
        at = (patch){tile, at.row, 0, w, (uintptr_t)w, 0};
    }
    multiply_patches(form, 3, SB_PANEL_VECTORS, &at, tile->rows);
    multiply_patches(form, 2, SB_PANEL_VECTORS, &at, tile->rows);
    multiply_patches(form, 1, SB_PANEL_VECTORS, &at, tile->rows);
}

SB_INLINE void multiply_float(sb_type type, const sb_tile *tile) {
    multiply_form(type == SB_TYPE_F32   ? FROM_F32
                  : type == SB_TYPE_F16 ? FROM_F16
                                        : FROM_BF16,
                  tile);
}

#endif
