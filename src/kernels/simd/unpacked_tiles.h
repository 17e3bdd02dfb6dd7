/* Products of a few rows with weights that are read where they lie. As in a panel, a lane owns one
 * output, so weights whose inputs lie side by side are transposed in registers. Include a
 * vec_<isa>.h first. */
#ifndef SB_KERNELS_SIMD_UNPACKED_TILES_H
#define SB_KERNELS_SIMD_UNPACKED_TILES_H

#include "base/util.h"

enum { STEP_INPUTS = 8, QUADS = SB_LANES / 4 };

/* The 16-bit weights that widen to one vf. */
typedef int16_t v_narrow __attribute__((vector_size(sizeof(vf) / 2)));
typedef uint64_t v_narrow_quads __attribute__((vector_size(sizeof(v_narrow))));

SB_INLINE ptrdiff_t unpacked_bytes(sb_type type) {
    return type == SB_TYPE_F32 ? 4 : 2;
}

SB_INLINE vf load_widened(sb_type type, const void *from) {
    if (type != SB_TYPE_BF16)
        return type == SB_TYPE_F32 ? vf_load(from) : vf_load_f16(from);
    v_narrow bits;
    memcpy(&bits, from, sizeof bits);
    /* The sign of a flushed weight is dropped, which no sum shows: none is ever -0. */
    bits &= (bits & 0x7FFF) > (int16_t)((SB_F32_TINY >> 16) - 1);
    return vf_load_bf16(&bits);
}

/* Four weights from each of QUADS places. */
SB_INLINE vf load_widened_quads(sb_type type, const uint8_t *from, ptrdiff_t stride) {
    if (type == SB_TYPE_F32)
        return vf_load_quads(from, stride);
    v_narrow_quads quads = {0};
    SB_UNROLL
    for (ptrdiff_t q = 0; q < QUADS; q++) {
        uint64_t quad;
        memcpy(&quad, from + q * stride, sizeof quad);
        quads[q] = quad;
    }
    return load_widened(type, &quads);
}

/* w[k] gets input k of SB_LANES outputs, for four inputs. */
SB_INLINE void load_transposed(sb_type type, vf *w, const uint8_t *from, ptrdiff_t stride) {
    vf a = load_widened_quads(type, from, 4 * stride);
    vf b = load_widened_quads(type, from + stride, 4 * stride);
    vf c = load_widened_quads(type, from + 2 * stride, 4 * stride);
    vf d = load_widened_quads(type, from + 3 * stride, 4 * stride);
    vf ac_low = vf_zip_low(a, c), ac_high = vf_zip_high(a, c);
    vf bd_low = vf_zip_low(b, d), bd_high = vf_zip_high(b, d);
    w[0] = vf_zip_low(ac_low, bd_low);
    w[1] = vf_zip_high(ac_low, bd_low);
    w[2] = vf_zip_low(ac_high, bd_high);
    w[3] = vf_zip_high(ac_high, bd_high);
}

SB_INLINE const uint8_t *unpacked_at(const sb_unpacked_tile *tile, size_t output, size_t input) {
    return tile->w + (ptrdiff_t)output * tile->output_stride +
           (ptrdiff_t)input * tile->input_stride;
}

/* Carries each row's chain through STEP_INPUTS inputs, of which x is the first. */
SB_INLINE void take_step(sb_type type, size_t rows, vf *sums, const float *x, size_t x_stride,
                         const vf *w) {
    size_t swap = type == SB_TYPE_BF16;
    for (size_t r = 0; r < rows; r++, x += x_stride) {
        vf sum = sums[r];
        SB_UNROLL
        for (size_t k = 0; k < STEP_INPUTS; k++)
            sum = vf_fma(vf_splat(x[k ^ swap]), w[k ^ swap], sum);
        sums[r] = sum;
    }
}

/* The inputs after the last whole step, one weight at a time. */
static void take_last_inputs(const sb_unpacked_tile *tile, vf *sums, size_t output, size_t first) {
    size_t swap = tile->type == SB_TYPE_BF16;
    for (size_t turn = first; turn < tile->inputs + swap; turn++) {
        size_t input = turn ^ swap;
        if (input >= tile->inputs)
            continue;
        uint8_t gathered[sizeof(vf)];
        for (size_t lane = 0; lane < SB_LANES; lane++) {
            if (tile->type == SB_TYPE_F32)
                memcpy(gathered + 4 * lane, unpacked_at(tile, output + lane, input), 4);
            else
                memcpy(gathered + 2 * lane, unpacked_at(tile, output + lane, input), 2);
        }
        vf w = load_widened(tile->type, gathered);
        for (size_t r = 0; r < tile->rows; r++)
            sums[r] = vf_fma(vf_splat(tile->x[r * tile->inputs + input]), w, sums[r]);
    }
}

