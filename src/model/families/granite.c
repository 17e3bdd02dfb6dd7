/* Granite: a Llama with scales on the embeddings, attention, each update and the logits. Granite 4
 * fuses its MLP, and may have experts beside it and Mamba-2 in most layers. It calls itself
 * granitemoehybrid even where it has neither. */
#include "model/families/usual.h"
#include "model/keys/recurrent.h"

#include <string.h>

static void use_no_rope(sb_config *config) {
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].rope = SB_NO_ROPE;
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_read_ropes(k, config);
    config->embedding_scale = sb_key_real(k, "embedding_multiplier", 1);
    config->attention_scale = sb_key_real(k, "attention_multiplier", 1);
    config->residual_scale = sb_key_real(k, "residual_multiplier", 1);
    config->logit_scale = 1 / sb_key_real(k, "logits_scaling", 1);
}

/* To llama.cpp a scale of 0 is none. */
static void read_gguf_scale(sb_keys k, const char *name, float *scale) {
    float given = sb_key_real(k, name, 0);
    *scale = given != 0 ? given : *scale;
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    read_gguf_scale(k, "embedding_scale", &config->embedding_scale);
    read_gguf_scale(k, "attention.scale", &config->attention_scale);
    read_gguf_scale(k, "residual_scale", &config->residual_scale);
    config->logit_scale = 1 / sb_key_real(k, sb_key_required(k, "logit_scale"), 1);
    if (!sb_key_flag(k, "rope.scaling.finetuned", true))
        use_no_rope(config);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->embedding_scale = 1.75f;
    config->residual_scale = 0.6875f;
    config->logit_scale = 0.8125f;
}

static const sb_origin hf[] = {SB_LLAMA_PARTS, {0}};

const sb_family sb_granite_family = {
    .name = "granite",
    .gguf_name = "granite",
    .hf = hf,
    .gguf_rope_pairs = true,
    .hf_defaults = "{\"max_position_embeddings\": 2048}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};

static const sb_origin granite4_hf[] = {
    SB_USUAL_ENDS,
    SB_USUAL_NORMS,
    SB_USUAL_ATTENTION,
    {SB_PART_GATE, "shared_mlp.input_linear"},
    {SB_PART_UP, "shared_mlp.input_linear"},
    {SB_PART_DOWN, "shared_mlp.output_linear"},
    SB_HF_MAMBA("mamba"),
    {SB_PART_ROUTER, "block_sparse_moe.router.layer"},
    {SB_PART_EXPERT_GATE, "block_sparse_moe.input_linear"},
    {SB_PART_EXPERT_UP, "block_sparse_moe.input_linear"},
    {SB_PART_EXPERT_DOWN, "block_sparse_moe.output_linear"},
    /* As transformers 5 holds them. */
    {SB_PART_ROUTER, "block_sparse_moe.router"},
    {SB_PART_EXPERT_GATE, "block_sparse_moe.experts.gate_up_proj", .bare = true},
    {SB_PART_EXPERT_UP, "block_sparse_moe.experts.gate_up_proj", .bare = true},
    {SB_PART_EXPERT_DOWN, "block_sparse_moe.experts.down_proj", .bare = true},
    {0},
};

/* The MLP size so far is that of one expert. */
static void add_experts(sb_config *config, uint32_t count, uint32_t per_token,
                        uint32_t shared_size) {
    config->experts = (sb_experts_config){.count = count,
                                          .size = config->mlp_size,
                                          .routing = {SB_SCORE_SOFTMAX_OF_CHOSEN, per_token}};
    sb_config_share_an_expert(config, shared_size);
}

static void read_mamba_hf(sb_keys k, sb_config *config) {
    sb_hf_require_silu(k, "hidden_act");
    sb_refuse_flag(k, "attention_bias");
    sb_refuse_flag(k, "mamba_proj_bias");
    uint32_t heads = sb_key_integer(k, "mamba_n_heads", 128);
    uint64_t width = (uint64_t)sb_key_integer(k, "mamba_expand", 2) * config->hidden_size;
    config->recurrent.taps = sb_key_integer(k, "mamba_d_conv", 4);
    config->recurrent.scan = (sb_scan_shape){
        .heads = heads,
        .groups = sb_key_integer(k, "mamba_n_groups", 1),
        .key_size = sb_key_integer(k, "mamba_d_state", 256),
        .value_size = (uint32_t)SB_MIN(width / SB_MAX(heads, 1), UINT32_MAX),
    };
    sb_hf_read_step_limits(k, config, "time_step_limit");
    config->biased[SB_PART_CONVOLUTION] = sb_key_flag(k, "mamba_conv_bias", true);
}

static bool has_mamba(const sb_config *config) {
    for (uint32_t i = 0; i < config->layers && i < SB_MAX_LAYERS; i++)
        if (config->layer[i].mixer == &sb_mamba_block)
            return true;
    return false;
}

static void read_granite4_hf(sb_keys k, sb_config *config) {
    read_hf(k, config);
    sb_key_required(k, "layer_types");
    sb_hf_read_mixers(k, config, &sb_mamba_block, "linear_attention", "mamba");
    if (has_mamba(config))
        read_mamba_hf(k, config);
    if (strcmp(sb_key_text(k, "position_embedding_type", ""), "rope") != 0)
        use_no_rope(config);
    uint32_t experts = sb_key_integer(k, "num_local_experts", 8);
    uint32_t shared_size = sb_key_integer(k, "shared_intermediate_size", 1024);
    if (experts)
        add_experts(config, experts, sb_key_integer(k, "num_experts_per_tok", 2), shared_size);
    config->mlp_size = shared_size;
}

static void make_small_granite4(sb_config *config, uint32_t block) {
    make_small(config, block);
    use_no_rope(config);
}

const sb_family sb_granite4_family = {
    .name = "granitemoehybrid",
    .hf = granite4_hf,
    .hf_defaults = "{\"max_position_embeddings\": 2048}",
    .read_hf = read_granite4_hf,
    .make_small = make_small_granite4,
};

static void read_hybrid_gguf(sb_keys k, sb_config *config) {
    read_gguf(k, config);
    sb_gguf_read_mamba(k, config);
    uint32_t experts = sb_key_integer(k, "expert_count", 0);
    if (experts)
        add_experts(config, experts, sb_key_size(k, "expert_used_count"),
                    sb_key_size(k, "expert_shared_feed_forward_length"));
}

static void make_small_hybrid(sb_config *config, uint32_t block) {
    make_small_granite4(config, block);
    sb_config_make_small_hybrid(config, &sb_mamba_block, block);
    config->biased[SB_PART_CONVOLUTION] = true;
    config->mlp_size = (uint32_t)sb_round_up(43, block);
    add_experts(config, 7, 3, (uint32_t)sb_round_up(51, block));
}

static const sb_origin hybrid_gguf[] = {SB_GGUF_MAMBA, SB_GGUF_SHARED_EXPERT, {0}};

/* GGUF has another name for those with Mamba-2. */
const sb_family sb_granite_hybrid_family = {
    .name = "granitehybrid",
    .gguf_name = "granitehybrid",
    .hf = granite4_hf,
    .gguf = hybrid_gguf,
    .gguf_rope_pairs = true,
    .read_gguf = read_hybrid_gguf,
    .make_small = make_small_hybrid,
};
