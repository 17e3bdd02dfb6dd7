/* A block is a mixer, in which a layer's rows meet, or an MLP. blocks/ has a file for each. */
#ifndef SB_MODEL_BLOCK_H
#define SB_MODEL_BLOCK_H

#include "base/hash.h"
#include "model/parts.h"
#include "ops/cache.h"

typedef struct sb_forward sb_forward;
typedef struct sb_layer sb_layer;
typedef struct sb_module sb_module;

typedef struct {
    const char *name;
    const sb_part_row *parts;
    bool uses_rope;

    /* Refuses sizes and constants that make no layer. It runs before any extent is asked for. */
    sb_status (*check)(sb_site at, sb_error *error);

    /* Adds what the shapes of the weights do not tell, with sb_hash_option(). May be NULL. */
    void (*hash)(sb_site at, sb_hasher *hasher);

    /* Arranges the loaded weights for run(). Returns false without memory. May be NULL. */
    bool (*prepare)(sb_site at, sb_layer *layer);

    /* Says what a mixer keeps of each sequence. May be NULL. */
    void (*describe_cache)(sb_site at, sb_kv_layer *cache);

    /* About how many values one row takes in its activations. */
    uint64_t (*row_values)(sb_site at);

    /* y = block(x). A mixer leaves its last projection, SB_PART_MIXER_OUTPUT, to the caller. */
    void (*run)(sb_forward *f, uint32_t layer, sb_tensor *y, const sb_tensor *x);
} sb_block;

extern const sb_block sb_attention_block, sb_dense_block, sb_experts_block;

typedef struct {
    const sb_block *items[3];
    size_t count;
} sb_blocks;

/* A layer's mixer, dense MLP and experts, as far as it has them. */
sb_blocks sb_blocks_at(sb_site at);

/* Adds the name and the value unless it is the usual one, so that a new option leaves the hashes of
 * models that lack it as they are. Options keep their names and their order for good. */
void sb_hash_option(sb_hasher *hasher, const char *name, double value, double usual);

/* For checks. The limits are far above any real model, and low enough that no sum of products
 * overflows 64 bits. They also bound a step's memory, which few weights could make vast. */
enum { SB_MAX_HEADS = 1 << 10, SB_MAX_HIDDEN_SIZE = 1 << 17, SB_MAX_MLP_SIZE = 1 << 18 };

sb_status sb_check_size(const char *name, uint32_t size, uint32_t limit, sb_error *error);
sb_status sb_check_above(const char *name, float value, int bound, sb_error *error);

#endif
