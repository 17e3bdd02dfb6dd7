/* DeepSeek V3 and GLM-4.7-Flash: latent attention, and after a few dense layers, experts with a
 * sigmoid router beside a shared one. */
#include "model/families/usual.h"

#include <math.h>
#include <string.h>

static uint32_t heads(sb_site at) {
    return at.layer->heads;
}

static uint32_t key_rows(sb_site at) {
    return at.config->latent.key_size;
}

static uint32_t key_and_value_rows(sb_site at) {
    return key_rows(at) + at.config->latent.value_size;
}

static uint32_t turned_row(sb_site at, uint32_t canonical) {
    return at.config->latent.stores_rope_pairs ? sb_rope_pairs(at, canonical) : canonical;
}

// clang-format off
#define QUERIES(name)                                                      \
    {SB_PART_Q, name, .groups = heads},                                    \
    {SB_PART_Q_TURNED, name, .groups = heads, .stored_row = turned_row}

#define CACHED(name)                                                       \
    {SB_PART_KV_LATENT, name},                                             \
    {SB_PART_K_TURNED, name, .stored_row = turned_row}

static const sb_origin hf[] = {
    SB_USUAL_ENDS,
    SB_USUAL_NORMS,
    {SB_PART_Q_LATENT, "self_attn.q_a_proj"},
    {SB_PART_Q_LATENT_NORM, "self_attn.q_a_layernorm"},
    QUERIES("self_attn.q_b_proj"),
    QUERIES("self_attn.q_proj"),
    CACHED("self_attn.kv_a_proj_with_mqa"),
    {SB_PART_KV_LATENT_NORM, "self_attn.kv_a_layernorm"},
    {SB_PART_K, "self_attn.kv_b_proj", .band = key_and_value_rows, .transposed = true},
    {SB_PART_V, "self_attn.kv_b_proj", .band = key_and_value_rows, .band_offset = key_rows},
    {SB_PART_MIXER_OUTPUT, "self_attn.o_proj"},
    SB_USUAL_MLP,
    {SB_PART_GATE, "mlp.shared_experts.gate_proj"},
    {SB_PART_UP, "mlp.shared_experts.up_proj"},
    {SB_PART_DOWN, "mlp.shared_experts.down_proj"},
    SB_USUAL_EXPERTS,
    {SB_PART_CHOICE_BIAS, "mlp.gate.e_score_correction_bias", .bare = true},
    {0},
};

static const sb_origin gguf[] = {
    QUERIES("attn_q_b"), QUERIES("attn_q"), CACHED("attn_kv_a_mqa"), SB_GGUF_SHARED_EXPERT, {0},
};
// clang-format on

/* YaRN's `mscale_all_dim` also enlarges the part of a score that RoPE leaves alone. */
static void use_latent_attention(sb_config *config, float mscale_all_dim) {
    const sb_rope_config *rope = &config->ropes[SB_FULL_ROPE];
    double factor = rope->scaling == SB_ROPE_UNSCALED
                        ? 1
                        : sb_rope_yarn_magnitude(rope->factor, mscale_all_dim);
    double key_size = (double)config->latent.key_size + config->head_size;
    config->attention_scale = (float)(factor * factor / sqrt(key_size));
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].mixer = &sb_latent_block;
}

/* Several shared experts are one wide MLP. */
static void use_experts(sb_config *config, uint32_t layer, uint32_t shared) {
    config->layer[layer].sparse = true;
    config->layer[layer].dense = shared != 0;
    config->layer[layer].mlp_size =
        (uint32_t)SB_MIN((uint64_t)shared * config->experts.size, UINT32_MAX);
}

/* transformers ignores these, but the code that comes with a checkpoint does not. */
static void refuse_other_routers(sb_keys k) {
    if (strcmp(sb_key_text(k, "scoring_func", "sigmoid"), "sigmoid") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "a scoring_func other than sigmoid is not supported");
    if (strcmp(sb_key_text(k, "topk_method", "noaux_tc"), "noaux_tc") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "a topk_method other than noaux_tc is not supported");
    if (sb_key_integer(k, "moe_layer_freq", 1) != 1)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "a moe_layer_freq other than 1 is not supported");
}

static void read_all_but_sparse_layers(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_read_ropes(k, config);
    config->head_size = sb_key_size(k, "qk_rope_head_dim");
    config->latent = (sb_latent_config){
        .query_rank = sb_key_integer(k, "q_lora_rank", 0),
        .rank = sb_key_size(k, "kv_lora_rank"),
        .key_size = sb_key_size(k, "qk_nope_head_dim"),
        .value_size = sb_key_size(k, "v_head_dim"),
        .stores_rope_pairs = sb_key_flag(k, "rope_interleave", false),
    };
    use_latent_attention(config, sb_key_real(sb_hf_rope_keys(k), "mscale_all_dim", 0));
    bool bias = config->biased[SB_PART_MIXER_OUTPUT], *biased = config->biased;
    sb_config_set_biases(config, false, bias, false);
    biased[SB_PART_Q_LATENT] = biased[SB_PART_KV_LATENT] = biased[SB_PART_K_TURNED] = bias;
    sb_hf_read_sigmoid_experts(k, config);
    refuse_other_routers(k);
}

static void read_deepseek_hf(sb_keys k, sb_config *config) {
    read_all_but_sparse_layers(k, config);
    for (uint32_t i = sb_key_size(k, "first_k_dense_replace"); i < SB_MAX_LAYERS; i++)
        use_experts(config, i, sb_key_size(k, "n_shared_experts"));
}

