/* Writes the f32, f16 and bf16 layouts of panel.h, from weights with any strides. */
#ifndef SB_KERNELS_FLOAT_PANEL_H
#define SB_KERNELS_FLOAT_PANEL_H

#include "kernels/panel.h"

static inline size_t sb_panel_float_offset(sb_type type, size_t output, size_t input) {
    if (type == SB_TYPE_BF16)
        return 4 * (input / 2 * SB_PANEL + output) + 2 * (input % 2);
    return (type == SB_TYPE_F32 ? 4 : 2) * (input * SB_PANEL + output);
}

/* Some inputs of some outputs of one panel. `inputs` is odd only at the panel's end. */
typedef struct {
    sb_type type;
    size_t outputs, inputs;
    const uint8_t *from;
    ptrdiff_t output_stride, input_stride; /* in bytes */
    uint8_t *to;                           /* the first weight's place in the panel */
} sb_float_piece;

/* Flushes bf16 values, and leaves the panel's other outputs alone. All 32 at once go fastest. */
void sb_float_piece_pack(const sb_float_piece *piece);

#endif
