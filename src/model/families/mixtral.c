/* Mixtral: a Mistral with experts in every layer. GGUF files it as a llama that has experts. */
#include "model/families/usual.h"

static const sb_origin hf[] = {
    SB_USUAL_ENDS,
    SB_USUAL_NORMS,
    SB_USUAL_ATTENTION,
    {SB_PART_ROUTER, "block_sparse_moe.gate"},
    {SB_PART_EXPERT_GATE, "block_sparse_moe.experts.#.w1"},
    {SB_PART_EXPERT_UP, "block_sparse_moe.experts.#.w3"},
    {SB_PART_EXPERT_DOWN, "block_sparse_moe.experts.#.w2"},
    SB_USUAL_EXPERTS,
    {0},
};

static void use_experts(sb_config *config, uint32_t count, uint32_t per_token) {
    config->experts = (sb_experts_config){
        .count = count,
        .size = config->mlp_size,
        .routing = {.experts_per_token = per_token, .renormalise = true},
    };
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        sb_config_use_experts(config, i, true);
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_slide_from(k, config, 0);
    sb_hf_read_ropes(k, config);
    use_experts(config, sb_key_integer(k, "num_experts", sb_key_integer(k, "num_local_experts", 8)),
                sb_key_integer(k, "num_experts_per_tok", 2));
}

static bool claims_gguf(sb_keys k) {
    return sb_key_integer(k, "expert_count", 0) != 0;
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    use_experts(config, sb_key_size(k, "expert_count"), sb_key_size(k, "expert_used_count"));
}

static void make_small(sb_config *config, uint32_t block) {
    config->mlp_size = (uint32_t)sb_round_up(43, block);
    use_experts(config, 5, 2);
}

const sb_family sb_mixtral_family = {
    .name = "mixtral",
    .gguf_name = "llama",
    .hf = hf,
    .gguf_rope_pairs = true,
    .hf_defaults = "{\"max_position_embeddings\": 131072, \"num_key_value_heads\": 8,"
                   " \"rms_norm_eps\": 1e-5, \"rope_theta\": 1e6}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .claims_gguf = claims_gguf,
    .make_small = make_small,
};
