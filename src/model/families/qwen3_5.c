/* Qwen3.5 and its successors: the gated delta rule in most layers and gated attention in the
 * others, dense or with experts. */
#include "model/families/qwen3_5.h"

uint32_t sb_qwen3_5_heads(sb_site at) {
    return at.layer->heads;
}

static const sb_origin dense_hf[] = {
    SB_USUAL_ENDS, SB_USUAL_NORMS, SB_QWEN3_5_HF_MIXERS, SB_USUAL_MLP, {0}};
static const sb_origin moe_hf[] = {
    SB_USUAL_ENDS, SB_USUAL_NORMS, SB_QWEN3_5_HF_MIXERS, SB_QWEN3_5_HF_EXPERTS, {0}};
static const sb_origin gguf[] = {{SB_PART_MLP_NORM, "post_attention_norm"}, SB_QWEN3_5_GGUF, {0}};

static void attend_every(sb_keys k, sb_config *config) {
    uint32_t period = sb_key_integer(k, "full_attention_interval", 4);
    if (period == 0)
        SB_REFUSE(k, SB_ERR_FORMAT, "%sfull_attention_interval must be at least 1", k.file->prefix);
    for (uint32_t i = 0; period && i < SB_MAX_LAYERS; i++)
        config->layer[i].mixer = (i + 1) % period ? &sb_delta_block : &sb_attention_block;
}

void sb_qwen3_5_read_hf(sb_keys k, sb_config *config, float turned) {
    sb_hf_read_sizes(k, config);
    sb_hf_require_silu(k, "hidden_act");
    sb_refuse_flag(k, "attention_bias");
    sb_config_set_biases(config, false, false, false);
    sb_hf_read_ropes(k, config);
    sb_hf_read_partial_rope(k, config, turned);
    /* These share out the pairs among an image's axes. For text, every axis is the position. */
    sb_key_accept(k, "mrope_section");
    sb_key_accept(k, "mrope_interleaved");

    attend_every(k, config);
    sb_hf_read_mixers(k, config, &sb_delta_block, "linear_attention", NULL);
    config->recurrent.taps = sb_key_integer(k, "linear_conv_kernel_dim", 4);
    config->recurrent.scan = (sb_scan_shape){
        .heads = sb_key_integer(k, "linear_num_value_heads", 32),
        .groups = sb_key_integer(k, "linear_num_key_heads", 16),
        .key_size = sb_key_integer(k, "linear_key_head_dim", 128),
        .value_size = sb_key_integer(k, "linear_value_head_dim", 128),
    };
}

static void read_dense_hf(sb_keys k, sb_config *config) {
    sb_qwen3_5_read_hf(k, config, 0.25f);
    sb_hf_require_silu(k, "output_gate_type");
}

static void read_dense_gguf(sb_keys k, sb_config *config) {
    const char *recurrent = "attention.recurrent_layers";
    config->ropes[SB_FULL_ROPE].size = sb_key_integer(k, "rope.dimension_count", 0);
    sb_gguf_read_decoder(k, config);
    sb_gguf_read_scan(k, config);
    attend_every(k, config);
    for (uint32_t i = 0; sb_key_has(k, recurrent) && i < config->layers && i < SB_MAX_LAYERS; i++)
        config->layer[i].mixer =
            sb_key_integer_at(k, recurrent, i, 0) ? &sb_delta_block : &sb_attention_block;
    /* The converter reorders the heads. That cannot be undone in the output's quantised columns. */
    sb_scan_shape *scan = &config->recurrent.scan;
    scan->interleaved = scan->groups > 1 && scan->groups < scan->heads;
}

static void make_small_dense(sb_config *config, uint32_t block) {
    sb_config_make_small_hybrid(config, &sb_delta_block, block);
    config->ropes[SB_FULL_ROPE].size = 6;
    config->tied = true;
}

const sb_family sb_qwen3_5_family = {
    .name = "qwen3_5_text",
    .wrapper_name = "qwen3_5",
    .gguf_name = "qwen35",
    .hf = dense_hf,
    .hf_gain_less_one = true,
    .gguf = gguf,
    .hf_defaults = "{\"max_position_embeddings\": 32768, \"num_key_value_heads\": 4,"
                   " \"head_dim\": 256}",
    .read_hf = read_dense_hf,
    .read_gguf = read_dense_gguf,
    .make_small = make_small_dense,
};

void sb_qwen3_5_read_experts(sb_keys k, sb_config *config) {
    config->experts = (sb_experts_config){
        .count = sb_key_integer(k, "num_experts", 256),
        .size = sb_key_integer(k, "moe_intermediate_size", 512),
        .routing = {.experts_per_token = sb_key_integer(k, "num_experts_per_tok", 8),
                    .renormalise = true},
    };
    sb_config_share_an_expert(config, sb_key_integer(k, "shared_expert_intermediate_size", 512));
}

static void read_moe_hf(sb_keys k, sb_config *config) {
    read_dense_hf(k, config);
    sb_qwen3_5_read_experts(k, config);
}

void sb_qwen3_5_read_moe_gguf(sb_keys k, sb_config *config) {
    read_dense_gguf(k, config);
    sb_gguf_read_experts(k, config);
    sb_config_share_an_expert(config, sb_key_size(k, "expert_shared_feed_forward_length"));
}

void sb_qwen3_5_add_small_experts(sb_config *config, uint32_t block) {
    config->experts = (sb_experts_config){.count = 7,
                                          .size = (uint32_t)sb_round_up(43, block),
                                          .routing = {.experts_per_token = 3, .renormalise = true}};
    sb_config_share_an_expert(config, (uint32_t)sb_round_up(51, block));
}

static void make_small_moe(sb_config *config, uint32_t block) {
    make_small_dense(config, block);
    config->recurrent.scan.interleaved = true;
    sb_qwen3_5_add_small_experts(config, block);
}

const sb_family sb_qwen3_5_moe_family = {
    .name = "qwen3_5_moe_text",
    .wrapper_name = "qwen3_5_moe",
    .gguf_name = "qwen35moe",
    .hf = moe_hf,
    .hf_gain_less_one = true,
    .gguf = gguf,
    .hf_defaults = "{\"max_position_embeddings\": 32768, \"num_key_value_heads\": 2,"
                   " \"head_dim\": 256, \"intermediate_size\": 0}",
    .read_hf = read_moe_hf,
    .read_gguf = sb_qwen3_5_read_moe_gguf,
    .make_small = make_small_moe,
};
