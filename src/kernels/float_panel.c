/* A lane of 32 bits holds one f32 or a pair of 16-bit values, so one transposition serves all. */
#include "kernels/float_panel.h"

#include "base/util.h"
#include "math/float_bits.h"

#include <string.h>

enum { LANE_BYTES = SB_LINE_BYTES / SB_PANEL };

typedef uint32_t quad __attribute__((vector_size(16)));

static ptrdiff_t element_bytes(sb_type type) {
    return type == SB_TYPE_F32 ? 4 : 2;
}

static const uint8_t *weight_at(const sb_float_piece *piece, size_t output, size_t input) {
    return piece->from + (ptrdiff_t)output * piece->output_stride +
           (ptrdiff_t)input * piece->input_stride;
}

static void transpose_4_by_4(uint8_t *to, const uint8_t *from, ptrdiff_t from_stride) {
    quad a, b, c, d;
    memcpy(&a, from, sizeof a);
    memcpy(&b, from + from_stride, sizeof b);
    memcpy(&c, from + 2 * from_stride, sizeof c);
    memcpy(&d, from + 3 * from_stride, sizeof d);
    quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    a = (quad){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    b = (quad){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    c = (quad){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    d = (quad){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
    memcpy(to, &a, sizeof a);
    memcpy(to + SB_LINE_BYTES, &b, sizeof b);
    memcpy(to + 2 * SB_LINE_BYTES, &c, sizeof c);
    memcpy(to + 3 * SB_LINE_BYTES, &d, sizeof d);
}

static void interleave(uint8_t *restrict to, const uint8_t *restrict even,
                       const uint8_t *restrict odd) {
    for (size_t i = 0; i < SB_PANEL; i++)
        sb_store_u32(to + LANE_BYTES * i,
                     sb_load_u16(even + 2 * i) | (uint32_t)sb_load_u16(odd + 2 * i) << 16);
}

/* From [output][2] to [2][output]. */
static void separate_pairs(uint8_t *line) {
    uint16_t pairs[SB_PANEL][2], apart[2][SB_PANEL];
    memcpy(pairs, line, sizeof pairs);
    for (size_t i = 0; i < SB_PANEL; i++) {
        apart[0][i] = pairs[i][0];
        apart[1][i] = pairs[i][1];
    }
    memcpy(line, apart, sizeof apart);
}

/* These two fill whole lines from the piece's start, and return how many inputs they took. */

static size_t pack_adjacent_inputs(const sb_float_piece *piece) {
    size_t inputs_a_lane = piece->type == SB_TYPE_F32 ? 1 : 2;
    size_t lines = piece->inputs / inputs_a_lane / 4 * 4;
    for (size_t output = 0; output < SB_PANEL; output += 4) {
        const uint8_t *from = weight_at(piece, output, 0);
        uint8_t *to = piece->to + output * LANE_BYTES;
        for (size_t line = 0; line < lines; line += 4)
            transpose_4_by_4(to + line * SB_LINE_BYTES, from + line * LANE_BYTES,
                             piece->output_stride);
    }
    for (size_t line = 0; piece->type == SB_TYPE_F16 && line < lines; line++)
        separate_pairs(piece->to + line * SB_LINE_BYTES);
    return lines * inputs_a_lane;
}

static size_t pack_adjacent_outputs(const sb_float_piece *piece) {
    size_t inputs = piece->inputs / 2 * 2;
    size_t input_bytes = SB_PANEL * (size_t)element_bytes(piece->type);
    for (size_t i = 0; i < inputs; i += 2) {
        const uint8_t *even = weight_at(piece, 0, i), *odd = weight_at(piece, 0, i + 1);
        uint8_t *to = piece->to + i * input_bytes;
        if (piece->type == SB_TYPE_BF16) {
            interleave(to, even, odd);
        } else {
            memcpy(to, even, input_bytes);
            memcpy(to + input_bytes, odd, input_bytes);
        }
    }
    return inputs;
}

static void flush_tiny(uint8_t *halves, size_t bytes) {
    for (size_t i = 0; i < bytes; i += 2)
        sb_store_u16(halves + i, sb_bf16_flush(sb_load_u16(halves + i)));
}

SB_ALWAYS_INLINE void pack_one_by_one(sb_type type, sb_float_piece piece, size_t first_input) {
    for (size_t output = 0; output < piece.outputs; output++) {
        for (size_t input = first_input; input < piece.inputs; input++) {
            const uint8_t *from = weight_at(&piece, output, input);
            uint8_t *to = piece.to + sb_panel_float_offset(type, output, input);
            if (type == SB_TYPE_BF16)
                sb_store_u16(to, sb_bf16_flush(sb_load_u16(from)));
            else
                memcpy(to, from, (size_t)element_bytes(type));
        }
        if (type == SB_TYPE_BF16 && piece.inputs % 2)
            sb_store_u16(piece.to + sb_panel_float_offset(type, output, piece.inputs), 0);
    }
}

void sb_float_piece_pack(const sb_float_piece *piece) {
    bool is_whole = piece->outputs == SB_PANEL;
    ptrdiff_t adjacent = element_bytes(piece->type);
    size_t done = 0;
    if (is_whole && piece->output_stride == adjacent)
        done = pack_adjacent_outputs(piece);
    else if (is_whole && piece->input_stride == adjacent)
        done = pack_adjacent_inputs(piece);
    if (piece->type == SB_TYPE_BF16)
        flush_tiny(piece->to, sb_panel_float_offset(SB_TYPE_BF16, 0, done));
    if (done == piece->inputs)
        return;
    if (piece->type == SB_TYPE_F32)
        pack_one_by_one(SB_TYPE_F32, *piece, done);
    else if (piece->type == SB_TYPE_F16)
        pack_one_by_one(SB_TYPE_F16, *piece, done);
    else
        pack_one_by_one(SB_TYPE_BF16, *piece, done);
}
