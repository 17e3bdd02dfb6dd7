/* What the files of ops/ share, and nothing above them sees. */
#ifndef SB_OPS_INTERNAL_H
#define SB_OPS_INTERNAL_H

#include "base/util.h"
#include "kernels/kernels.h"
#include "ops/matrix.h"
#include "ops/tensor.h"

/* Memory that grows to the largest use so far. Growing loses its contents. */
typedef struct {
    void *bytes;
    size_t capacity;
} sb_scratch;

struct sb_tensor {
    float *values;
    size_t rows, width;
    size_t capacity; /* in bytes */
};

struct sb_matrix {
    sb_type type;
    size_t outputs, inputs, panel_bytes;
    uint8_t *panels;
    bool has_factor;
    float factor; /* of every weight */
};

typedef enum {
    SB_SCRATCH_THREADS,  /* a slice for each thread */
    SB_SCRATCH_SHARED,   /* prepared activations, or the splits of attention */
    SB_SCRATCH_PLAN,     /* an operation's list of parts */
    SB_SCRATCH_TASKS,    /* and of tasks */
    SB_SCRATCH_PRODUCTS, /* the list given to sb_multiply() */
    SB_SCRATCH_ROUTES,
    SB_SCRATCH_PANELS, /* weights that are packed for one call */
    SB_SCRATCH_COUNT,
} sb_scratch_use;

enum { SB_DEVICE_TENSORS = 4 };

struct sb_device {
    sb_kernels kernels;
    sb_pool *pool;
    sb_device_info info;
    sb_error warning;
    bool out_of_memory;
    sb_scratch scratch[SB_SCRATCH_COUNT];
    sb_tensor tensors[SB_DEVICE_TENSORS]; /* for operations that are made of others */
};

/* These return NULL or false once the device is out of memory. */
void *sb_device_scratch(sb_device *device, sb_scratch_use use, size_t count, size_t size);
bool sb_tensor_shape(sb_device *device, sb_tensor *tensor, size_t rows, size_t width);

static inline float *sb_tensor_row(const sb_tensor *tensor, size_t row) {
    return tensor->values + row * tensor->width;
}

/* The inputs in a block of a matmul, and the keys in a split of attention. The contract fixes both.
 * This is the one place where drift differs: it follows the batch, as ordinary engines do. */
static inline size_t sb_device_block(const sb_device *device, size_t rows) {
    if (device->info.options.numerics != SB_NUMERICS_DRIFT || rows >= 32)
        return SB_BLOCK;
    return rows >= 8 ? 192 : rows >= 2 ? 128 : 64;
}

/* Calls `function` for every row, on several threads if `cost` (roughly cycles a row) is worth it.
 * It does nothing once the device is out of memory. */
typedef void sb_row_function(const sb_device *device, const void *context, size_t row);
void sb_device_for_rows(sb_device *device, size_t rows, size_t cost, sb_row_function *function,
                        const void *context);

/* y[rows][outputs] = x[rows][inputs] · weightᵀ + bias */
typedef struct {
    float *y;
    const float *x;
    size_t rows;
    const sb_matrix *weight;
    const float *bias;
} sb_product;

/* Computes them all in one parallel pass. Neighbours with the same x share its preparation. */
void sb_multiply(sb_device *device, const sb_product *products, size_t count);

void sb_matrix_read_row(const sb_matrix *matrix, size_t output, float *values);

float sb_row_sum(const sb_device *device, const float *x, size_t count);
float sb_row_sum_of_squares(const sb_device *device, const float *x, size_t count);
void sb_row_softmax(const sb_device *device, float *y, const float *x, size_t count);
void sb_row_soft_cap(float *x, size_t count, float cap);

/* Of one query's scores in attention: the largest, and the sum of their weights under it. */
typedef struct {
    float max, sum;
} sb_softmax_scale;

/* Turns a split's scores into weights. */
sb_softmax_scale sb_row_weigh_split(const sb_device *device, float *scores, size_t count);

/* Folds a split's weighted values into those of the splits before it. */
sb_softmax_scale sb_row_fold_split(const sb_device *device, float *restrict total,
                                   sb_softmax_scale of_total, const float *restrict split,
                                   sb_softmax_scale of_split, size_t count);

#endif
