/* Runs of origins that many families share, under the names that transformers gave them in Llama.
 */
#ifndef SB_MODEL_FAMILIES_USUAL_H
#define SB_MODEL_FAMILIES_USUAL_H

#include "base/util.h"
#include "model/family.h"
#include "model/keys/encoders.h"
#include "model/keys/gguf.h"
#include "model/keys/hf.h"
#include "model/keys/sigmoid_experts.h"

#include <string.h>

// clang-format off
#define SB_USUAL_ENDS                                          \
    {SB_PART_EMBEDDINGS, "embed_tokens"},                      \
    {SB_PART_FINAL_NORM, "norm"},                              \
    {SB_PART_HEAD, "lm_head"}

#define SB_USUAL_NORMS                                         \
    {SB_PART_MIXER_NORM, "input_layernorm"},                   \
    {SB_PART_MLP_NORM, "post_attention_layernorm"}

#define SB_SANDWICH_NORMS                                      \
    {SB_PART_MIXER_NORM, "input_layernorm"},                   \
    {SB_PART_POST_MIXER_NORM, "post_attention_layernorm"},     \
    {SB_PART_MLP_NORM, "pre_feedforward_layernorm"},           \
    {SB_PART_POST_MLP_NORM, "post_feedforward_layernorm"}

#define SB_USUAL_ATTENTION                                     \
    {SB_PART_Q, "self_attn.q_proj"},                           \
    {SB_PART_K, "self_attn.k_proj"},                           \
    {SB_PART_V, "self_attn.v_proj"},                           \
    {SB_PART_MIXER_OUTPUT, "self_attn.o_proj"}

#define SB_USUAL_QK_NORMS                                      \
    {SB_PART_Q_NORM, "self_attn.q_norm"},                      \
    {SB_PART_K_NORM, "self_attn.k_norm"}

#define SB_USUAL_MLP                                           \
    {SB_PART_GATE, "mlp.gate_proj"},                           \
    {SB_PART_UP, "mlp.up_proj"},                               \
    {SB_PART_DOWN, "mlp.down_proj"}

/* One by one, or stacked as transformers 5 holds them. */
#define SB_USUAL_EXPERTS                                       \
    {SB_PART_ROUTER, "mlp.gate"},                              \
    {SB_PART_EXPERT_GATE, "mlp.experts.#.gate_proj"},          \
    {SB_PART_EXPERT_UP, "mlp.experts.#.up_proj"},              \
    {SB_PART_EXPERT_DOWN, "mlp.experts.#.down_proj"},          \
    {SB_PART_EXPERT_GATE, "mlp.experts.gate_up_proj", .bare = true}, \
    {SB_PART_EXPERT_UP, "mlp.experts.gate_up_proj", .bare = true},   \
    {SB_PART_EXPERT_DOWN, "mlp.experts.down_proj", .bare = true}

/* GGUF has other names for a dense MLP that stands beside experts. */
#define SB_GGUF_SHARED_EXPERT                                  \
    {SB_PART_GATE, "ffn_gate"}, {SB_PART_GATE, "ffn_gate_shexp"}, \
    {SB_PART_UP, "ffn_up"}, {SB_PART_UP, "ffn_up_shexp"},      \
    {SB_PART_DOWN, "ffn_down"}, {SB_PART_DOWN, "ffn_down_shexp"}

#define SB_BERT_CLASSIFIER                                     \
    {SB_PART_POOLED_DENSE, "pooler.dense"},                    \
    {SB_PART_POOLED_OUTPUT, "classifier", .outermost = true}

/* The embedding of a single type is stored as a vector. */
#define SB_GGUF_TYPES {SB_PART_TYPES, "token_types", .reshaped = true}
// clang-format on

#define SB_LLAMA_PARTS SB_USUAL_ENDS, SB_USUAL_NORMS, SB_USUAL_ATTENTION, SB_USUAL_MLP

#endif
