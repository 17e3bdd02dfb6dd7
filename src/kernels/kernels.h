/* A table of kernels. Every table gives the bits of the scalar one, which is the definition: a SIMD
 * lane owns one output, so a kernel picks which outputs it computes together and never the order
 * inside one. */
#ifndef SB_KERNELS_KERNELS_H
#define SB_KERNELS_KERNELS_H

#include "kernels/panel.h"
#include "kernels/recurrence.h"

enum {
    SB_BLOCK = 256, /* the longest chain of a matmul */
    SB_BLOCK_GROUPS = SB_BLOCK / SB_GROUP,
    SB_PARTIAL_SUMS = 32, /* of a row sum */
    SB_CACHE_LINE_FLOATS = 16,
};

/* 32 activations, ready for a product with quantised weights. */
typedef struct {
    int8_t levels[SB_GROUP];
    float scale;
    float scaled_sum; /* scale × the sum of the levels, which a minimum multiplies */
    union {
        int32_t sums[3];       /* of the levels: each half, and the whole */
        int32_t crossed_start; /* in their place, beside words: see x86/dot_by_pairs.h */
    };
    int16_t pair_sums[3][2]; /* the same, split between the first and the last two of every four */
} sb_int8_group;

/* The same levels in 16 bits, for instruction sets that cannot multiply whole bytes: those of the
 * even inputs, and those of the odd ones. They lie a block's length after their group. */
typedef struct {
    int16_t by_parity[2][SB_GROUP / 2];
} sb_int8_words;

_Static_assert(sizeof(sb_int8_words) == sizeof(sb_int8_group), "they keep their distance");

static inline sb_int8_words *sb_words_of(const sb_int8_group *group) {
    return (sb_int8_words *)(group + SB_BLOCK_GROUPS);
}

/* How activations must be prepared for a type of weights. */
typedef enum {
    SB_INPUT_F32,
    SB_INPUT_BF16,
    SB_INPUT_INT8,
    SB_INPUT_WIDE_INT8, /* with room for the words */
    SB_INPUT_COUNT
} sb_input_format;

static inline sb_input_format sb_input_format_of(sb_type type) {
    if (sb_type_is_quantised(type))
        return sb_quant_has_wide_levels(type) ? SB_INPUT_WIDE_INT8 : SB_INPUT_INT8;
    return type == SB_TYPE_BF16 ? SB_INPUT_BF16 : SB_INPUT_F32;
}

/* Room for a prepared block of `count` activations, a multiple of SB_GROUP. */
static inline size_t sb_input_bytes(sb_input_format format, size_t count) {
    if (format == SB_INPUT_F32 || format == SB_INPUT_BF16)
        return count * sizeof(float);
    size_t before_words = format == SB_INPUT_WIDE_INT8 ? SB_BLOCK_GROUPS : 0;
    return (before_words + count / SB_GROUP) * sizeof(sb_int8_group);
}

typedef enum {
    SB_FOLD_SET,      /* y = a chain from +0 */
    SB_FOLD_ADD,      /* y = y + a chain from +0 */
    SB_FOLD_CONTINUE, /* y = a chain from y; f32 and f16 weights only */
} sb_fold;

/* Some rows times part of one panel. Matmuls and both products of attention are made of these. */
typedef struct {
    const void *x;   /* each row's `depth` prepared activations */
    size_t x_stride; /* in bytes */
    size_t rows;
    const uint8_t *panel;
    size_t first, depth; /* which inputs; whole pairs or groups, but for a bf16 panel's end */
    const uint8_t *next; /* the weights that will be needed next, to prefetch */
    float *y;            /* SB_PANEL outputs for each row */
    size_t y_stride;     /* in floats */
    sb_fold fold;
} sb_tile;

enum { SB_UNPACKED_ROWS = 8, SB_UNPACKED_SUMS = 4096 }; /* the most rows, and rows × outputs */

