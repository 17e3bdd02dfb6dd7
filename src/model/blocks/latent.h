#ifndef SB_MODEL_BLOCKS_LATENT_H
#define SB_MODEL_BLOCKS_LATENT_H

#include "model/block.h"

/* A layer's head_size is that of the part of a query or key that RoPE turns. */
typedef struct {
    uint32_t query_rank; /* 0: queries come straight from the input */
    uint32_t rank;       /* of the latent that keys and values come from */
    uint32_t key_size;   /* of the part that RoPE leaves alone */
    uint32_t value_size;
    bool stores_rope_pairs; /* the files have the turned rows in the order of sb_rope_pairs() */
} sb_latent_config;

extern const sb_block sb_latent_block;

#endif
