/* A model's config as the engine reads it, for callers who build its forward pass from the
 * operations of ops.h, as a trainer does. The steps are in docs/models.md.
 *
 * Internal: it serves the Python package, and may change in any release. */
#ifndef SAMEBITS_BLUEPRINT_H
#define SAMEBITS_BLUEPRINT_H

#include "samebits/ops.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SB_BLUEPRINT_LAYERS = 256, SB_BLUEPRINT_FREQUENCIES = 512 };

/* The arguments of sb_ops_rope(). There are head_size / 2 frequencies. */
typedef struct {
    float frequencies[SB_BLUEPRINT_FREQUENCIES];
    float magnitude;
} sb_blueprint_rope;

typedef struct {
    const char *architecture; /* as Hugging Face's model_type */
    uint32_t vocabulary_size, layers, hidden_size, mlp_size, heads, kv_heads, head_size;
    bool tied;                                      /* as the config says; a stored head wins */
    bool qkv_bias, attention_output_bias, mlp_bias; /* which projections have one */
    bool normalises_heads;                          /* of q and k, before RoPE */
    sb_activation activation;
    float norm_epsilon, attention_scale;
    uint32_t windows[SB_BLUEPRINT_LAYERS]; /* as in sb_attention_options */
    sb_blueprint_rope rope, sliding_rope;  /* for layers without a window, and with one */
} sb_blueprint;

/* Reads the config.json at `path`. It describes dense Llama-style models, which are llama, mistral,
 * qwen2 and qwen3; any other is SB_ERR_UNSUPPORTED. */
SB_API sb_status sb_blueprint_read(const char *path, sb_blueprint *blueprint, sb_error *error);

/* For callers who read a model's files themselves. Fails unless `name` in `folder` is a file that
 * sb_model_load() would open: a regular one, and no link to elsewhere (docs/limits.md). */
SB_API sb_status sb_model_check_file(const char *folder, const char *name, sb_error *error);

#ifdef __cplusplus
}
#endif

#endif
