/* The nine quantised types as one scheme. Weights come in groups of 32 small unsigned codes, and
 *
 *     weight = scale × level(code) + minimum.
 *
 * The types differ in the width of a code and in where the scale and the minimum come from. */
#ifndef SB_MATH_QUANTISED_H
#define SB_MATH_QUANTISED_H

#include "math/formats.h"

/* K types too take activations in groups of 32, not 256, so that all types share one kernel. */
enum { SB_GROUP = 32, SB_SUPER_GROUPS = 8 };

typedef struct {
    uint8_t code_bits;
    uint8_t zero_code; /* level = code - zero_code */
    bool has_table;    /* level = sb_iq4_levels[code] */
    bool has_minimum;
    bool has_subscales;  /* K types: eight groups share d and m, which `sub` multiplies */
    bool has_two_scales; /* one for each half of a group */
} sb_quant_scheme;

/* In the header, so that a kernel specialised for one type can fold it away. */
static const sb_quant_scheme sb_quant_schemes[SB_TYPE_COUNT] = {
    [SB_TYPE_Q8_0] = {.code_bits = 8, .zero_code = 128},
    [SB_TYPE_Q4_0] = {.code_bits = 4, .zero_code = 8},
    [SB_TYPE_Q4_1] = {.code_bits = 4, .has_minimum = true},
    [SB_TYPE_Q5_0] = {.code_bits = 5, .zero_code = 16},
    [SB_TYPE_Q5_1] = {.code_bits = 5, .has_minimum = true},
    [SB_TYPE_IQ4_NL] = {.code_bits = 4, .has_table = true},
    [SB_TYPE_Q4_K] = {.code_bits = 4, .has_minimum = true, .has_subscales = true},
    [SB_TYPE_Q5_K] = {.code_bits = 5, .has_minimum = true, .has_subscales = true},
    [SB_TYPE_Q6_K] = {.code_bits = 6,
                      .zero_code = 32,
                      .has_subscales = true,
                      .has_two_scales = true},
};

static const int8_t sb_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

/* A group as stored, with its bit fields spread out. */
typedef struct {
    uint8_t codes[SB_GROUP];
    uint16_t d, m; /* f16 */
    int8_t sub[2]; /* of the scale, and of the minimum or the second scale */
} sb_quant_group;

/* A group as the arithmetic sees it. Every product that makes a scale or a minimum is exact. */
typedef struct {
    int8_t levels[SB_GROUP];
    float scales[2]; /* of each half; equal unless has_two_scales */
    float minimum;
} sb_quant_values;

/* Reads the `index`th group of a stored row. */
void sb_quant_read(sb_type type, const void *row, size_t index, sb_quant_group *group);

sb_quant_values sb_quant_evaluate(sb_type type, const sb_quant_group *group);
void sb_quant_to_f32(sb_type type, const sb_quant_group *group, float values[SB_GROUP]);

static inline size_t sb_quant_groups_a_block(sb_type type) {
    return sb_quant_schemes[type].has_subscales ? SB_SUPER_GROUPS : 1;
}

/* Whether levels take a whole byte. */
static inline bool sb_quant_has_wide_levels(sb_type type) {
    return sb_quant_schemes[type].code_bits == 8 || sb_quant_schemes[type].has_table;
}

/* Where a stored block keeps d. If it has m, that follows. */
static inline size_t sb_quant_scale_offset(sb_type type) {
    return type == SB_TYPE_Q6_K ? 208 : 0;
}

#endif
