/* From a quantised panel to the vectors that tiles multiply by. Include a vec_<isa>.h first. */
#ifndef SB_KERNELS_SIMD_QUANTISED_UNPACK_H
#define SB_KERNELS_SIMD_QUANTISED_UNPACK_H

#include "base/util.h"
#include "kernels/simd/quantised_form.h"

/* Every type's kept codes have one of these forms: bits, has_zero, has_minimum and runs. */
/* clang-format off */
#ifdef SB_DOTS_IN_32_BITS
#define SB_QUANTISED_FORMS(apply, ...) \
    apply(8, !SB_SIGNED_CODES, false, 1, __VA_ARGS__) apply(8, false, true, 1, __VA_ARGS__) \
    apply(8, !SB_SIGNED_CODES, false, 2, __VA_ARGS__) apply(8, false, true, 2, __VA_ARGS__)
#else
#define SB_QUANTISED_FORMS(apply, ...) \
    apply(8, true, false, 1, __VA_ARGS__) \
    apply(7, true, false, 1, __VA_ARGS__) apply(7, true, false, 2, __VA_ARGS__) \
    apply(5, true, false, 1, __VA_ARGS__) apply(6, true, false, 2, __VA_ARGS__) \
    apply(5, false, true, 1, __VA_ARGS__) apply(4, false, true, 1, __VA_ARGS__) \
    apply(4, false, true, 2, __VA_ARGS__)
#endif
/* clang-format on */

#define SB_CALL_IF_FORM(its_bits, its_zero, its_minimum, its_runs, function, form, ...)            \
    if ((form).bits == (its_bits) && (form).has_minimum == (its_minimum) &&                        \
        (form).runs == (its_runs))                                                                 \
        function((quantised_form){its_bits, its_zero, its_minimum, its_runs}, __VA_ARGS__);

/* Calls function(form, ...) in a copy that is compiled for that form. */
#define SB_WITH_CONSTANT_FORM(...)                                                                 \
    do {                                                                                           \
        SB_QUANTISED_FORMS(SB_CALL_IF_FORM, __VA_ARGS__)                                           \
    } while (0)

/* Where codes may be negative, a tile of several rows takes their zero code away as it unpacks. */
enum { SB_SIGNED_CODES = SB_BYTE_ZERO_CODE == 0 };

SB_INLINE int zero_code_of(sb_type type) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    if (sb_quant_has_wide_levels(type))
        return SB_BYTE_ZERO_CODE;
    return scheme->table_bits ? 1 << (scheme->table_bits - 1) : scheme->zero_code;
}

/* Narrower codes take the widest form that is as fast. */
SB_INLINE quantised_form form_of(sb_type type) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
#ifdef SB_DOTS_IN_32_BITS
    int bits = 8;
#else
    int bits = scheme->has_minimum ? SB_MAX(scheme->code_bits, 4)
                                   : SB_MAX(scheme->table_bits, 4 + scheme->runs);
#endif
    return (quantised_form){.bits = sb_quant_has_wide_levels(type) ? 8 : bits,
                            .has_zero = zero_code_of(type) != 0,
                            .has_minimum = scheme->has_minimum,
                            .runs = scheme->runs};
}

/* The entries that a group's indices pick, which are then the lines of its 4-bit codes. */
typedef struct {
    _Alignas(vu) uint32_t lines[4][SB_PANEL];
} grid_entries;

/* One at a time, since gathers are no faster, and on some CPUs far slower. */
SB_INLINE void look_up_entries(const sb_grid *grid, const uint8_t *restrict codes,
                               grid_entries *restrict found) {
    uint16_t indices[8][SB_PANEL];
    SB_UNROLL
    for (size_t i = 0; i < grid->indices; i++)
        for (size_t output = 0; output < SB_PANEL; output++)
            indices[i][output] = sb_panel_index(grid, codes, i, output);
    const uint32_t *entries = grid->entries;
    for (size_t t = 0; t < 4; t++) {
        volatile uint32_t *line = found->lines[t]; /* or compilers would build vectors of them */
        const volatile uint16_t *first = indices[t * grid->indices / 4];
        SB_UNROLL
        for (size_t output = 0; output < SB_PANEL; output++)
            line[output] = entries[first[output]] |
                           (grid->indices == 8 ? entries[first[SB_PANEL + output]] << 4 : 0);
    }
}

