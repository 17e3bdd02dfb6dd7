/* From the rows of a sequence to one vector. */
#ifndef SB_OPS_POOLING_H
#define SB_OPS_POOLING_H

#include "ops/tensor.h"

/* The numbers enter a model's hash. */
typedef enum {
    SB_POOL_MEAN,
    SB_POOL_FIRST,
    SB_POOL_LAST,
    SB_POOL_MAX,
    SB_POOL_SUM_OVER_ROOT, /* of the number of rows */
    SB_POOL_WEIGHTED_MEAN, /* position p counts p + 1 times */
} sb_pooling;

/* The rows to pool: at least one. */
typedef struct {
    uint32_t first_row, first_position, count;
} sb_pooled_rows;

/* y[i] pools the rows of x that sequences[i] names, in ascending order. */
void sb_op_pool(sb_device *device, sb_tensor *y, const sb_tensor *x, sb_pooling pooling,
                const sb_pooled_rows *sequences, size_t count);

/* Scales a plain row to length 1, unless it is next to zero. */
void sb_row_normalise(const sb_device *device, float *x, size_t count);

#endif
