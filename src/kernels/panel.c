#include "kernels/panel.h"

#include "base/util.h"
#include "kernels/float_panel.h"
#include "kernels/for_each_type.h"
#include "math/quantised_blocks.h"

enum { FLOAT_PIECE = 256 };

size_t sb_panel_bytes(sb_type type, size_t inputs) {
    if (sb_type_is_quantised(type))
        return sb_panel_place(type, inputs / SB_GROUP).d;
    return SB_PANEL * sb_type_bytes(type, type == SB_TYPE_BF16 ? sb_round_up(inputs, 2) : inputs);
}

static uint8_t *line_of(const uint8_t *codes, size_t line, size_t output) {
    return (uint8_t *)codes + line * SB_LINE_BYTES + 4 * output;
}

/* The lowest `bits` bits of each byte of a word. */
static uint32_t field_mask(size_t bits) {
    return 0x01010101u * ((1u << bits) - 1);
}

SB_ALWAYS_INLINE void pack_codes(const sb_quant_scheme *scheme, uint8_t *codes, size_t output,
                                 const sb_quant_group *group) {
    size_t low = sb_panel_low_bits(scheme), high = scheme->code_bits - low;
    uint32_t steps[SB_STEPS], lines[SB_STEPS] = {0};
    memcpy(steps, group->codes, sizeof steps);
    for (size_t step = 0; step < SB_STEPS; step++) {
        lines[step * low / 8] |= (steps[step] & field_mask(low)) << step * low % 8;
        if (high)
            lines[low + step * high / 8] |= (steps[step] >> low & field_mask(high))
                                            << step * high % 8;
    }
    for (size_t line = 0; line < scheme->code_bits; line++)
        sb_store_u32(line_of(codes, line, output), lines[line]);
}

static void read_codes(const sb_quant_scheme *scheme, const uint8_t *codes, size_t output,
                       sb_quant_group *group) {
    size_t low = sb_panel_low_bits(scheme), high = scheme->code_bits - low;
    for (size_t step = 0; step < SB_STEPS; step++) {
        uint32_t line = sb_load_u32(line_of(codes, step * low / 8, output));
        uint32_t four = line >> step * low % 8 & field_mask(low);
        if (high) {
            line = sb_load_u32(line_of(codes, low + step * high / 8, output));
            four |= (line >> step * high % 8 & field_mask(high)) << low;
        }
        sb_store_u32(group->codes + 4 * step, four);
    }
}

SB_ALWAYS_INLINE void pack_indices(const sb_grid *grid, uint8_t *codes, size_t output,
                                   const sb_quant_group *group) {
    size_t count = grid->indices, signs = sb_panel_signs_offset(grid);
    uint32_t high = 0;
    for (size_t i = 0; i < count; i++) {
        codes[i * SB_PANEL + output] = (uint8_t)group->indices[i];
        high |= (uint32_t)(group->indices[i] >> 8) << i * grid->high_bits;
    }
    for (size_t row = count; row < signs / SB_PANEL; row++, high >>= 8)
        codes[row * SB_PANEL + output] = (uint8_t)high;
    if (grid->has_signs)
        sb_store_u32(line_of(codes + signs, 0, output), group->signs);
}

static void read_grid_indices(const sb_grid *grid, const uint8_t *codes, size_t output,
                              sb_quant_group *group) {
    for (size_t i = 0; i < grid->indices; i++)
        group->indices[i] = sb_panel_index(grid, codes, i, output);
    if (grid->has_signs)
        group->signs = sb_load_u32(line_of(codes + sb_panel_signs_offset(grid), 0, output));
}

SB_ALWAYS_INLINE void pack_group(sb_type type, uint8_t *panel, size_t output, sb_group_place place,
                                 const sb_quant_group *group) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    if (sb_quant_has_d(scheme))
        sb_store_u16(panel + place.d + 2 * output, group->d);
    if (scheme->has_minimum)
        sb_store_u16(panel + place.m + 2 * output, group->m);
    for (size_t i = 0; i < sb_quant_sub_bytes(scheme); i++)
        panel[place.sub + i * SB_PANEL + output] = group->sub[i];
    if (scheme->grid.indices)
        pack_indices(&scheme->grid, panel + place.codes, output, group);
    else
        pack_codes(scheme, panel + place.codes, output, group);
}

void sb_panel_read_group(sb_type type, const uint8_t *panel, size_t output, size_t index,
                         sb_quant_group *group) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    sb_group_place place = sb_panel_place(type, index);
    *group = (sb_quant_group){0};
    if (sb_quant_has_d(scheme))
        group->d = sb_load_u16(panel + place.d + 2 * output);
    if (scheme->has_minimum)
        group->m = sb_load_u16(panel + place.m + 2 * output);
    for (size_t i = 0; i < sb_quant_sub_bytes(scheme); i++)
        group->sub[i] = panel[place.sub + i * SB_PANEL + output];
    if (scheme->grid.indices)
        read_grid_indices(&scheme->grid, panel + place.codes, output, group);
    else
        read_codes(scheme, panel + place.codes, output, group);
}

float sb_panel_read_float(sb_type type, const uint8_t *panel, size_t output, size_t input) {
    const uint8_t *at = panel + sb_panel_float_offset(type, output, input);
    return type == SB_TYPE_F32   ? sb_f32_from_bits(sb_load_u32(at))
           : type == SB_TYPE_F16 ? sb_f16_to_f32(sb_load_u16(at))
                                 : sb_bf16_to_f32(sb_load_u16(at));
}

static void pack_floats(sb_type type, uint8_t *panel, size_t first_output, size_t count,
                        size_t inputs, const uint8_t *stored) {
    size_t element_bytes = sb_type_bytes(type, 1);
    for (size_t first = 0; first < inputs; first += FLOAT_PIECE)
        sb_float_piece_pack(&(sb_float_piece){
            .type = type,
            .outputs = count,
            .inputs = SB_MIN((size_t)FLOAT_PIECE, inputs - first),
            .from = stored + first * element_bytes,
            .output_stride = (ptrdiff_t)(inputs * element_bytes),
            .input_stride = (ptrdiff_t)element_bytes,
            .to = panel + sb_panel_float_offset(type, first_output, first),
        });
}

SB_ALWAYS_INLINE void pack_blocks(sb_type type, uint8_t *panel, size_t first_output, size_t count,
                                  size_t inputs, const uint8_t *stored) {
    size_t row_bytes = sb_type_bytes(type, inputs), groups = sb_quant_schemes[type].groups;
    size_t block_bytes = sb_type_describe(type)->block_bytes;
    for (size_t index = 0; index < inputs / SB_GROUP; index++) {
        sb_group_place place = sb_panel_place(type, index);
        const uint8_t *block = stored + index / groups * block_bytes;
        for (size_t i = 0; i < count; i++, block += row_bytes) {
            sb_quant_group group;
            sb_quant_read_block(type, block, index % groups, &group);
            pack_group(type, panel, first_output + i, place, &group);
        }
    }
}

#define PACK_CASE(function, type)                                                                  \
    case type:                                                                                     \
        function(type, panel, first_output, count, inputs, stored);                                \
        break;

/* A short piece of every row at a time keeps the lines being written in the cache. */
void sb_panel_pack(sb_type type, uint8_t *panel, size_t first_output, size_t count, size_t inputs,
                   const void *stored) {
    switch (type) {
        SB_QUANTISED_TYPES(PACK_CASE, pack_blocks)
    default:
        pack_floats(type, panel, first_output, count, inputs, stored);
    }
}
