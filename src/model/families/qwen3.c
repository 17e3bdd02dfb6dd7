/* Qwen3: a Llama with norms on each head of Q and K, dense or with experts. */
#include "model/families/usual.h"

static const sb_origin dense_hf[] = {SB_LLAMA_PARTS, SB_USUAL_QK_NORMS, {0}};
static const sb_origin moe_hf[] = {SB_LLAMA_PARTS, SB_USUAL_QK_NORMS, SB_USUAL_EXPERTS, {0}};

static void read_attention(sb_keys k, sb_config *config, uint32_t first_sliding_layer) {
    sb_hf_read_decoder(k, config);
    if (sb_key_flag(k, "use_sliding_window", false))
        sb_hf_slide_from(k, config, first_sliding_layer);
    sb_hf_read_layer_types(k, config);
    sb_hf_read_ropes(k, config);
}

static void read_dense_hf(sb_keys k, sb_config *config) {
    read_attention(k, config, sb_key_integer(k, "max_window_layers", 28));
}

static void make_small_dense(sb_config *config, uint32_t block) {
    (void)block;
    config->tied = true;
}

const sb_family sb_qwen3_family = {
    .name = "qwen3",
    .gguf_name = "qwen3",
    .hf = dense_hf,
    .hf_defaults = "{\"max_position_embeddings\": 32768, \"sliding_window\": 4096,"
                   " \"num_key_value_heads\": 32, \"head_dim\": 128}",
    .read_hf = read_dense_hf,
    .read_gguf = sb_gguf_read_decoder,
    .make_small = make_small_dense,
};

static void read_sparse_layers(sb_keys k, sb_config *config) {
    uint32_t step = sb_key_integer(k, "decoder_sparse_step", 1);
    if (step == 0)
        SB_REFUSE(k, SB_ERR_FORMAT, "decoder_sparse_step must be at least 1");
    for (uint32_t i = 0; step && i < SB_MAX_LAYERS; i++)
        sb_config_use_experts(config, i, config->experts.count && (i + 1) % step == 0);
    for (size_t i = 0; i < sb_key_count(k, "mlp_only_layers"); i++) {
        uint32_t layer = sb_key_integer_at(k, "mlp_only_layers", i, 0);
        if (layer < SB_MAX_LAYERS)
            sb_config_use_experts(config, layer, false);
    }
}

static void read_moe_hf(sb_keys k, sb_config *config) {
    sb_experts_config *experts = &config->experts;
    read_attention(k, config, 0);
    experts->count = sb_key_integer(k, "num_experts", sb_key_integer(k, "num_local_experts", 128));
    experts->size = sb_key_integer(k, "moe_intermediate_size", 768);
    experts->routing.experts_per_token = sb_key_integer(k, "num_experts_per_tok", 8);
    experts->routing.renormalise = sb_key_flag(k, "norm_topk_prob", false);
    read_sparse_layers(k, config);
}

static void read_moe_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    sb_gguf_read_experts(k, config);
}

static void make_small_moe(sb_config *config, uint32_t block) {
    config->experts = (sb_experts_config){.count = 7,
                                          .size = (uint32_t)sb_round_up(43, block),
                                          .routing = {.experts_per_token = 3, .renormalise = true}};
    for (uint32_t i = 0; i < config->layers; i++)
        sb_config_use_experts(config, i, true);
}

const sb_family sb_qwen3_moe_family = {
    .name = "qwen3_moe",
    .gguf_name = "qwen3moe",
    .hf = moe_hf,
    .hf_defaults = "{\"max_position_embeddings\": 32768, \"sliding_window\": 4096,"
                   " \"num_key_value_heads\": 4, \"intermediate_size\": 6144}",
    .read_hf = read_moe_hf,
    .read_gguf = read_moe_gguf,
    .make_small = make_small_moe,
};
