/* Operations whose rows are tokens that meet through a state. Each is defined token by token, so it
 * does not matter how a sequence is cut into steps. */
#ifndef SB_OPS_RECURRENCE_H
#define SB_OPS_RECURRENCE_H

#include "ops/cache.h"
#include "ops/matrix.h"
#include "ops/tensor.h"

enum { SB_CONVOLUTION_MAX_TAPS = 16 };

typedef struct {
    const sb_matrix *weights; /* F32, [channels, taps], the oldest token's tap first */
    const sb_tensor *bias;    /* may be NULL */
    uint32_t dilation;        /* the tokens from one tap to the next */
    bool silu;                /* of the result */
} sb_convolution;

/* The state holds the last inputs. There are two taps or more. */
uint64_t sb_convolution_state_floats(size_t channels, size_t taps, size_t dilation);

/* Convolves each column of x with its own past. */
void sb_op_convolve(sb_device *device, sb_tensor *y, const sb_tensor *x, const sb_state *state,
                    const sb_convolution *convolution);

/* One value for each head. */
typedef struct {
    const sb_tensor *bias;
    const sb_tensor *rates; /* none is positive */
    float least_step, most_step;
} sb_decay;

/* steps = clamp(softplus(steps + bias)); decays = exp(rates × steps) */
void sb_op_decay(sb_device *device, sb_tensor *decays, sb_tensor *steps, const sb_decay *decay);

/* Each head has a state of key_size × value_size. The heads of a group share queries and keys. */
typedef struct {
    uint32_t heads, groups, key_size, value_size;
    bool interleaved; /* head h is in group h mod groups, instead of a group being a run of heads */
} sb_scan_shape;

uint64_t sb_scan_state_floats(const sb_scan_shape *shape);

/* The width of a row of queries, keys and values. */
static inline uint64_t sb_scan_inputs(const sb_scan_shape *shape) {
    return 2 * (uint64_t)shape->groups * shape->key_size +
           (uint64_t)shape->heads * shape->value_size;
}

/* The gated delta rule. A row of x holds queries, keys and values; the first two are normalised in
 * place. `steps` is beta. */
void sb_op_delta_rule(sb_device *device, sb_tensor *y, sb_tensor *x, const sb_tensor *decays,
                      const sb_tensor *steps, const sb_state *state, const sb_scan_shape *shape);

/* Mamba-2's scan. A row of x holds values, keys (B) and queries (C). `skip` is D. */
void sb_op_mamba(sb_device *device, sb_tensor *y, const sb_tensor *x, const sb_tensor *decays,
                 const sb_tensor *steps, const sb_tensor *skip, const sb_state *state,
                 const sb_scan_shape *shape);

#endif
