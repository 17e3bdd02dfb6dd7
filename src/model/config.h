/* Everything about a model but its weights, in one form, whatever file it came from. */
#ifndef SB_MODEL_CONFIG_H
#define SB_MODEL_CONFIG_H

#include "base/hash.h"
#include "model/architectures.h"
#include "model/rope.h"
#include "samebits/ops.h"

enum {
    SB_MAX_LAYERS = 256,
    SB_MAX_HEAD_SIZE = 1024,
    SB_MAX_CONTEXT = 1 << 24, /* positions are exact in f32 */
};

typedef struct {
    bool sliding; /* it attends within the window, and uses `sliding_rope` */
    bool sparse;  /* experts take the place of its MLP */
} sb_layer_config;

typedef struct {
    sb_arch arch;
    uint32_t vocabulary_size, max_context;
    uint32_t layers, hidden_size, mlp_size;
    uint32_t heads, kv_heads, head_size;
    uint32_t window;
    uint32_t experts, experts_per_token, expert_size;
    bool renormalise_experts;

    bool tied; /* the embeddings are also the head */
    bool qkv_bias, attention_output_bias, mlp_bias;
    sb_activation activation;
    float norm_epsilon;
    float embedding_scale, attention_scale;
    bool scale_by_layer;                      /* layer i divides attention_scale by i + 1 */
    float attention_soft_cap, logit_soft_cap; /* 0: none */

    sb_rope_config rope, sliding_rope; /* unused where positions are embedded */
    sb_layer_config layer[SB_MAX_LAYERS];
} sb_config;

/* The RoPE of the sliding layers, or of the others. NULL if no layer uses it. */
const sb_rope_config *sb_config_rope(const sb_config *config, bool sliding);

/* Refuses sizes and constants that make no model, or that are beyond any real one. */
sb_status sb_config_check(const sb_config *config, sb_error *error);

/* Adds what decides a logit, and nothing else: a field that no layer uses is left out. */
void sb_config_hash(const sb_config *config, sb_hasher *hasher);

/* One tensor of a model. A matrix is [outputs, inputs]; a gain or a bias has one column, so that
 * whatever moves a matrix's rows moves its bias too. */
typedef enum { SB_WEIGHT_MATRIX, SB_WEIGHT_GAIN, SB_WEIGHT_BIAS } sb_weight_kind;

typedef struct {
    sb_part part;
    sb_weight_kind kind;
    uint32_t layer, expert; /* 0 where they do not apply */
    uint32_t rows, columns;
} sb_weight;

/* weights.c: those of a checked config, in canonical order. Release *weights with sb_free(). */
sb_status sb_weights_list(const sb_config *config, sb_weight **weights, size_t *count,
                          sb_error *error);

/* Gains, biases, routers and position embeddings are held in f32, whatever the dtype. */
static inline bool sb_weight_is_always_f32(const sb_weight *weight) {
    return weight->kind != SB_WEIGHT_MATRIX || weight->part == SB_PART_ROUTER ||
           weight->part == SB_PART_POSITIONS;
}

#endif
