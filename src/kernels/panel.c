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

/* The bits above the nibble: how many, and their mask in each byte of a word. */
static size_t high_bits_of(sb_type type, uint32_t *mask) {
    size_t high_bits = SB_MAX(sb_quant_schemes[type].code_bits, 4u) - 4u;
    *mask = 0x01010101u * ((1u << high_bits) - 1);
    return high_bits;
}

SB_ALWAYS_INLINE void pack_group(sb_type type, uint8_t *panel, size_t output, sb_group_place place,
                                 const sb_quant_group *group) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    sb_store_u16(panel + place.d + 2 * output, group->d);
    if (scheme->has_minimum)
        sb_store_u16(panel + place.m + 2 * output, group->m);
    for (size_t i = 0; scheme->has_subscales && i < 2; i++)
        panel[place.sub + i * SB_PANEL + output] = (uint8_t)group->sub[i];

    uint32_t steps[SB_STEPS], lines[SB_STEPS] = {0}, high_mask;
    memcpy(steps, group->codes, sizeof steps);
    size_t high_bits = high_bits_of(type, &high_mask);
    for (size_t step = 0; scheme->code_bits < 8 && step < SB_STEPS; step++) {
        lines[step / 2] |= (steps[step] & 0x0F0F0F0F) << 4 * (step % 2);
        lines[4 + step * high_bits / 8] |= (steps[step] >> 4 & high_mask) << step * high_bits % 8;
    }
    for (size_t line = 0; line < scheme->code_bits; line++)
        sb_store_u32(line_of(panel + place.codes, line, output),
                     scheme->code_bits < 8 ? lines[line] : steps[line]);
}

void sb_panel_read_group(sb_type type, const uint8_t *panel, size_t output, size_t index,
                         sb_quant_group *group) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    sb_group_place place = sb_panel_place(type, index);
    *group = (sb_quant_group){.d = sb_load_u16(panel + place.d + 2 * output)};
    if (scheme->has_minimum)
        group->m = sb_load_u16(panel + place.m + 2 * output);
    for (size_t i = 0; scheme->has_subscales && i < 2; i++)
        group->sub[i] = (int8_t)panel[place.sub + i * SB_PANEL + output];

    uint32_t lines[SB_STEPS] = {0}, high_mask;
    for (size_t line = 0; line < scheme->code_bits; line++)
        lines[line] = sb_load_u32(line_of(panel + place.codes, line, output));
    size_t high_bits = high_bits_of(type, &high_mask);
    for (size_t step = 0; step < SB_STEPS; step++) {
        uint32_t low = lines[step / 2] >> 4 * (step % 2) & 0x0F0F0F0F;
        uint32_t high = lines[4 + step * high_bits / 8] >> step * high_bits % 8 & high_mask;
        sb_store_u32(group->codes + 4 * step,
                     scheme->code_bits < 8 ? low | high << 4 : lines[step]);
    }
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
    size_t row_bytes = sb_type_bytes(type, inputs), groups = sb_quant_groups_a_block(type);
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
