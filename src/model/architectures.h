/* What each architecture is made of. */
#ifndef SB_MODEL_ARCHITECTURES_H
#define SB_MODEL_ARCHITECTURES_H

#include "samebits/base.h"

typedef enum {
    SB_ARCH_GPT2,
    SB_ARCH_LLAMA,
    SB_ARCH_MISTRAL,
    SB_ARCH_QWEN2,
    SB_ARCH_QWEN3,
    SB_ARCH_QWEN3_MOE,
    SB_ARCH_GEMMA3,
    SB_ARCH_COUNT,
} sb_arch;

/* Every part that the forward pass knows. The numbers enter a model's hash and the seeds of
 * generated weights, so a new part goes at the end. */
typedef enum {
    SB_PART_EMBEDDINGS,
    SB_PART_POSITIONS,
    SB_PART_FINAL_NORM,
    SB_PART_HEAD,

    SB_PART_ATTENTION_NORM, /* from here on, parts of a layer */
    SB_PART_Q,
    SB_PART_K,
    SB_PART_V,
    SB_PART_Q_NORM,
    SB_PART_K_NORM,
    SB_PART_ATTENTION_OUTPUT,
    SB_PART_POST_ATTENTION_NORM,
    SB_PART_MLP_NORM,
    SB_PART_GATE,
    SB_PART_UP,
    SB_PART_DOWN,
    SB_PART_ROUTER,
    SB_PART_EXPERT_GATE,
    SB_PART_EXPERT_UP,
    SB_PART_EXPERT_DOWN,
    SB_PART_POST_MLP_NORM,
    SB_PART_COUNT,
} sb_part;

static inline bool sb_part_is_in_layer(sb_part part) {
    return part >= SB_PART_ATTENTION_NORM;
}

static inline bool sb_part_is_expert(sb_part part) {
    return part >= SB_PART_EXPERT_GATE && part <= SB_PART_EXPERT_DOWN;
}

typedef struct {
    const char *name;      /* Hugging Face's model_type */
    const char *gguf_name; /* NULL: GGUF files it under another architecture */
    bool layer_norm;       /* norms subtract the mean and have a bias */

    /* How files differ from the canonical weights. */
    bool fused_qkv;        /* one tensor holds Q, then K, then V */
    bool hf_transposed;    /* a layer's matrices are [inputs, outputs] */
    bool hf_gain_less_one; /* a norm stores its gain minus 1 */
    bool gguf_interleaved; /* the rows of Q and K are ordered for RoPE on neighbours */
    const char *hf_layers; /* what comes before a layer's number */

    /* Hugging Face's name for each part that the architecture has. */
    const char *parts[SB_PART_COUNT];
} sb_architecture;

const sb_architecture *sb_architecture_of(sb_arch arch);

/* Hugging Face's model_type. */
const char *sb_arch_name(sb_arch arch);

#endif