/* A whole product of a few rows with f32, f16 or bf16 weights that are not in panels. */
typedef struct {
    sb_type type;
    const float *x; /* [rows][inputs]; for bf16 weights, already rounded and flushed */
    const uint8_t *w;
    ptrdiff_t output_stride, input_stride; /* in bytes; one of them is a weight's size */
    float *y;                              /* [rows][outputs] */
    size_t rows, inputs;
    size_t outputs, block; /* multiples of SB_PANEL */
} sb_unpacked_tile;

/* The factors of an adapter are too thin for panels. They lie in f32 strips of [input][output]. */
enum { SB_STRIP = 16, SB_STRIP_ROWS = 6 };

static inline size_t sb_strip_offset(size_t inputs, size_t output, size_t input) {
    return (output / SB_STRIP * inputs + input) * SB_STRIP + output % SB_STRIP;
}

/* Rows from anywhere, times whole strips but for the last. */
typedef struct {
    const float *x[SB_STRIP_ROWS];
    float *y[SB_STRIP_ROWS];
    const float *strips;
    size_t rows, inputs, outputs, block;
    bool adds; /* y += the product × scale × factor, in place of y = the product */
    float scale, factor;
} sb_strip_tile;

typedef enum {
    SB_ELEMENTARY_EXP,
    SB_ELEMENTARY_LOG,
    SB_ELEMENTARY_SIN,
    SB_ELEMENTARY_COS,
    SB_ELEMENTARY_TANH,
    SB_ELEMENTARY_ERF,
    SB_ELEMENTARY_SQRT,
    SB_ELEMENTARY_EXPM1,
    SB_ELEMENTARY_LOG1P,
    SB_ELEMENTARY_COUNT,
} sb_elementary;

typedef struct {
    void (*prepare[SB_INPUT_COUNT])(void *prepared, const float *x, size_t count);
    void (*multiply[SB_TYPE_COUNT])(const sb_tile *tile);

    /* partial[i % SB_PARTIAL_SUMS] takes x[i], or its square by fma, in ascending i. */
    void (*accumulate)(float *partial, const float *x, size_t count);
    void (*accumulate_squares)(float *partial, const float *x, size_t count);

    /* NaN if any value is. A zero comes back as +0. */
    float (*max)(const float *x, size_t count);

    /* y = exp(x - max) for x <= max, or zero where that is under 2^-64. y may be x. */
    void (*softmax_weights)(float *y, const float *x, size_t count, float max);

    void (*silu)(float *x, size_t count);
    void (*gelu_tanh)(float *x, size_t count);
    void (*sigmoid)(float *x, size_t count);
    void (*clamped_swiglu)(float *gate, const float *up, size_t count, float limit, float alpha);

    /* For the KV cache: clamped to the largest finite f16. */
    void (*narrow_to_f16)(uint16_t *y, const float *x, size_t count);

    void (*multiply_unpacked)(const sb_unpacked_tile *tile);
    void (*apply)(sb_elementary function, float *x, size_t count);
    void (*power)(float *x, const float *exponents, size_t count);
    void (*gelu_erf)(float *x, size_t count);
    void (*gelu_erf_f32)(float *x, size_t count);
    sb_recurrence_kernels recurrence;
    void (*multiply_strips)(const sb_strip_tile *tile);
} sb_kernels;

/* Each overwrites the slots that it improves. */
void sb_kernels_install_scalar(sb_kernels *kernels);
void sb_kernels_install_avx2(sb_kernels *kernels);
void sb_kernels_install_avx_vnni(sb_kernels *kernels);
void sb_kernels_install_avx512(sb_kernels *kernels);
void sb_kernels_install_avx512_vnni(sb_kernels *kernels);
void sb_kernels_install_avx512_bf16(sb_kernels *kernels);
void sb_kernels_install_neon(sb_kernels *kernels);
void sb_kernels_install_neon_dotprod(sb_kernels *kernels);
void sb_kernels_install_neon_i8mm(sb_kernels *kernels);

#endif
