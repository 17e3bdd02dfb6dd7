/* An indexer limits attention to the groups of positions that suit each query best. */
#ifndef SB_MODEL_BLOCKS_INDEXER_H
#define SB_MODEL_BLOCKS_INDEXER_H

#include "model/block.h"
#include "ops/indexed_attention.h"

typedef struct {
    uint32_t heads, head_size; /* without heads, the model has none */
    sb_index_budget budget;
} sb_indexer_config;

extern const sb_part_row sb_indexer_parts[];

bool sb_has_indexer(sb_site at);

/* These are for a layer that has one. Its cache is `config.layers` entries after the layer's. */
sb_status sb_indexer_check(sb_site at, sb_error *error);
void sb_indexer_hash(sb_site at, sb_hasher *hasher);
void sb_indexer_describe_cache(sb_site at, sb_kv_layer *cache);

/* Returns the choices for the mixer's input. It uses the last four scratch tensors. */
const sb_tensor *sb_indexer_choose(sb_forward *f, uint32_t layer, const sb_tensor *x);

#endif
