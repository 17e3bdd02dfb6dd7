#include "math/quantised.h"

#include "math/quantised_blocks.h"

void sb_quant_read(sb_type type, const void *row, size_t index, sb_quant_group *group) {
    size_t groups = sb_quant_schemes[type].groups;
    const uint8_t *block =
        (const uint8_t *)row + index / groups * sb_type_describe(type)->block_bytes;
    sb_quant_read_block(type, block, index % groups, group);
}

/* Both FP4 types halve their scales, since their levels are doubled to be integers. */
static float scale_of(const sb_quant_scheme *scheme, const sb_quant_group *group, size_t run) {
    float d = sb_f16_to_f32(group->d);
    uint32_t sub = group->sub[run];
    switch (scheme->scale) {
    case SB_SCALE_BYTES:
        return d * (float)(int8_t)sub;
    case SB_SCALE_NIBBLES:
        return d * (float)(sub & 15);
    case SB_SCALE_ODD:
        return d * scheme->unit * (float)(2 * (group->sub[0] >> 4 * run & 15) + 1);
    case SB_SCALE_E8M0:
        return sb_f32_from_bits(sub < 2 ? (sub + 1) << 21 : (sub - 1) << 23);
    case SB_SCALE_E4M3:
        return sub < 8 ? (float)sub * 0x1p-10f : sb_f32_from_bits((sub << 20) + (119u << 23));
    default:
        return d;
    }
}

static float minimum_of(const sb_quant_scheme *scheme, const sb_quant_group *group, size_t run) {
    float m = sb_f16_to_f32(group->m);
    if (scheme->scale == SB_SCALE_D)
        return m;
    return -(m * (float)(scheme->scale == SB_SCALE_NIBBLES ? group->sub[run] >> 4 : group->sub[1]));
}

static void look_up_codes(const sb_grid *grid, const sb_quant_group *group, uint8_t *codes) {
    for (size_t t = 0; t < 4; t++) {
        uint32_t entry = grid->indices == 4 ? grid->entries[group->indices[t]]
                                            : grid->entries[group->indices[2 * t]] |
                                                  grid->entries[group->indices[2 * t + 1]] << 4;
        entry |= group->signs << (3 - t) & 0x88888888;
        sb_store_u32(codes + 8 * t, entry & 0x0F0F0F0F);
        sb_store_u32(codes + 8 * t + 4, entry >> 4 & 0x0F0F0F0F);
    }
}

sb_quant_values sb_quant_evaluate(sb_type type, const sb_quant_group *group) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    sb_quant_values values = {0};
    for (size_t run = 0; run < scheme->runs; run++) {
        values.scales[run] = scale_of(scheme, group, run);
        values.minimums[run] = minimum_of(scheme, group, run);
    }
    uint8_t from_grid[SB_GROUP];
    const uint8_t *codes = group->codes;
    if (scheme->grid.indices) {
        look_up_codes(&scheme->grid, group, from_grid);
        codes = from_grid;
    }
    for (int i = 0; i < SB_GROUP; i++)
        values.levels[i] =
            (int8_t)(scheme->table_bits ? scheme->table[codes[i]] : codes[i] - scheme->zero_code);
    return values;
}

void sb_quant_to_f32(sb_type type, const sb_quant_group *group, float values[SB_GROUP]) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    sb_quant_values parts = sb_quant_evaluate(type, group);
    for (int i = 0; i < SB_GROUP; i++) {
        int run = i * scheme->runs / SB_GROUP;
        values[i] = parts.scales[run] * (float)parts.levels[i];
        if (scheme->has_minimum)
            values[i] += parts.minimums[run];
    }
}

bool sb_quant_all_finite(sb_type type, const uint8_t *blocks, size_t count) {
    enum { F16_EXPONENT = 0x7C00, LARGEST_E8M0 = 252 /* at which a level of 12 is finite */ };
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    size_t stride = sb_type_describe(type)->block_bytes, m_offset = scale_offset(type) + 2;
    bool has_fault = false;
    for (const uint8_t *block = blocks; block < blocks + count * stride; block += stride) {
        has_fault |= (read_d(type, block) & F16_EXPONENT) == F16_EXPONENT;
        if (scheme->has_minimum)
            has_fault |= (sb_load_u16(block + m_offset) & F16_EXPONENT) == F16_EXPONENT;
        if (scheme->scale == SB_SCALE_E8M0)
            has_fault |= block[0] > LARGEST_E8M0;
    }
    return !has_fault;
}

void sb_quant_set_scales(sb_type type, uint8_t *block, float d, float m) {
    int exponent = (int)(sb_f32_bits(d) >> 23 & 0xFF);
    if (type == SB_TYPE_MXFP4) {
        block[0] = (uint8_t)(exponent + 1);
    } else if (type == SB_TYPE_NVFP4) {
        for (size_t i = 0; i < 4; i++)
            block[i] = (uint8_t)(SB_MIN(SB_MAX(exponent - 119, 0), 14) << 3 | (block[i] & 7));
    } else if (type == SB_TYPE_IQ1_M) {
        uint8_t *tops = block + scale_offset(type) + 1;
        for (size_t i = 0; i < 4; i++)
            tops[2 * i] = (uint8_t)((sb_f16_from_f32(d) >> 4 * i) << 4 | (tops[2 * i] & 15));
    } else {
        sb_store_u16(block + scale_offset(type), sb_f16_from_f32(d));
    }
    if (sb_quant_schemes[type].has_minimum)
        sb_store_u16(block + scale_offset(type) + 2, sb_f16_from_f32(m));
}
