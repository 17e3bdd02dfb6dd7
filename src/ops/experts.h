/* A mixture of experts, in two steps: routing chooses and weighs each row's experts, and mixing
 * runs them. No expert has a limit on its rows. */
#ifndef SB_OPS_EXPERTS_H
#define SB_OPS_EXPERTS_H

#include "ops/matrix.h"
#include "ops/tensor.h"

typedef enum { SB_SCORE_SOFTMAX, SB_SCORE_SOFTMAX_OF_CHOSEN, SB_SCORE_SIGMOID } sb_scoring;

typedef struct {
    sb_scoring scoring;
    uint32_t experts_per_token;
    uint32_t groups, groups_per_token; /* sigmoid only: a row keeps to its best groups; 0: none */
    bool renormalise;                  /* divide the chosen scores by their total plus `epsilon` */
    float epsilon;
    float scale; /* of every weight; 0: none */
} sb_routing;

/* A row of `routes` lists its experts in ascending order, and then their weights. `logits` is
 * overwritten. `choice_bias` (sigmoid only) enters the choice and not the weights, and
 * `expert_scales` the reverse. Either may be NULL. */
void sb_op_route(sb_device *device, sb_tensor *routes, sb_tensor *logits, const sb_routing *routing,
                 const sb_tensor *choice_bias, const sb_tensor *expert_scales);

/* down(activation(gate(x)) × up(x)), or without a gate down(activation(up(x))) */
typedef struct {
    const sb_matrix *gate, *up, *down;
    const sb_tensor *gate_bias, *up_bias, *down_bias; /* may be NULL */
} sb_expert;

typedef struct {
    const sb_expert *experts;
    uint32_t count;
    sb_activation activation;
    float swiglu_limit, swiglu_alpha; /* a limit puts clamped SwiGLU in the activation's place */
} sb_mixture;

/* y = the weighted sum of each row's experts. */
void sb_op_mix(sb_device *device, sb_tensor *y, const sb_tensor *x, const sb_tensor *routes,
               const sb_mixture *mixture);

#endif
