/* GGUF's quantised types as one scheme. Weights come in groups of 32 small unsigned codes, and
 *
 *     weight = scale × level(code) + minimum.
 *
 * The types differ in how codes are stored, and in where the scale and the minimum come from. */
#ifndef SB_MATH_QUANTISED_H
#define SB_MATH_QUANTISED_H

#include "math/formats.h"
#include "math/quantised_grids.h"

/* K types too take activations in groups of 32, not 256, so that all types share one kernel. */
enum { SB_GROUP = 32 };

/* A block has an f16 d, and an f16 m if the type has a minimum. A group has up to two bytes. */
typedef enum {
    SB_SCALE_D,       /* d; the minimum is m */
    SB_SCALE_BYTES,   /* d × the run's signed byte; the minimum is -m × the second byte */
    SB_SCALE_NIBBLES, /* d × the low nibble of the run's byte; the minimum is -m × its high one */
    SB_SCALE_ODD,     /* d × unit × (2s + 1), where s is the run's nibble of one byte */
    SB_SCALE_E8M0,    /* no d: the byte is an exponent */
    SB_SCALE_E4M3,    /* no d: the run's byte is a small float */
} sb_scale_kind;

/* A grid type stores indices of entries, each of which holds the codes of eight or four weights. */
typedef struct {
    const uint32_t *entries; /* weight i has nibble i / 4 of byte i % 4 */
    uint8_t indices;         /* in a group; 0 for other types */
    uint8_t high_bits;       /* of an index, above its byte */
    bool has_signs;          /* which become the top bit of each code */
} sb_grid;

typedef struct {
    uint8_t code_bits;
    uint8_t zero_code;    /* level = code - zero_code, unless there is a table */
    uint8_t table_bits;   /* that the table's levels need; 0 without one */
    uint8_t groups, runs; /* in a stored block, and in a group; each run has its own scale */
    bool has_minimum;
    sb_scale_kind scale;
    float unit;
    int8_t table[16]; /* level = table[code] */
    sb_grid grid;
} sb_quant_scheme;