/* Where the codes of one group lie. */
typedef struct {
    const uint8_t *panel;
    sb_group_place place;
    const grid_entries *entries; /* for a grid type */
} packed_group;

/* A step's field of `bits` bits, moved to bit `to` of each byte. */
SB_INLINE vu unpack_field(const uint8_t *lines, size_t step, uint32_t bits, uint32_t to) {
    vu line = vu_load(lines + step * bits / 8 * SB_LINE_BYTES);
    uint32_t from = (uint32_t)step * bits % 8;
    return (from < to ? line << (to - from) : line >> (from - to)) &
           0x01010101u * ((1u << bits) - 1) << to;
}

SB_INLINE vu unpack_grid_step(const sb_grid *grid, packed_group group, size_t step, size_t vector) {
    vu line = vu_load(&group.entries->lines[step / 2][vector * SB_LANES]);
    const uint8_t *signs = group.panel + group.place.codes + sb_panel_signs_offset(grid);
    if (grid->has_signs)
        line |= vu_load(signs + vector * sizeof(vu)) << (3 - (uint32_t)step / 2) & 0x88888888;
    return line >> (step % 2 ? 4 : 0) & 0x0F0F0F0F;
}

/* A byte for each of a step's four codes. */
SB_INLINE vu unpack_step(sb_type type, packed_group group, size_t step, size_t vector) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    const uint8_t *lines = group.panel + group.place.codes + vector * sizeof(vu);
    uint32_t low = (uint32_t)sb_panel_low_bits(scheme), high = scheme->code_bits - low;
    vu codes = scheme->grid.indices ? unpack_grid_step(&scheme->grid, group, step, vector)
                                    : unpack_field(lines, step, low, 0);
    if (high)
        codes |= unpack_field(lines + (size_t)low * SB_LINE_BYTES, step, high, low);
    if (!scheme->table_bits)
        return low == 8 ? vu_byte_codes(codes) : codes;
    typedef uint8_t sixteen __attribute__((vector_size(16)));
    sixteen table;
    memcpy(&table, scheme->table, sizeof table);
    table += (uint8_t)zero_code_of(type);
    return vu_lookup(&table, codes);
}

/* What turns a run's dot products into floats. */
typedef struct {
    vf scale, minimum;
} run_factors;

SB_INLINE vi unpack_sub(packed_group group, size_t byte, size_t output) {
    return vi_load_i8(group.panel + group.place.sub + byte * SB_PANEL + output);
}

SB_INLINE vf unpack_small_float(sb_scale_kind kind, vu byte) {
    if (kind == SB_SCALE_E8M0) {
        vu is_subnormal = (vu)((vi)byte < 2);
        return (vf)((is_subnormal & (byte + 1) << 21) | (~is_subnormal & (byte - 1) << 23));
    }
    vf normal = (vf)((byte << 20) + (119u << 23));
    return vf_at_most(normal, vf_fma(normal, vf_splat(2), vf_splat(-0x1p-7f))); /* if subnormal */
}

SB_INLINE run_factors unpack_factors(sb_type type, packed_group group, size_t run, size_t vector) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    size_t output = vector * SB_LANES;
    vf m = scheme->has_minimum ? vf_load_f16(group.panel + group.place.m + 2 * output) : (vf){0};
    if (!sb_quant_has_d(scheme)) {
        vu byte = (vu)unpack_sub(group, run, output) & 0xFF;
        return (run_factors){unpack_small_float(scheme->scale, byte), m};
    }
    vf d = vf_load_f16(group.panel + group.place.d + 2 * output);
    if (scheme->scale == SB_SCALE_D)
        return (run_factors){d, m};
    if (scheme->scale == SB_SCALE_ODD) {
        vi s = unpack_sub(group, 0, output) >> (run ? 4 : 0) & 15;
        return (run_factors){d * scheme->unit * vf_from_vi(s + s + 1), m};
    }
    vi sub = unpack_sub(group, run, output);
    if (scheme->scale == SB_SCALE_NIBBLES)
        return (run_factors){d * vf_from_vi(sub & 15), -(m * vf_from_vi(sub >> 4 & 15))};
    return (run_factors){d * vf_from_vi(sub),
                         scheme->has_minimum ? -(m * vf_from_vi(unpack_sub(group, 1, output))) : m};
}

#endif
