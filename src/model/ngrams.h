/* N-gram embeddings, which one layer adds to the residual streams before its mixer, as far as they
 * match each stream. */
#ifndef SB_MODEL_NGRAMS_H
#define SB_MODEL_NGRAMS_H

#include "model/block.h"
#include "ops/ngrams.h"

typedef struct {
    uint32_t layer;
    uint32_t table_rows, shards, head_size;
    uint32_t taps;      /* of a convolution whose taps are the longest n-gram apart */
    sb_ngram_hash hash; /* without a longest, the model has none */
} sb_ngrams_config;

extern const sb_part_row sb_ngrams_parts[];

bool sb_has_ngrams(sb_site at);
uint32_t sb_ngrams_shard_rows(sb_site at);

/* These are for the layer that has them. */
sb_status sb_ngrams_check(sb_site at, sb_error *error);
void sb_ngrams_hash(sb_site at, sb_hasher *hasher);
void sb_ngrams_describe_cache(sb_site at, sb_kv_layer *cache);
void sb_ngrams_add(sb_forward *f, uint32_t layer);

#endif