#define SB_LEVELS(bits, ...) .code_bits = 4, .table_bits = bits, .table = {__VA_ARGS__}
#define SB_IQ4_LEVELS                                                                              \
    SB_LEVELS(8, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
#define SB_SIGNED_LEVELS(bits, a, b, c, d, e, f, g, h)                                             \
    SB_LEVELS(bits, a, b, c, d, e, f, g, h, -(a), -(b), -(c), -(d), -(e), -(f), -(g), -(h))
#define SB_FP4_LEVELS SB_SIGNED_LEVELS(5, 0, 1, 2, 3, 4, 6, 8, 12)
#define SB_ODD_SCALES(its_unit) .groups = 8, .scale = SB_SCALE_ODD, .unit = its_unit
#define SB_IQ2 SB_SIGNED_LEVELS(7, 8, 25, 43, 0, 0, 0, 0, 0), SB_ODD_SCALES(0.125f)
#define SB_IQ1 SB_LEVELS(5, -7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7), SB_ODD_SCALES(0.125f)
#define SB_K_SCALES .groups = 8, .scale = SB_SCALE_BYTES

/* In the header, so that a kernel specialised for one type can fold it away. */
static const sb_quant_scheme sb_quant_schemes[SB_TYPE_COUNT] = {
    [SB_TYPE_Q8_0] = {.code_bits = 8, .zero_code = 128, .groups = 1, .runs = 1},
    [SB_TYPE_Q4_0] = {.code_bits = 4, .zero_code = 8, .groups = 1, .runs = 1},
    [SB_TYPE_Q5_0] = {.code_bits = 5, .zero_code = 16, .groups = 1, .runs = 1},
    [SB_TYPE_Q4_1] = {.code_bits = 4, .has_minimum = true, .groups = 1, .runs = 1},
    [SB_TYPE_Q5_1] = {.code_bits = 5, .has_minimum = true, .groups = 1, .runs = 1},
    [SB_TYPE_TQ1_0] = {.code_bits = 2, .zero_code = 1, .groups = 8, .runs = 1},
    [SB_TYPE_TQ2_0] = {.code_bits = 2, .zero_code = 1, .groups = 8, .runs = 1},

    [SB_TYPE_Q2_K] =
        {.code_bits = 2, .has_minimum = true, .groups = 8, .scale = SB_SCALE_NIBBLES, .runs = 2},
    [SB_TYPE_Q3_K] = {.code_bits = 3, .zero_code = 4, SB_K_SCALES, .runs = 2},
    [SB_TYPE_Q4_K] = {.code_bits = 4, .has_minimum = true, SB_K_SCALES, .runs = 1},
    [SB_TYPE_Q5_K] = {.code_bits = 5, .has_minimum = true, SB_K_SCALES, .runs = 1},
    [SB_TYPE_Q6_K] = {.code_bits = 6, .zero_code = 32, SB_K_SCALES, .runs = 2},

    [SB_TYPE_IQ4_NL] = {SB_IQ4_LEVELS, .groups = 1, .runs = 1},
    [SB_TYPE_IQ4_XS] = {SB_IQ4_LEVELS, SB_K_SCALES, .runs = 1},
    [SB_TYPE_MXFP4] = {SB_FP4_LEVELS, .groups = 1, .scale = SB_SCALE_E8M0, .runs = 1},
    [SB_TYPE_NVFP4] = {SB_FP4_LEVELS, .groups = 2, .scale = SB_SCALE_E4M3, .runs = 2},

    [SB_TYPE_IQ3_S] = {SB_SIGNED_LEVELS(5, 1, 3, 5, 7, 9, 11, 13, 15), SB_ODD_SCALES(1), .runs = 1,
                       .grid = {sb_iq3_s_grid, 8, 1, true}},
    [SB_TYPE_IQ3_XXS] = {SB_SIGNED_LEVELS(7, 4, 12, 20, 28, 36, 44, 52, 62), SB_ODD_SCALES(0.25f),
                         .runs = 1, .grid = {sb_iq3_xxs_grid, 8, 0, true}},
    [SB_TYPE_IQ2_S] = {SB_IQ2, .runs = 2, .grid = {sb_iq2_s_grid, 4, 2, true}},
    [SB_TYPE_IQ2_XS] = {SB_IQ2, .runs = 2, .grid = {sb_iq2_xs_grid, 4, 1, true}},
    [SB_TYPE_IQ2_XXS] = {SB_IQ2, .runs = 1, .grid = {sb_iq2_xxs_grid, 4, 0, true}},
    [SB_TYPE_IQ1_M] = {SB_IQ1, .runs = 2, .grid = {sb_iq1_grid, 4, 4, false}},
    [SB_TYPE_IQ1_S] = {SB_IQ1, .runs = 1, .grid = {sb_iq1_grid, 4, 4, false}},
};

/* A group as stored, with its bit fields spread out. */
typedef struct {
    uint8_t codes[SB_GROUP]; /* unless the type has a grid */
    uint16_t indices[8];
    uint32_t signs; /* bit 4n + t is for nibble n of the entry of weights 8t to 8t + 7 */
    uint16_t d, m;  /* f16 */
    uint8_t sub[2];
} sb_quant_group;

/* A group as the arithmetic sees it. Every product that makes a scale or a minimum is exact. */
typedef struct {
    int8_t levels[SB_GROUP];
    float scales[2], minimums[2]; /* of each run */
} sb_quant_values;

/* Reads the `index`th group of a stored row. */
void sb_quant_read(sb_type type, const void *row, size_t index, sb_quant_group *group);

sb_quant_values sb_quant_evaluate(sb_type type, const sb_quant_group *group);
void sb_quant_to_f32(sb_type type, const sb_quant_group *group, float values[SB_GROUP]);

/* Whether the scales of these blocks make only finite weights. */
bool sb_quant_all_finite(sb_type type, const uint8_t *blocks, size_t count);

/* Gives a stored block this d and m, or scales of about d if it has none. */
void sb_quant_set_scales(sb_type type, uint8_t *block, float d, float m);

/* Whether levels take a whole byte. */
static inline bool sb_quant_has_wide_levels(sb_type type) {
    return sb_quant_schemes[type].code_bits == 8 || sb_quant_schemes[type].table_bits == 8;
}

static inline bool sb_quant_has_d(const sb_quant_scheme *scheme) {
    return scheme->scale != SB_SCALE_E8M0 && scheme->scale != SB_SCALE_E4M3;
}

/* How many bytes of sb_quant_group.sub a type uses. */
static inline size_t sb_quant_sub_bytes(const sb_quant_scheme *scheme) {
    if (scheme->scale == SB_SCALE_D || scheme->scale == SB_SCALE_ODD)
        return scheme->scale == SB_SCALE_ODD;
    return scheme->has_minimum ? 2 : scheme->runs;
}

#endif
