/* Liquid's models: short convolutions in most layers and attention in the others. LFM2 is dense or
 * has experts. LFM3 adds sliding layers, a gate on each head, and norms after its blocks. */
#include "model/families/usual.h"
#include "model/keys/recurrent.h"
#include "model/keys/sigmoid_experts.h"

// clang-format off
#define HF_COMMON                                        \
    {SB_PART_EMBEDDINGS, "embed_tokens"},                \
    {SB_PART_FINAL_NORM, "embedding_norm"},              \
    {SB_PART_HEAD, "lm_head"},                           \
    {SB_PART_MIXER_NORM, "operator_norm"},               \
    {SB_PART_MLP_NORM, "ffn_norm"},                      \
    {SB_PART_INPUT_GATE, "conv.in_proj"},                \
    {SB_PART_RECURRENT_GATE, "conv.in_proj"},            \
    {SB_PART_RECURRENT_INPUT, "conv.in_proj"},           \
    {SB_PART_CONVOLUTION, "conv.conv", .reshaped = true}, \
    {SB_PART_MIXER_OUTPUT, "conv.out_proj"},             \
    {SB_PART_GATE, "feed_forward.w1"},                   \
    {SB_PART_UP, "feed_forward.w3"},                     \
    {SB_PART_DOWN, "feed_forward.w2"}

#define HF_LFM2_ATTENTION                                \
    {SB_PART_Q, "self_attn.q_proj"},                     \
    {SB_PART_K, "self_attn.k_proj"},                     \
    {SB_PART_V, "self_attn.v_proj"},                     \
    {SB_PART_Q_NORM, "self_attn.q_layernorm"},           \
    {SB_PART_K_NORM, "self_attn.k_layernorm"},           \
    {SB_PART_MIXER_OUTPUT, "self_attn.out_proj"}
// clang-format on

static const sb_origin gguf[] = {
    {SB_PART_FINAL_NORM, "token_embd_norm"},
    {SB_PART_FINAL_NORM, "output_norm"},
    {SB_PART_INPUT_GATE, "shortconv.in_proj"},
    {SB_PART_RECURRENT_GATE, "shortconv.in_proj"},
    {SB_PART_RECURRENT_INPUT, "shortconv.in_proj"},
    {SB_PART_CONVOLUTION, "shortconv.conv"},
    {SB_PART_MIXER_OUTPUT, "shortconv.out_proj"},
    {SB_PART_MIXER_OUTPUT, "attn_output"},
    {0},
};

static void read_hf(sb_keys k, sb_config *config, uint32_t taps) {
    sb_hf_read_sizes(k, config);
    sb_refuse_flag(k, "conv_bias");
    sb_refuse_flag(k, "attention_bias");
    sb_config_set_biases(config, false, false, false);
    config->norm_epsilon = sb_key_real(k, "norm_eps", 1e-5f);
    config->tied = sb_key_flag(k, "tie_embedding", config->tied);
    config->recurrent.taps = sb_key_integer(k, "conv_L_cache", taps);
    sb_hf_read_mixers(k, config, &sb_short_convolution_block, "conv", NULL);
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    sb_gguf_read_mixers(k, config, &sb_short_convolution_block);
    config->recurrent.taps = sb_key_size(k, "shortconv.l_cache");
}

static void make_small(sb_config *config, uint32_t block) {
    sb_config_make_small_hybrid(config, &sb_short_convolution_block, block);
    config->recurrent.taps = 3;
    config->tied = true;
}

static uint32_t read_adjusted_width(sb_keys k, uint32_t width) {
    width = sb_key_integer(k, "block_ff_dim", width);
    if (!sb_key_flag(k, "block_auto_adjust_ff_dim", true))
        return width;
    width = (uint32_t)(2 * (uint64_t)width / 3);
    sb_key_value multiplier = sb_key_peek(k, "block_ffn_dim_multiplier"); /* Python's, so in f64 */
    if (multiplier.kind == SB_KEY_ABSENT)
        return width;
    double scaled = multiplier.number * width;
    uint32_t unit = sb_key_integer(k, "block_multiple_of", 256);
    if (scaled >= 1 && scaled <= SB_MAX_MLP_SIZE && unit >= 1 && unit <= SB_MAX_MLP_SIZE)
        return (uint32_t)sb_round_up((size_t)scaled, unit);
    SB_REFUSE(k, SB_ERR_FORMAT, "block_ffn_dim_multiplier and block_multiple_of give no MLP size");
    return width;
}

