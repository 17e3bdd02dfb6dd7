#include "model/architectures.h"

// clang-format off
#define LLAMA_STYLE_PARTS                                       \
    [SB_PART_EMBEDDINGS]       = "embed_tokens",                \
    [SB_PART_FINAL_NORM]       = "norm",                        \
    [SB_PART_HEAD]             = "lm_head",                     \
    [SB_PART_ATTENTION_NORM]   = "input_layernorm",             \
    [SB_PART_Q]                = "self_attn.q_proj",            \
    [SB_PART_K]                = "self_attn.k_proj",            \
    [SB_PART_V]                = "self_attn.v_proj",            \
    [SB_PART_ATTENTION_OUTPUT] = "self_attn.o_proj",            \
    [SB_PART_GATE]             = "mlp.gate_proj",               \
    [SB_PART_UP]               = "mlp.up_proj",                 \
    [SB_PART_DOWN]             = "mlp.down_proj"

#define LLAMA_PARTS                                             \
    LLAMA_STYLE_PARTS,                                          \
    [SB_PART_MLP_NORM]         = "post_attention_layernorm"

#define QK_NORM_PARTS                                           \
    [SB_PART_Q_NORM]           = "self_attn.q_norm",            \
    [SB_PART_K_NORM]           = "self_attn.k_norm"

static const sb_architecture architectures[SB_ARCH_COUNT] = {
    [SB_ARCH_GPT2] = {
        .name = "gpt2", .gguf_name = "gpt2", .hf_layers = "h",
        .layer_norm = true, .fused_qkv = true, .hf_transposed = true,
        .parts = {
            [SB_PART_EMBEDDINGS]       = "wte",
            [SB_PART_POSITIONS]        = "wpe",
            [SB_PART_FINAL_NORM]       = "ln_f",
            [SB_PART_HEAD]             = "lm_head",
            [SB_PART_ATTENTION_NORM]   = "ln_1",
            [SB_PART_Q]                = "attn.c_attn",
            [SB_PART_K]                = "attn.c_attn",
            [SB_PART_V]                = "attn.c_attn",
            [SB_PART_ATTENTION_OUTPUT] = "attn.c_proj",
            [SB_PART_MLP_NORM]         = "ln_2",
            [SB_PART_UP]               = "mlp.c_fc",
            [SB_PART_DOWN]             = "mlp.c_proj",
        },
    },
    [SB_ARCH_LLAMA] = {
        .name = "llama", .gguf_name = "llama", .hf_layers = "layers",
        .gguf_interleaved = true,
        .parts = {LLAMA_PARTS},
    },
    [SB_ARCH_MISTRAL] = {
        .name = "mistral", .hf_layers = "layers",
        .parts = {LLAMA_PARTS},
    },
    [SB_ARCH_QWEN2] = {
        .name = "qwen2", .gguf_name = "qwen2", .hf_layers = "layers",
        .parts = {LLAMA_PARTS},
    },
    [SB_ARCH_QWEN3] = {
        .name = "qwen3", .gguf_name = "qwen3", .hf_layers = "layers",
        .parts = {LLAMA_PARTS, QK_NORM_PARTS},
    },
    [SB_ARCH_QWEN3_MOE] = {
        .name = "qwen3_moe", .gguf_name = "qwen3moe", .hf_layers = "layers",
        .parts = {
            LLAMA_PARTS,
            QK_NORM_PARTS,
            [SB_PART_ROUTER]      = "mlp.gate",
            [SB_PART_EXPERT_GATE] = "gate_proj",
            [SB_PART_EXPERT_UP]   = "up_proj",
            [SB_PART_EXPERT_DOWN] = "down_proj",
        },
    },
    [SB_ARCH_GEMMA3] = {
        .name = "gemma3_text", .gguf_name = "gemma3", .hf_layers = "layers",
        .hf_gain_less_one = true,
        .parts = {
            LLAMA_STYLE_PARTS,
            QK_NORM_PARTS,
            [SB_PART_POST_ATTENTION_NORM] = "post_attention_layernorm",
            [SB_PART_MLP_NORM]            = "pre_feedforward_layernorm",
            [SB_PART_POST_MLP_NORM]       = "post_feedforward_layernorm",
        },
    },
};
// clang-format on

const sb_architecture *sb_architecture_of(sb_arch arch) {
    return &architectures[arch];
}

const char *sb_arch_name(sb_arch arch) {
    return architectures[arch].name;
}
