/* Everything about a model but its weights, in one form, whatever file it came from. */
#ifndef SB_MODEL_CONFIG_H
#define SB_MODEL_CONFIG_H

#include "model/block.h"
#include "model/blocks/experts.h"
#include "model/blocks/indexer.h"
#include "model/blocks/latent.h"
#include "model/blocks/recurrent.h"
#include "model/encoder.h"
#include "model/ngrams.h"
#include "model/rope.h"
#include "model/streams.h"
#include "samebits/ops.h"

typedef enum {
#define SB_FAMILY(constant, name) SB_ARCH_##constant,
#include "model/families/list.h"
#undef SB_FAMILY
    SB_ARCH_COUNT,
    SB_DECODER_ARCH_COUNT = SB_ARCH_BERT,
} sb_arch;

enum {
    SB_MAX_LAYERS = 256,
    SB_MAX_CONTEXT = 1 << 24, /* positions are exact in f32 */
};

enum { SB_NO_ROPE = -1, SB_FULL_ROPE, SB_SLIDING_ROPE, SB_MAX_ROPES };

struct sb_layer_config {
    const sb_block *mixer; /* NULL: none */
    bool dense, sparse;    /* it has an MLP; it has experts */
    bool sliding;          /* it attends within the window */
    bool keys_are_values;  /* it has no V, and takes K's result before its norm and RoPE */
    bool borrows_cache; /* it has no K or V, and reads those of the last layer of its kind that has
                         */
    int rope;           /* which of the model's, or SB_NO_ROPE */

    /* Where these are 0, sb_config_finish() puts the model's. */
    uint32_t heads, kv_heads, head_size, mlp_size;
};

struct sb_config {
    sb_arch arch;
    uint32_t vocabulary_size, max_context;
    uint32_t layers, hidden_size, mlp_size;
    uint32_t draft_layers; /* stored after the others for multi-token prediction, and not loaded */
    sb_activation activation;
    bool tied; /* the embeddings are also the head */
    bool biased[SB_PART_COUNT];
    bool omitted[SB_PART_COUNT]; /* parts that the family has, but not this model */

    float norm_epsilon;
    float post_norm_epsilon;    /* of the norms after a block; 0: as the others */
    bool normalises_embeddings; /* without a gain */
    float embedding_scale, residual_scale, logit_scale;
    float logit_soft_cap, logit_logistic_cap; /* two forms of one function; 0: none */

    uint32_t heads, kv_heads, head_size;
    uint32_t window;
    bool normalises_across_heads;     /* the norms of Q and K take all heads together */
    bool normalises_values;           /* each head, without a gain */
    bool normalises_queries_and_keys; /* each head, without gains */
    float query_growth;               /* see sb_op_scale_by_position(); 0: none */
    uint32_t query_growth_period;
    bool gates_whole_heads; /* attention's gate has one value for each head */
    float attention_scale;
    bool scale_by_layer;      /* layer i divides attention_scale by i + 1 */
    float attention_soft_cap; /* 0: none */
    sb_rope_config ropes[SB_MAX_ROPES];

    sb_experts_config experts;
    sb_recurrent_config recurrent;
    sb_streams_config streams;
    sb_indexer_config indexer;
    sb_ngrams_config ngrams;
    sb_latent_config latent;
    uint32_t layer_input_size; /* of per-layer embeddings; 0: none */
    sb_encoder_config encoder;

    sb_layer_config layer[SB_MAX_LAYERS];
};

/* Every layer gets attention, the first RoPE and a dense MLP with SiLU, and every scale is 1. */
void sb_config_start(sb_config *config, sb_arch arch);

/* Also picks the RoPE of that kind of layer. */
void sb_config_slide(sb_config *config, uint32_t layer, bool sliding);

/* Every `period`th layer attends to everything, and the others slide. With 0, all slide. */
void sb_config_set_sliding_pattern(sb_config *config, uint32_t period);

/* Experts take the place of the layer's dense MLP, or the other way round. */
void sb_config_use_experts(sb_config *config, uint32_t layer, bool sparse);

/* Every layer has experts, and beside them a dense MLP of this size. */
void sb_config_share_an_expert(sb_config *config, uint32_t size);

void sb_config_set_biases(sb_config *config, bool qkv, bool mixer_output, bool mlp);

/* Fills in the sizes that layers and RoPEs leave to the model. What follows needs this first. */
void sb_config_finish(sb_config *config);

/* Refuses sizes and constants that make no model, or that are beyond any real one. */
sb_status sb_config_check(const sb_config *config, sb_error *error);

/* Adds what decides a logit, and nothing else: a field that no layer uses is left out. */
void sb_config_hash(const sb_config *config, sb_hasher *hasher);

/* NULL if no layer uses it. */
const sb_rope_config *sb_config_rope(const sb_config *config, int index);

static inline sb_site sb_site_of(const sb_config *config, uint32_t layer) {
    return (sb_site){config, &config->layer[layer], layer};
}

#endif
