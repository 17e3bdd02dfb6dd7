/* gpt-oss: attention with sinks that slides in every other layer, and experts with biases and a
 * clamped SwiGLU. */
#include "model/families/usual.h"

#include <string.h>

#define SWIGLU_LIMIT 7.0f
#define SWIGLU_ALPHA 1.702f

static uint32_t expert_size(sb_site at) {
    return at.config->experts.size;
}

// clang-format off
/* The rows of gate and up alternate. */
#define EXPERTS(suffix, is_transposed)                                                             \
    {SB_PART_EXPERT_GATE, "mlp.experts.gate_up_proj" suffix, .bare = true,                         \
     .bias = "mlp.experts.gate_up_proj_bias", .groups = expert_size,                               \
     .transposed = (is_transposed)},                                                               \
    {SB_PART_EXPERT_UP, "mlp.experts.gate_up_proj" suffix, .bare = true,                           \
     .bias = "mlp.experts.gate_up_proj_bias", .groups = expert_size,                               \
     .transposed = (is_transposed)},                                                               \
    {SB_PART_EXPERT_DOWN, "mlp.experts.down_proj" suffix, .bare = true,                            \
     .bias = "mlp.experts.down_proj_bias", .transposed = (is_transposed)}

static const sb_origin hf[] = {
    SB_USUAL_ENDS,
    SB_USUAL_NORMS,
    SB_USUAL_ATTENTION,
    {SB_PART_SINKS, "self_attn.sinks", .bare = true},
    {SB_PART_ROUTER, "mlp.router"},
    EXPERTS("", true),
    EXPERTS("_blocks", false), /* MXFP4 */
    {0},
};
// clang-format on

static const sb_origin gguf[] = {{SB_PART_MLP_NORM, "post_attention_norm"}, {0}};

static void use_experts(sb_config *config, uint32_t count, uint32_t size, uint32_t per_token) {
    config->experts = (sb_experts_config){
        .count = count,
        .size = size,
        .routing = {SB_SCORE_SOFTMAX_OF_CHOSEN, .experts_per_token = per_token},
        .swiglu_limit = SWIGLU_LIMIT,
        .swiglu_alpha = SWIGLU_ALPHA,
    };
    bool *biased = config->biased;
    biased[SB_PART_ROUTER] = biased[SB_PART_EXPERT_GATE] = true;
    biased[SB_PART_EXPERT_UP] = biased[SB_PART_EXPERT_DOWN] = true;
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        sb_config_use_experts(config, i, true);
}

static void read_quantisation(sb_keys k) {
    if (!sb_key_has(k, "quantization_config"))
        return;
    const char *method = sb_key_text(sb_key_nested(k, "quantization_config"), "quant_method", "");
    if (strcmp(method, "mxfp4") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "quantization_config (%.32s) is not supported; for gpt_oss, mxfp4 is", method);
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_sizes(k, config);
    config->window = sb_key_integer(k, "sliding_window", 0);
    sb_config_set_sliding_pattern(config, 2);
    sb_hf_read_layer_types(k, config);
    sb_hf_read_ropes(k, config);
    use_experts(config,
                sb_key_integer(k, "num_local_experts", sb_key_integer(k, "num_experts", 128)),
                config->mlp_size, sb_key_integer(k, "num_experts_per_tok", 4));
    config->experts.swiglu_limit = sb_key_real(k, "swiglu_limit", SWIGLU_LIMIT);
    config->experts.swiglu_alpha = sb_key_real(k, "swiglu_alpha", SWIGLU_ALPHA);
    if (config->experts.swiglu_limit == 0)
        SB_REFUSE(k, SB_ERR_FORMAT, "swiglu_limit must be above 0");
    read_quantisation(k);
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    /* GGUF has no key for this, but the model was trained so. */
    config->ropes[SB_FULL_ROPE].truncate = false;
    config->ropes[SB_SLIDING_ROPE] = config->ropes[SB_FULL_ROPE];
    sb_gguf_read_window(k, config, 2, config->ropes[SB_FULL_ROPE].theta);
    use_experts(config, sb_key_size(k, "expert_count"),
                sb_key_size(k, "expert_feed_forward_length"), sb_key_size(k, "expert_used_count"));
}

static void make_small(sb_config *config, uint32_t block) {
    sb_config_set_biases(config, true, true, false);
    config->window = 77;
    sb_config_slide(config, 0, true);
    use_experts(config, 7, (uint32_t)sb_round_up(43, block), 3);
    config->experts.swiglu_limit = 1.5f; /* which generated weights often reach */
}

const sb_family sb_gpt_oss_family = {
    .name = "gpt_oss",
    .gguf_name = "gpt-oss",
    .hf = hf,
    .gguf = gguf,
    .hf_defaults = "{\"vocab_size\": 201088, \"max_position_embeddings\": 131072,"
                   " \"hidden_size\": 2880, \"intermediate_size\": 2880, \"rms_norm_eps\": 1e-5,"
                   " \"num_hidden_layers\": 36, \"num_attention_heads\": 64,"
                   " \"num_key_value_heads\": 8, \"head_dim\": 64, \"attention_bias\": true,"
                   " \"sliding_window\": 128, \"rope_theta\": 150000,"
                   " \"rope_parameters\": {\"rope_type\": \"yarn\", \"factor\": 32,"
                   " \"truncate\": false, \"original_max_position_embeddings\": 4096}}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