/* Older configs list the layers that attend. */
static void read_attending_layers(sb_keys k, sb_config *config) {
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].mixer = &sb_short_convolution_block;
    for (size_t i = 0; i < sb_key_count(k, "full_attn_idxs"); i++) {
        uint32_t layer = sb_key_integer_at(k, "full_attn_idxs", i, 0);
        if (layer < SB_MAX_LAYERS)
            config->layer[layer].mixer = &sb_attention_block;
    }
}

static void read_lfm2_hf(sb_keys k, sb_config *config) {
    if (sb_key_has(k, "full_attn_idxs"))
        read_attending_layers(k, config);
    read_hf(k, config, 3);
    sb_hf_read_ropes(k, config);
    config->mlp_size = read_adjusted_width(k, config->mlp_size);
}

#define LFM_DEFAULTS "{\"max_position_embeddings\": 128000, \"tie_word_embeddings\": true, "
#define LFM2_DEFAULTS LFM_DEFAULTS "\"num_key_value_heads\": 8, \"rope_theta\": 1e6"

static const sb_origin lfm2_hf[] = {HF_COMMON, HF_LFM2_ATTENTION, {0}};

const sb_family sb_lfm2_family = {
    .name = "lfm2",
    .wrapper_name = "lfm2_vl",
    .gguf_name = "lfm2",
    .hf = lfm2_hf,
    .gguf = gguf,
    .hf_defaults = LFM2_DEFAULTS ", \"intermediate_size\": 12288,"
                                 " \"block_ffn_dim_multiplier\": 1}",
    .read_hf = read_lfm2_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};

static const sb_origin moe_hf[] = {
    HF_COMMON,
    HF_LFM2_ATTENTION,
    {SB_PART_ROUTER, "feed_forward.gate"},
    {SB_PART_CHOICE_BIAS, "feed_forward.expert_bias", .bare = true},
    {SB_PART_EXPERT_GATE, "feed_forward.experts.#.w1"},
    {SB_PART_EXPERT_UP, "feed_forward.experts.#.w3"},
    {SB_PART_EXPERT_DOWN, "feed_forward.experts.#.w2"},
    {SB_PART_EXPERT_GATE, "feed_forward.experts.gate_up_proj", .bare = true},
    {SB_PART_EXPERT_UP, "feed_forward.experts.gate_up_proj", .bare = true},
    {SB_PART_EXPERT_DOWN, "feed_forward.experts.down_proj", .bare = true},
    {0},
};

static void use_experts_from(sb_config *config, uint32_t first_layer) {
    config->experts.routing.scoring = SB_SCORE_SIGMOID;
    config->experts.routing.epsilon = 1e-6f;
    for (uint32_t i = first_layer; i < SB_MAX_LAYERS; i++)
        sb_config_use_experts(config, i, true);
}

static void read_moe_hf(sb_keys k, sb_config *config) {
    sb_key_required(k, "layer_types");
    read_hf(k, config, 3);
    sb_hf_read_ropes(k, config);
    config->experts = (sb_experts_config){
        .count = sb_key_integer(k, "num_experts", 32),
        .size = sb_key_integer(k, "moe_intermediate_size", 1792),
        .routing = {.experts_per_token = sb_key_integer(k, "num_experts_per_tok", 4),
                    .renormalise = sb_key_flag(k, "norm_topk_prob", true),
                    .scale = sb_key_real(k, "routed_scaling_factor", 1)},
    };
    if (config->experts.routing.scale == 0)
        SB_REFUSE(k, SB_ERR_FORMAT, "routed_scaling_factor must be above 0");
    config->omitted[SB_PART_CHOICE_BIAS] = !sb_key_flag(k, "use_expert_bias", true);
    use_experts_from(config, sb_key_integer(k, "num_dense_layers", 2));
}

