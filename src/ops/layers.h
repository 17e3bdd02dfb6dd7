/* The operations of a forward pass, attention apart. Under contract 1 each row of a result depends
 * on that row of the inputs alone. Outputs come first, and may be inputs only where it says so. */
#ifndef SB_OPS_LAYERS_H
#define SB_OPS_LAYERS_H

#include "ops/matrix.h"
#include "ops/tensor.h"

/* y[i] = row ids[i] of the table, in f32. */
void sb_op_embed(sb_device *device, sb_tensor *y, const sb_matrix *table, const uint32_t *ids,
                 size_t count);

/* y[i] = x[rows[i]] */
void sb_op_gather(sb_device *device, sb_tensor *y, const sb_tensor *x, const uint32_t *rows,
                  size_t count);

/* The same in place, for ascending rows. */
void sb_op_keep_rows(sb_device *device, sb_tensor *x, const uint32_t *rows, size_t count);

void sb_op_add(sb_device *device, sb_tensor *x, const sb_tensor *addend);
void sb_op_scale(sb_device *device, sb_tensor *x, float factor);

/* x *= factors. Narrower factors each cover consecutive elements, and one row serves every row. */
void sb_op_multiply(sb_device *device, sb_tensor *x, const sb_tensor *factors);

/* x *= sigmoid(gate), likewise. It overwrites `gate`. */
void sb_op_gate(sb_device *device, sb_tensor *x, sb_tensor *gate);

/* x *= 1 + beta * log(1 + floor(positions[row] / period)) */
void sb_op_scale_by_position(sb_device *device, sb_tensor *x, const uint32_t *positions,
                             uint32_t period, float beta);

/* x = cap * tanh(x / cap). The second goes by way of the sigmoid: far faster, with other bits. */
void sb_op_soft_cap(sb_device *device, sb_tensor *x, float cap);
void sb_op_logistic_cap(sb_device *device, sb_tensor *x, float cap);

/* y may be x. A weight narrower than x normalises each piece of its width alone, as for heads. */
void sb_op_rms_norm(sb_device *device, sb_tensor *y, const sb_tensor *x, const sb_tensor *weight,
                    float epsilon);
void sb_op_layer_norm(sb_device *device, sb_tensor *y, const sb_tensor *x, const sb_tensor *weight,
                      const sb_tensor *bias, float epsilon);

/* Normalises each `group` elements alone. `weight` is NULL, or as wide as a group or as x. */
void sb_op_rms_norm_groups(sb_device *device, sb_tensor *y, const sb_tensor *x,
                           const sb_tensor *weight, size_t group, float epsilon);

/* x = activation(x) * multiplier; `multiplier` may be NULL. */
void sb_op_activate(sb_device *device, sb_tensor *x, sb_activation activation,
                    const sb_tensor *multiplier);

/* gate = g * sigmoid(alpha * g) * (u + 1), with g at most `limit` and u within it either way. */
void sb_op_clamped_swiglu(sb_device *device, sb_tensor *gate, const sb_tensor *up, float limit,
                          float alpha);

typedef struct {
    sb_tensor *y;
    const sb_matrix *weight;
    const sb_tensor *bias; /* may be NULL */
} sb_projection;

/* y = x · weightᵀ + bias, for several projections of one input at once. */
void sb_op_linear(sb_device *device, const sb_projection *projections, size_t count,
                  const sb_tensor *x);

/* Row i holds magnitude × the cosines, then the sines, of positions[i] × `frequencies`. */
void sb_op_rope_angles(sb_device *device, sb_tensor *angles, const sb_tensor *frequencies,
                       float magnitude, const uint32_t *positions, size_t count);

/* Turns the start of every head, as wide as `angles`, pairing its first half with its second. */
void sb_op_rope(sb_device *device, sb_tensor *x, const sb_tensor *angles, size_t head_size);

/* These see a row as `pieces` equal pieces, such as heads. */

/* y = `count` columns of each piece, from `first`. */
void sb_op_slice(sb_device *device, sb_tensor *y, const sb_tensor *x, size_t pieces, size_t first,
                 size_t count);

/* Each piece of y is a's and then b's. */
void sb_op_join(sb_device *device, sb_tensor *y, const sb_tensor *a, const sb_tensor *b,
                size_t pieces);

/* Piece i of y = piece i of x · weights[i]ᵀ */
void sb_op_linear_pieces(sb_device *device, sb_tensor *y, const sb_tensor *x,
                         const sb_matrix *const *weights, size_t pieces);

#endif