static void read_glm_hf(sb_keys k, sb_config *config) {
    read_all_but_sparse_layers(k, config);
    sb_key_count_layers(k, "mlp_layer_types", config->layers);
    for (uint32_t i = 0; i < config->layers && i < SB_MAX_LAYERS; i++) {
        const char *type = sb_key_text_at(k, "mlp_layer_types", i, i ? "sparse" : "dense");
        if (strcmp(type, "sparse") == 0)
            use_experts(config, i, sb_key_size(k, "n_shared_experts"));
        else if (strcmp(type, "dense") != 0)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED, "mlp_layer_types may hold only dense and sparse");
    }
}

static void read_gguf_attention(sb_keys k, sb_config *config) {
    if (!sb_gguf_layer_has(k, 0, "attn_k_b.weight"))
        SB_REFUSE(
            k, SB_ERR_UNSUPPORTED,
            "a deepseek2 file without attn_k_b is not supported: convert the model again with "
            "a current llama.cpp");
    /* It describes the cache, and follows from the others. */
    sb_key_accept(k, "attention.value_length");
    config->head_size = sb_key_size(k, "rope.dimension_count");
    config->latent = (sb_latent_config){
        .query_rank = sb_key_integer(k, "attention.q_lora_rank", 0),
        .rank = sb_key_size(k, "attention.kv_lora_rank"),
        .key_size = sb_key_size(k, "attention.key_length_mla") - config->head_size,
        .value_size = sb_key_size(k, "attention.value_length_mla"),
        .stores_rope_pairs = true,
    };
    /* The file keeps a tenth of mscale_all_dim, and llama.cpp takes mscale to be the same. */
    float mscale_all_dim = sb_key_real(k, "rope.scaling.yarn_log_multiplier", 0) / 0.1f;
    if (mscale_all_dim != 0)
        config->ropes[SB_FULL_ROPE].magnitude = 1;
    use_latent_attention(config, mscale_all_dim);
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    read_gguf_attention(k, config);
    uint32_t dense_layers = sb_key_integer(k, "leading_dense_block_count", 0);
    uint32_t shared = sb_key_integer(k, "expert_shared_count", 0);
    sb_gguf_read_sigmoid_experts(k, config);
    /* GLM's files may not name their router, but only a sigmoid one has a bias for choosing. */
    if (dense_layers < config->layers && !sb_gguf_layer_has(k, dense_layers, "exp_probs_b.bias"))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "a deepseek2 router without exp_probs_b, as in DeepSeek V2, is not supported");
    for (uint32_t i = dense_layers; i < SB_MAX_LAYERS; i++)
        use_experts(config, i, shared);
}

static void make_small(sb_config *config, uint32_t block) {
    config->head_size = 10;
    config->latent = (sb_latent_config){.rank = (uint32_t)sb_round_up(45, block),
                                        .key_size = (uint32_t)sb_round_up(19, block),
                                        .value_size = (uint32_t)sb_round_up(23, block)};
    config->experts = (sb_experts_config){
        .count = 12,
        .size = (uint32_t)sb_round_up(43, block),
        .routing = {SB_SCORE_SIGMOID, 3, .renormalise = true, .epsilon = 1e-20f, .scale = 2.5f}};
    config->layer[0].mixer = config->layer[1].mixer = &sb_latent_block;
    use_experts(config, 1, 1);
}

static void make_small_deepseek(sb_config *config, uint32_t block) {
    make_small(config, block);
    config->latent.query_rank = (uint32_t)sb_round_up(37, block);
    config->experts.routing.groups = 4;
    config->experts.routing.groups_per_token = 2;
}

const sb_family sb_deepseek_v3_family = {
    .name = "deepseek_v3",
    .gguf_name = "deepseek2",
    .hf = hf,
    .gguf = gguf,
    .hf_defaults = "{\"vocab_size\": 129280, \"max_position_embeddings\": 4096,"
                   " \"hidden_size\": 7168, \"intermediate_size\": 18432,"
                   " \"num_hidden_layers\": 61, \"num_nextn_predict_layers\": 1,"
                   " \"num_attention_heads\": 128, \"q_lora_rank\": 1536, \"kv_lora_rank\": 512,"
                   " \"qk_nope_head_dim\": 128, \"qk_rope_head_dim\": 64, \"v_head_dim\": 128,"
                   " \"rope_interleave\": true, \"first_k_dense_replace\": 3,"
                   " \"n_routed_experts\": 256, \"n_shared_experts\": 1,"
                   " \"moe_intermediate_size\": 2048, \"num_experts_per_tok\": 8, \"n_group\": 8,"
                   " \"topk_group\": 4, \"norm_topk_prob\": true, \"routed_scaling_factor\": 2.5}",
    .read_hf = read_deepseek_hf,
    .read_gguf = read_gguf,
    .make_small = make_small_deepseek,
};

const sb_family sb_glm4_moe_lite_family = {
    .name = "glm4_moe_lite",
    .hf = hf,
    .hf_defaults = "{\"vocab_size\": 154880, \"max_position_embeddings\": 202752,"
                   " \"hidden_size\": 2048, \"intermediate_size\": 10240, \"rms_norm_eps\": 1e-5,"
                   " \"num_hidden_layers\": 47, \"num_nextn_predict_layers\": 1,"
                   " \"num_attention_heads\": 20, \"q_lora_rank\": 768, \"kv_lora_rank\": 512,"
                   " \"qk_nope_head_dim\": 192, \"qk_rope_head_dim\": 64, \"v_head_dim\": 256,"
                   " \"rope_interleave\": true, \"n_routed_experts\": 64, \"n_shared_experts\": 1,"
                   " \"moe_intermediate_size\": 1536, \"num_experts_per_tok\": 4,"
                   " \"norm_topk_prob\": true, \"routed_scaling_factor\": 1.8}",
    .read_hf = read_glm_hf,
    .make_small = make_small,
};
