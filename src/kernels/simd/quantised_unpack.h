/* From a quantised panel to the vectors that tiles multiply by. Include a vec_<isa>.h first. */
#ifndef SB_KERNELS_SIMD_QUANTISED_UNPACK_H
#define SB_KERNELS_SIMD_QUANTISED_UNPACK_H

#include "base/util.h"
#include "kernels/simd/quantised_form.h"

/* Every type has one of these forms: bits, has_zero, has_minimum and runs. */
#define SB_QUANTISED_FORMS(apply)                                                                  \
    apply(8, SB_BYTE_ZERO_CODE != 0, false, 1) apply(6, true, false, 2) apply(5, true, false, 1)   \
        apply(5, false, true, 1) apply(4, false, true, 1)

SB_INLINE int zero_code_of(sb_type type) {
    return sb_quant_has_wide_levels(type) ? SB_BYTE_ZERO_CODE : sb_quant_schemes[type].zero_code;
}

SB_INLINE quantised_form form_of(sb_type type) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    int bits = sb_quant_has_wide_levels(type) ? 8 : scheme->code_bits;
    return (quantised_form){.bits = SB_MAX(bits, scheme->zero_code ? 5 : 4),
                            .has_zero = zero_code_of(type) != 0,
                            .has_minimum = scheme->has_minimum,
                            .runs = scheme->has_two_scales ? 2 : 1};
}

/* A byte for each of a step's four codes. */
SB_INLINE vu unpack_step(sb_type type, const uint8_t *panel, sb_group_place place, size_t step,
                         size_t vector) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    const uint8_t *lines = panel + place.codes + vector * sizeof(vu);
    if (scheme->code_bits == 8)
        return vu_byte_codes(vu_load(lines + step * SB_LINE_BYTES));
    vu codes = vu_load(lines + step / 2 * SB_LINE_BYTES) >> (step % 2 ? 4 : 0) & 0x0F0F0F0F;
    if (scheme->has_table)
        return vu_byte_codes(vu_lookup(sb_iq4_levels, codes) ^ 0x80808080);
    uint32_t high_bits = scheme->code_bits - 4u, from = (uint32_t)step * high_bits % 8;
    if (high_bits == 0)
        return codes;
    vu high = vu_load(lines + (4 + step * high_bits / 8) * SB_LINE_BYTES);
    high = from < 4 ? high << (4 - from) : high >> (from - 4);
    return codes | (high & 0x10101010u * ((1u << high_bits) - 1));
}

/* What turns a run's dot products into floats. */
typedef struct {
    vf scale, minimum;
} run_factors;

SB_INLINE run_factors unpack_factors(sb_type type, const uint8_t *panel, sb_group_place place,
                                     size_t run, size_t vector) {
    const sb_quant_scheme *scheme = &sb_quant_schemes[type];
    size_t output = vector * SB_LANES;
    vf d = vf_load_f16(panel + place.d + 2 * output);
    vf m = scheme->has_minimum ? vf_load_f16(panel + place.m + 2 * output) : vf_splat(0);
    if (!scheme->has_subscales)
        return (run_factors){d, m};
    vf of_scale = vf_from_vi(vi_load_i8(panel + place.sub + run * SB_PANEL + output));
    vf of_minimum = vf_from_vi(vi_load_i8(panel + place.sub + SB_PANEL + output));
    return (run_factors){d * of_scale, -(m * of_minimum)};
}

#endif