static void read_moe_gguf(sb_keys k, sb_config *config) {
    uint32_t dense_layers = sb_key_integer(k, "leading_dense_block_count", 0);
    read_gguf(k, config);
    sb_gguf_read_sigmoid_experts(k, config);
    config->experts.routing.renormalise = sb_key_flag(k, "expert_weights_norm", true);
    config->omitted[SB_PART_CHOICE_BIAS] = !sb_gguf_layer_has(k, dense_layers, "exp_probs_b.bias");
    use_experts_from(config, dense_layers);
}

static void make_small_moe(sb_config *config, uint32_t block) {
    make_small(config, block);
    config->experts = (sb_experts_config){.count = 7,
                                          .size = (uint32_t)sb_round_up(43, block),
                                          .routing = {.experts_per_token = 3, .renormalise = true}};
    use_experts_from(config, 1);
}

const sb_family sb_lfm2_moe_family = {
    .name = "lfm2_moe",
    .gguf_name = "lfm2moe",
    .hf = moe_hf,
    .gguf = gguf,
    .hf_defaults = LFM2_DEFAULTS "}",
    .read_hf = read_moe_hf,
    .read_gguf = read_moe_gguf,
    .make_small = make_small_moe,
};

static const sb_origin lfm3_hf[] = {
    HF_COMMON,
    SB_USUAL_ATTENTION,
    SB_USUAL_QK_NORMS,
    {SB_PART_ATTENTION_GATE, "self_attn.gate_proj"},
    {SB_PART_ATTENTION_GATE, "self_attn.g_proj"},
    {SB_PART_POST_MIXER_NORM, "post_operator_norm"},
    {SB_PART_POST_MLP_NORM, "post_ffn_norm"},
    {0},
};

static void choose_lfm3_parts(sb_config *config, bool gated, bool sandwich_norms) {
    config->gates_whole_heads = true;
    config->omitted[SB_PART_ATTENTION_GATE] = !gated;
    config->omitted[SB_PART_POST_MIXER_NORM] = !sandwich_norms;
    config->omitted[SB_PART_POST_MLP_NORM] = !sandwich_norms;
}

static void read_lfm3_hf(sb_keys k, sb_config *config) {
    config->window = sb_key_integer(k, "sliding_window", 0);
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++) { /* unless there are layer_types */
        sb_config_slide(config, i, i > 0 && i % 4 == 0);
        if (i == 0 || i % 2)
            config->layer[i].mixer = &sb_short_convolution_block;
    }
    read_hf(k, config, 7);
    sb_hf_read_two_ropes(k, config, 10000);
    choose_lfm3_parts(config, sb_key_flag(k, "use_attention_gate", true),
                      sb_key_flag(k, "use_sandwich_norm", true));
}

static void read_lfm3_gguf(sb_keys k, sb_config *config) {
    read_gguf(k, config);
    sb_key_required(k, "attention.sliding_window_pattern");
    sb_gguf_read_window(k, config, 0, 10000);
    sb_gguf_find_still_pairs(&config->ropes[SB_FULL_ROPE]);
    choose_lfm3_parts(config, true, sb_gguf_layer_has(k, 0, "post_ffw_norm.weight"));
}

static void make_small_lfm3(sb_config *config, uint32_t block) {
    make_small(config, block);
    choose_lfm3_parts(config, true, true);
    config->recurrent.taps = 7;
    config->layers = 4;
    config->window = 45;
    sb_config_slide(config, 3, true);
    config->ropes[SB_FULL_ROPE].still_pairs = 4;
}

const sb_family sb_lfm3_family = {
    .name = "lfm3",
    .wrapper_name = "lfm3_vl",
    .gguf_name = "lfm3",
    .hf = lfm3_hf,
    .gguf = gguf,
    .hf_defaults = LFM_DEFAULTS "\"num_key_value_heads\": 4, \"head_dim\": 128,"
                                " \"sliding_window\": 256, \"rope_parameters\": {"
                                " \"sliding_attention\": {\"rope_theta\": 1e4},"
                                " \"full_attention\": {\"rope_type\": \"proportional\","
                                " \"rope_theta\": 1e6, \"partial_rotary_factor\": 0.5}}}",
    .read_hf = read_lfm3_hf,
    .read_gguf = read_lfm3_gguf,
    .make_small = make_small_lfm3,
};
