/* What Qwen4 keeps of Qwen3.5. */
#ifndef SB_MODEL_FAMILIES_QWEN3_5_H
#define SB_MODEL_FAMILIES_QWEN3_5_H

#include "model/families/usual.h"
#include "model/keys/recurrent.h"

uint32_t sb_qwen3_5_heads(sb_site at);

/* `turned` is the share of a head that RoPE turns, unless the config says. */
void sb_qwen3_5_read_hf(sb_keys keys, sb_config *config, float turned);
void sb_qwen3_5_read_experts(sb_keys keys, sb_config *config);
void sb_qwen3_5_read_moe_gguf(sb_keys keys, sb_config *config);
void sb_qwen3_5_add_small_experts(sb_config *config, uint32_t block);

// clang-format off
#define SB_QWEN3_5_HF_MIXERS                                                  \
    {SB_PART_Q, "self_attn.q_proj", .groups = sb_qwen3_5_heads},              \
    {SB_PART_ATTENTION_GATE, "self_attn.q_proj", .groups = sb_qwen3_5_heads}, \
    {SB_PART_K, "self_attn.k_proj"},                                          \
    {SB_PART_V, "self_attn.v_proj"},                                          \
    {SB_PART_MIXER_OUTPUT, "self_attn.o_proj"},                               \
    SB_USUAL_QK_NORMS,                                                        \
    {SB_PART_RECURRENT_INPUT, "linear_attn.in_proj_qkv"},                     \
    {SB_PART_RECURRENT_GATE, "linear_attn.in_proj_z"},                        \
    {SB_PART_INPUT_GATE, "linear_attn.in_proj_b"},                            \
    {SB_PART_STEP, "linear_attn.in_proj_a"},                                  \
    SB_HF_SCAN("linear_attn")

#define SB_QWEN3_5_HF_EXPERTS                      \
    SB_USUAL_EXPERTS,                              \
    {SB_PART_GATE, "mlp.shared_expert.gate_proj"}, \
    {SB_PART_UP, "mlp.shared_expert.up_proj"},     \
    {SB_PART_DOWN, "mlp.shared_expert.down_proj"}, \
    {SB_PART_SHARED_GATE, "mlp.shared_expert_gate"}

/* Later converters join the recurrent layers' projections in pairs. */
#define SB_QWEN3_5_GGUF                                             \
    {SB_PART_Q, "attn_q", .groups = sb_qwen3_5_heads},              \
    {SB_PART_ATTENTION_GATE, "attn_q", .groups = sb_qwen3_5_heads}, \
    {SB_PART_RECURRENT_INPUT, "attn_qkv"},                          \
    {SB_PART_RECURRENT_GATE, "attn_gate"},                          \
    {SB_PART_INPUT_GATE, "ssm_beta"},                               \
    {SB_PART_STEP, "ssm_alpha"},                                    \
    {SB_PART_RECURRENT_INPUT, "attn_qkv_gate"},                     \
    {SB_PART_RECURRENT_GATE, "attn_qkv_gate"},                      \
    {SB_PART_INPUT_GATE, "ssm_beta_alpha"},                         \
    {SB_PART_STEP, "ssm_beta_alpha"},                               \
    SB_GGUF_RATES,                                                  \
    SB_GGUF_SHARED_EXPERT,                                          \
    {SB_PART_SHARED_GATE, "ffn_gate_inp_shexp", .reshaped = true}
// clang-format on

#endif