/* Where the whole steps of the block that starts at `first` end. */
SB_INLINE size_t end_of_steps(const sb_unpacked_tile *tile, size_t first) {
    return SB_MIN(first + tile->block, tile->inputs - tile->inputs % STEP_INPUTS);
}

SB_INLINE void finish_block(const sb_unpacked_tile *tile, size_t rows, vf *sums, size_t output,
                            size_t first) {
    if (first + tile->block > tile->inputs && tile->inputs % STEP_INPUTS)
        take_last_inputs(tile, sums, output, end_of_steps(tile, first));
    for (size_t r = 0; r < rows; r++)
        vf_fold(tile->y + r * tile->outputs + output, sums[r], first ? SB_FOLD_ADD : SB_FOLD_SET);
}

/* Streams through STEP_INPUTS runs of weights at once, while the sums wait in the cache. */
SB_INLINE void multiply_adjacent_outputs(sb_type type, size_t rows, const sb_unpacked_tile *tile) {
    vf sums[SB_UNPACKED_SUMS / SB_LANES]; /* [vector][row] */
    size_t vectors = tile->outputs / SB_LANES, inputs = tile->inputs;
    ptrdiff_t stride = tile->input_stride, vector_bytes = SB_LANES * unpacked_bytes(type);
    for (size_t first = 0; first < inputs; first += tile->block) {
        memset(sums, 0, vectors * rows * sizeof *sums);
        for (size_t input = first; input < end_of_steps(tile, first); input += STEP_INPUTS) {
            const uint8_t *from = unpacked_at(tile, 0, input);
            const float *x = tile->x + input;
            for (size_t v = 0; v < vectors; v++, from += vector_bytes) {
                vf w[STEP_INPUTS];
                SB_UNROLL
                for (ptrdiff_t k = 0; k < STEP_INPUTS; k++) {
                    w[k] = load_widened(type, from + k * stride);
                }
                take_step(type, rows, sums + v * rows, x, inputs, w);
            }
        }
        for (size_t v = 0; v < vectors; v++)
            finish_block(tile, rows, sums + v * rows, v * SB_LANES, first);
    }
}

/* Streams through SB_LANES outputs' weights at once, from end to end. */
SB_INLINE void multiply_adjacent_inputs(sb_type type, size_t rows, const sb_unpacked_tile *tile) {
    ptrdiff_t stride = tile->output_stride, quad_bytes = 4 * unpacked_bytes(type);
    for (size_t output = 0; output < tile->outputs; output += SB_LANES) {
        const uint8_t *from = unpacked_at(tile, output, 0);
        for (size_t first = 0; first < tile->inputs; first += tile->block) {
            vf sums[SB_UNPACKED_ROWS];
            memset(sums, 0, rows * sizeof *sums);
            size_t end = end_of_steps(tile, first);
            for (size_t input = first; input < end; input += STEP_INPUTS, from += 2 * quad_bytes) {
                vf w[STEP_INPUTS];
                load_transposed(type, w, from, stride);
                load_transposed(type, w + 4, from + quad_bytes, stride);
                take_step(type, rows, sums, tile->x + input, tile->inputs, w);
            }
            finish_block(tile, rows, sums, output, first);
        }
    }
}

SB_INLINE void multiply_unpacked_rows(sb_type type, size_t rows, const sb_unpacked_tile *tile) {
    if (tile->output_stride == unpacked_bytes(type))
        multiply_adjacent_outputs(type, rows, tile);
    else
        multiply_adjacent_inputs(type, rows, tile);
}

/* One row has a copy of its own, with no loop over rows. */
SB_INLINE void multiply_unpacked_type(sb_type type, const sb_unpacked_tile *tile) {
    if (tile->rows == 1)
        multiply_unpacked_rows(type, 1, tile);
    else
        multiply_unpacked_rows(type, tile->rows, tile);
}

static void multiply_unpacked(const sb_unpacked_tile *tile) {
    if (tile->type == SB_TYPE_F32)
        multiply_unpacked_type(SB_TYPE_F32, tile);
    else if (tile->type == SB_TYPE_F16)
        multiply_unpacked_type(SB_TYPE_F16, tile);
    else
        multiply_unpacked_type(SB_TYPE_BF16, tile);
}

#endif
