#ifndef SB_MODEL_BLOCKS_EXPERTS_H
#define SB_MODEL_BLOCKS_EXPERTS_H

#include "ops/experts.h"

typedef struct {
    uint32_t count, size;
    sb_routing routing;
} sb_experts_config;

#endif
