/* A panel holds the weights of 32 outputs, input by input, so that a kernel reads it as one stream
 * and lane j of a load belongs to output j. 32 outputs fill whole vectors on every instruction set,
 * so all kernel tables share this layout, and one loaded model serves them all.
 *
 * f32, f16   [input][output]
 * bf16       [input / 2][output][2]: a 32-bit lane holds a pair, padded with zero at the end
 * quantised  For each stored block, f16 d[output] and m[output], if the type has them. Then for
 *            each of the block's groups, its bytes of scales as sub[byte][output], and its codes.
 *
 * Codes lie in lines of [output][4] bytes. A step is four consecutive inputs, and a group has
 * eight. A code is a low field of 8, 4 or 2 bits, and perhaps a high field of 1 or 2. A field of n
 * bits takes n lines, whose bytes fill up from their lowest bits, step after step.
 *
 * In place of codes, a grid type has a row of [output] bytes for each index, then such rows with
 * the indices' high bits, and then a line of signs. */
#ifndef SB_KERNELS_PANEL_H
#define SB_KERNELS_PANEL_H

#include "base/util.h"
#include "math/quantised.h"

enum {
    SB_PANEL = 32,
    SB_STEPS = SB_GROUP / 4,
    SB_LINE_BYTES = 4 * SB_PANEL,
    SB_HALVES_BYTES = 2 * SB_PANEL, /* d or m */
};

static inline size_t sb_panel_low_bits(const sb_quant_scheme *scheme) {
    return scheme->code_bits == 8 ? 8 : scheme->code_bits < 4 ? 2 : 4;
}

/* Where the signs begin among a grid type's codes. */
static inline size_t sb_panel_signs_offset(const sb_grid *grid) {
    return SB_PANEL * (grid->indices + ((size_t)grid->indices * grid->high_bits + 7) / 8);
}

SB_ALWAYS_INLINE uint16_t sb_panel_index(const sb_grid *grid, const uint8_t *codes, size_t i,
                                         size_t output) {
    size_t bit = i * grid->high_bits;
    uint32_t high = grid->high_bits ? codes[(grid->indices + bit / 8) * SB_PANEL + output] : 0;
    high = high >> bit % 8 & ((1u << grid->high_bits) - 1);
    return (uint16_t)(codes[i * SB_PANEL + output] | high << 8);
}

/* Offsets from the start of the panel. */
typedef struct {
    size_t d, m, sub, codes;
} sb_group_place;

SB_ALWAYS_INLINE sb_group_place sb_panel_place(sb_type type, size_t group) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    const sb_grid *grid = &scheme->grid;
    size_t header = SB_HALVES_BYTES * ((size_t)sb_quant_has_d(scheme) + scheme->has_minimum);
    size_t subs = SB_PANEL * sb_quant_sub_bytes(scheme), groups = scheme->groups;
    size_t codes = grid->indices
                       ? sb_panel_signs_offset(grid) + (size_t)grid->has_signs * SB_LINE_BYTES
                       : (size_t)scheme->code_bits * SB_LINE_BYTES;
    size_t d = group / groups * (header + groups * (subs + codes));
    size_t sub = d + header + group % groups * (subs + codes);
    return (sb_group_place){.d = d, .m = d + SB_HALVES_BYTES, .sub = sub, .codes = sub + subs};
}

/* The size of a panel with this many inputs, and so also where a stored block starts. */
size_t sb_panel_bytes(sb_type type, size_t inputs);

/* Packs `count` stored rows as the outputs from `first_output` on. bf16 values are flushed. */
void sb_panel_pack(sb_type type, uint8_t *panel, size_t first_output, size_t count, size_t inputs,
                   const void *stored);

/* One weight of an f32, f16 or bf16 panel. */
float sb_panel_read_float(sb_type type, const uint8_t *panel, size_t output, size_t input);

void sb_panel_read_group(sb_type type, const uint8_t *panel, size_t output, size_t index,
                         sb_quant_group *group);

#endif
