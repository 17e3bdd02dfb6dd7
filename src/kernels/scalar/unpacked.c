/* The matmul's definition again, on weights that are not packed. */
#include "kernels/scalar/scalar.h"

#include "base/util.h"
#include "math/float_bits.h"

#include <math.h>

static float weight_at(const sb_unpacked_tile *tile, size_t output, size_t input) {
    const uint8_t *at =
        tile->w + (ptrdiff_t)output * tile->output_stride + (ptrdiff_t)input * tile->input_stride;
    return tile->type == SB_TYPE_F32   ? sb_f32_from_bits(sb_load_u32(at))
           : tile->type == SB_TYPE_F16 ? sb_f16_to_f32(sb_load_u16(at))
                                       : sb_bf16_to_f32(sb_bf16_flush(sb_load_u16(at)));
}

static float sum_block(const sb_unpacked_tile *tile, size_t row, size_t output, size_t first) {
    size_t swap = tile->type == SB_TYPE_BF16, end = SB_MIN(first + tile->block, tile->inputs);
    const float *x = tile->x + row * tile->inputs;
    float sum = 0;
    for (size_t turn = first; turn < end + swap; turn++)
        if ((turn ^ swap) < end)
            sum = fmaf(x[turn ^ swap], weight_at(tile, output, turn ^ swap), sum);
    return sum;
}

void sb_scalar_multiply_unpacked(const sb_unpacked_tile *tile) {
    for (size_t row = 0; row < tile->rows; row++) {
        for (size_t output = 0; output < tile->outputs; output++) {
            float sum = sum_block(tile, row, output, 0);
            for (size_t first = tile->block; first < tile->inputs; first += tile->block)
                sum += sum_block(tile, row, output, first);
            tile->y[row * tile->outputs + output] = sum;
        }
    }
}
