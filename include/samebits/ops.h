/* The contract's arithmetic without a model, on the caller's strided tensors. Each operation gives
 * the bits that the engine computes for the same values: see docs/spec/numerics.md. */
#ifndef SAMEBITS_OPS_H
#define SAMEBITS_OPS_H

#include "samebits/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Kernels, threads and scratch memory. One thread uses a device at a time. */
typedef struct sb_device sb_device;

typedef struct {
    sb_compute_options options; /* with every default filled in */
    const char *kernels;        /* the kernel table in use, such as "avx2" */
    const char *warning;        /* NULL, or why a faster table was passed over */
} sb_device_info;

/* Picks the fastest kernel table that agrees with the scalar definition. `options` may be NULL. */
SB_API sb_status sb_device_create(const sb_compute_options *options, sb_device **out,
                                  sb_error *error);
SB_API void sb_device_free(sb_device *device);
SB_API const sb_device_info *sb_device_describe(const sb_device *device);

/* Calls work(context) on up to `threads` threads at once, and returns when all have finished.
 * `flags` is 0. OpenMP's GOMP_parallel() is such a function. */
typedef void (*sb_parallel)(void (*work)(void *), void *context, unsigned threads, unsigned flags);

/* From now on the device works on the caller's threads, and its own sleep. Two sets of threads that
 * take turns slow each other down, as each spins for a while after its work. NULL undoes this. */
SB_API void sb_device_borrow_threads(sb_device *device, sb_parallel parallel);

typedef struct {
    const char *name;
    bool runs_here;
    sb_compute_options options; /* these select it */
} sb_kernel_table_info;

/* Lists this build's kernel tables, fastest first. Returns false past the last. */
SB_API bool sb_kernel_table_describe(size_t index, sb_kernel_table_info *info);

/* Compares a table with the scalar definition, bit for bit, over swept sizes and extreme values.
 * SB_ERR_NUMERIC names the kernel that differs; SB_ERR_UNSUPPORTED means that it cannot run here.
 */
SB_API sb_status sb_kernel_table_check(size_t index, sb_error *error);

typedef enum {
    SB_ACTIVATION_SILU,
    SB_ACTIVATION_GELU_TANH,
    SB_ACTIVATION_GELU_ERF,
    SB_ACTIVATION_RELU,
    SB_ACTIVATION_RELU_SQUARED,
    SB_ACTIVATION_SIGMOID,
    SB_ACTIVATION_GELU_ERF_F32, /* the erf form in f32 steps alone: faster, with other bits */
} sb_activation;

typedef enum { SB_ELEMENT_F32, SB_ELEMENT_F16, SB_ELEMENT_BF16 } sb_element;

/* The caller's memory, as a matrix. Strides count elements, and may be zero or negative.
 *
 * Operations compute in f32 and round once to the output's type. An output may overlap the inputs,
 * and is left as it was when a call fails. */
typedef struct {
    void *data;
    sb_element element;
    size_t rows, columns;
    ptrdiff_t row_stride, column_stride;
} sb_view;

/* Matrices of one shape, `stride` elements apart: a batch, or the heads of attention. */
typedef struct {
    sb_view first;
    size_t count;
    ptrdiff_t stride;
} sb_stack;

/* y = x · weightᵀ + bias. The weight's type picks the arithmetic. `bias` is one row, or NULL. */
SB_API sb_status sb_ops_matmul(sb_device *device, const sb_view *y, const sb_view *x,
                               const sb_view *weight, const sb_view *bias, sb_error *error);

/* y[i] = x[i] · weight[i]ᵀ */
SB_API sb_status sb_ops_matmul_stacks(sb_device *device, const sb_stack *y, const sb_stack *x,
                                      const sb_stack *weight, sb_error *error);

/* Over each row. `weight` and `bias` are one row each, and `bias` may be NULL. */
SB_API sb_status sb_ops_rms_norm(sb_device *device, const sb_view *y, const sb_view *x,
                                 const sb_view *weight, float epsilon, sb_error *error);
SB_API sb_status sb_ops_layer_norm(sb_device *device, const sb_view *y, const sb_view *x,
                                   const sb_view *weight, const sb_view *bias, float epsilon,
                                   sb_error *error);

/* y = activation(x) × multiplier; `multiplier` may be NULL. */
SB_API sb_status sb_ops_activate(sb_device *device, const sb_view *y, const sb_view *x,
                                 sb_activation activation, const sb_view *multiplier,
                                 sb_error *error);

typedef enum {
    SB_FUNCTION_EXP,
    SB_FUNCTION_LOG,
    SB_FUNCTION_SIN,
    SB_FUNCTION_COS,
    SB_FUNCTION_TANH,
    SB_FUNCTION_ERF,
    SB_FUNCTION_SQRT,
    SB_FUNCTION_EXPM1,
    SB_FUNCTION_LOG1P,
    /* These work over each row, and the last gives one column. */
    SB_FUNCTION_SOFTMAX,
    SB_FUNCTION_LOG_SOFTMAX,
    SB_FUNCTION_SUM,
} sb_function;

SB_API sb_status sb_ops_apply(sb_device *device, const sb_view *y, const sb_view *x,
                              sb_function function, sb_error *error);

/* y = x to the power of `exponent`, element by element, with the special cases of C's pow(). */
SB_API sb_status sb_ops_power(sb_device *device, const sb_view *y, const sb_view *x,
                              const sb_view *exponent, sb_error *error);

/* Rotates each head of row i by positions[i] × `frequencies`, one row of half a head's size.
 * `magnitude` multiplies the sines and cosines, and is 1 except under YaRN. */
SB_API sb_status sb_ops_rope(sb_device *device, const sb_view *y, const sb_view *x,
                             const sb_view *frequencies, float magnitude, const uint32_t *positions,
                             sb_error *error);

typedef struct {
    uint32_t head_size;
    float scale;
    uint32_t window;  /* keys that a query sees, its own included; 0: all */
    float soft_cap;   /* of the scaled scores; 0: none */
    sb_element cache; /* what keys and values are rounded to: F32 or F16 */
} sb_attention_options;

/* Causal attention over one sequence. Each row holds the heads of one position side by side. k and
 * v start at position 0, and q holds the last of those positions. */
SB_API sb_status sb_ops_attention(sb_device *device, const sb_view *y, const sb_view *q,
                                  const sb_view *k, const sb_view *v,
                                  const sb_attention_options *options, sb_error *error);

typedef struct {
    float scale;
    bool causal; /* query i sees no key past i */
    /* NULL, or queries by keys for each head of q. It is added to the scaled scores, but a value of
     * -65504 or less hides its key. */
    const sb_stack *mask;
    /* NULL, or one column for each head of q, which gets each query's log Σ exp(score). */
    const sb_stack *log_sums;
} sb_masked_attention_options;

/* Attention over stacks of heads, in which each query may see any keys. A hidden key is as if
 * absent, so padding changes no bit, wherever it lies. A query that sees none gets zeros.
 * Neighbours among the heads of q share a head of k and v. */
SB_API sb_status sb_ops_masked_attention(sb_device *device, const sb_stack *y, const sb_stack *q,
                                         const sb_stack *k, const sb_stack *v,
                                         const sb_masked_attention_options *options,
                                         sb_error *error);

#ifdef __cplusplus
}
#endif

#endif
