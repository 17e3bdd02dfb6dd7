/* Qwen3: a Llama with norms on each head of Q and K, dense or with experts, and the text half of
 * Qwen3-VL. */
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
    sb_hf_read_decoder_classifier(k, config);
}

static void read_dense_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    sb_gguf_read_pooling(k, config, SB_POOL_LAST);
}

static void make_small_dense(sb_config *config, uint32_t block) {
    (void)block;
    config->tied = true;
}

const sb_family sb_qwen3_family = {
    .name = "qwen3",
    .gguf_name = "qwen3",
    .pools = true,
    .hf = dense_hf,
    .hf_defaults = "{\"max_position_embeddings\": 32768, \"sliding_window\": 4096,"
                   " \"num_key_value_heads\": 32, \"head_dim\": 128}",
    .read_hf = read_dense_hf,
    .read_gguf = read_dense_gguf,
    .make_small = make_small_dense,
};

static void read_experts(sb_keys k, sb_config *config, uint32_t usual_count) {
    sb_experts_config *experts = &config->experts;
    experts->count =
        sb_key_integer(k, "num_experts", sb_key_integer(k, "num_local_experts", usual_count));
    experts->size = sb_key_integer(k, "moe_intermediate_size", 768);
    experts->routing.experts_per_token = sb_key_integer(k, "num_experts_per_tok", 8);
    uint32_t step = sb_key_integer(k, "decoder_sparse_step", 1);
    if (step == 0)
        SB_REFUSE(k, SB_ERR_FORMAT, "decoder_sparse_step must be at least 1");
    for (uint32_t i = 0; step && i < SB_MAX_LAYERS; i++)
        sb_config_use_experts(config, i, experts->count && (i + 1) % step == 0);
    for (size_t i = 0; i < sb_key_count(k, "mlp_only_layers"); i++) {
        uint32_t layer = sb_key_integer_at(k, "mlp_only_layers", i, 0);
        if (layer < SB_MAX_LAYERS)
            sb_config_use_experts(config, layer, false);
    }
}

static void read_moe_hf(sb_keys k, sb_config *config) {
    read_attention(k, config, 0);
    read_experts(k, config, 128);
    config->experts.routing.renormalise = sb_key_flag(k, "norm_topk_prob", false);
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

/* Qwen3-VL shares RoPE's frequencies out among time, height and width, which are equal in text. */
static void read_vl_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_read_ropes(k, config);
    sb_key_accept(k, "mrope_section");
    sb_key_accept(k, "mrope_interleaved");
}

const sb_family sb_qwen3_vl_family = {
    .name = "qwen3_vl_text",
    .wrapper_name = "qwen3_vl",
    .gguf_name = "qwen3vl",
    .hf = dense_hf,
    .hf_defaults = "{\"max_position_embeddings\": 128000, \"num_key_value_heads\": 32,"
                   " \"head_dim\": 128, \"rope_theta\": 5e5}",
    .read_hf = read_vl_hf,
    .read_gguf = sb_gguf_read_decoder,
    .make_small = make_small_dense,
};

/* The published checkpoints stack their experts transposed. */
static const sb_origin vl_moe_hf[] = {
    SB_LLAMA_PARTS,
    SB_USUAL_QK_NORMS,
    SB_USUAL_EXPERTS,
    {SB_PART_EXPERT_GATE, "mlp.experts.gate_up_proj", .bare = true, .transposed = true},
    {SB_PART_EXPERT_UP, "mlp.experts.gate_up_proj", .bare = true, .transposed = true},
    {SB_PART_EXPERT_DOWN, "mlp.experts.down_proj", .bare = true, .transposed = true},
    {0},
};

static void read_vl_moe_hf(sb_keys k, sb_config *config) {
    read_vl_hf(k, config);
    read_experts(k, config, 60);
    config->experts.routing.renormalise = true;
}

const sb_family sb_qwen3_vl_moe_family = {
    .name = "qwen3_vl_moe_text",
    .wrapper_name = "qwen3_vl_moe",
    .gguf_name = "qwen3vlmoe",
    .hf = vl_moe_hf,
    .hf_defaults = "{\"max_position_embeddings\": 128000, \"num_key_value_heads\": 16,"
                   " \"intermediate_size\": 5632, \"moe_intermediate_size\": 1408,"
                   " \"num_experts_per_tok\": 4, \"rope_theta\": 5e5}",
    .read_hf = read_vl_moe_hf,
    .read_gguf = read_moe_gguf,
    .make_small = make_small_moe,
};
