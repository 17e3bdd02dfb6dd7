/* Embeddings of a token together with those before it, found by hashing. */
#ifndef SB_OPS_NGRAMS_H
#define SB_OPS_NGRAMS_H

#include "ops/cache.h"
#include "ops/matrix.h"

enum { SB_LONGEST_NGRAM = 8, SB_MOST_NGRAM_HEADS = 64 };

/* Each length from 2 on has its own heads, and each head its own rows of one table. */
typedef struct {
    uint32_t longest, heads_per_length;
    uint32_t end_token; /* no n-gram reaches past one, and it stands for what is missing */
    uint64_t multipliers[SB_LONGEST_NGRAM];
    uint32_t first_rows[SB_MOST_NGRAM_HEADS], row_counts[SB_MOST_NGRAM_HEADS];
} sb_ngram_hash;

static inline uint32_t sb_ngram_heads(const sb_ngram_hash *hash) {
    return (hash->longest - 1) * hash->heads_per_length;
}

/* A row of y holds a row of the table for each head. The table comes in shards of equal size. The
 * state is `longest` floats, and `spare` is overwritten. */
void sb_op_embed_ngrams(sb_device *device, sb_tensor *y, sb_tensor *spare, const uint32_t *tokens,
                        size_t count, const sb_state *state, const sb_matrix *const *shards,
                        const sb_ngram_hash *hash);

#endif
