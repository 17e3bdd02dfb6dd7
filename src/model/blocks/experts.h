#ifndef SB_MODEL_BLOCKS_EXPERTS_H
#define SB_MODEL_BLOCKS_EXPERTS_H

#include "ops/experts.h"

typedef struct {
    uint32_t count, size;
    sb_routing routing;
    float swiglu_limit, swiglu_alpha; /* as in sb_mixture */
    uint32_t latent_size; /* of the experts' inputs and outputs, if that is not the hidden size */
} sb_experts_config;

#endif
