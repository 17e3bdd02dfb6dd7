/* Nemotron-H and Nemotron 3: each layer is one block, of Mamba-2, attention without RoPE, an MLP
 * without a gate, or experts of that form beside a shared one. */
#include "model/families/usual.h"
#include "model/keys/recurrent.h"
#include "model/keys/sigmoid_experts.h"

#include <string.h>

static const sb_origin hf[] = {
    {SB_PART_EMBEDDINGS, "embeddings"},
    {SB_PART_FINAL_NORM, "norm_f"},
    {SB_PART_HEAD, "lm_head"},
    {SB_PART_MIXER_NORM, "norm"},
    {SB_PART_MLP_NORM, "norm"},
    SB_HF_MAMBA("mixer"),
    {SB_PART_Q, "mixer.q_proj"},
    {SB_PART_K, "mixer.k_proj"},
    {SB_PART_V, "mixer.v_proj"},
    {SB_PART_MIXER_OUTPUT, "mixer.o_proj"},
    {SB_PART_UP, "mixer.up_proj"},
    {SB_PART_DOWN, "mixer.down_proj"},
    {SB_PART_UP, "mixer.shared_experts.up_proj"},
    {SB_PART_DOWN, "mixer.shared_experts.down_proj"},
    {SB_PART_ROUTER, "mixer.gate"},
    {SB_PART_CHOICE_BIAS, "mixer.gate.e_score_correction_bias", .bare = true},
    {SB_PART_EXPERTS_INPUT, "mixer.fc1_latent_proj"},
    {SB_PART_EXPERTS_OUTPUT, "mixer.fc2_latent_proj"},
    {SB_PART_EXPERT_UP, "mixer.experts.#.up_proj"},
    {SB_PART_EXPERT_DOWN, "mixer.experts.#.down_proj"},
    {SB_PART_EXPERT_UP, "mixer.experts.up_proj", .bare = true},
    {SB_PART_EXPERT_DOWN, "mixer.experts.down_proj", .bare = true},
    {0},
};

static const sb_origin gguf[] = {
    {SB_PART_MLP_NORM, "attn_norm"}, SB_GGUF_MAMBA, SB_GGUF_SHARED_EXPERT, {0}};

/* The letters of hybrid_override_pattern. */
enum { MAMBA = 'M', ATTENTION = '*', MLP = '-', EXPERTS = 'E' };

static void set_layer(sb_config *config, uint32_t index, char kind, uint32_t shared_size) {
    sb_layer_config *layer = &config->layer[index];
    layer->mixer = kind == MAMBA ? &sb_mamba_block : kind == ATTENTION ? &sb_attention_block : NULL;
    layer->dense = !layer->mixer;
    layer->sparse = kind == EXPERTS;
    layer->rope = SB_NO_ROPE;
    if (layer->sparse)
        layer->mlp_size = shared_size;
}

static char kind_called(const char *name) {
    static const struct {
        const char *name;
        char kind;
    } kinds[] = {{"linear_attention", MAMBA}, {"mamba", MAMBA}, {"full_attention", ATTENTION},
                 {"attention", ATTENTION},    {"mlp", MLP},     {"moe", EXPERTS}};
    for (size_t i = 0; i < SB_COUNT(kinds); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return kinds[i].kind;
    return '?';
}

/* The list, or else the pattern, also says how many layers there are. */
static void read_layers(sb_keys k, sb_config *config) {
    const char *list = sb_key_has(k, "layer_types") ? "layer_types" : "layers_block_type";
    const char *key = sb_key_has(k, list) ? list : sb_key_required(k, "hybrid_override_pattern");
    const char *pattern = key == list ? NULL : sb_key_text(k, key, "");
    uint32_t shared_size = sb_key_integer(k, "moe_shared_expert_intermediate_size", 7688);
    config->layers = (uint32_t)(pattern ? strlen(pattern) : sb_key_count(k, list));
    for (uint32_t i = 0; i < config->layers && i < SB_MAX_LAYERS; i++) {
        char kind = (char)(pattern ? pattern[i] : kind_called(sb_key_text_at(k, list, i, "")));
        if (kind != MAMBA && kind != ATTENTION && kind != MLP && kind != EXPERTS)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                      "entry %u of %s is not supported; these are: mamba (M), attention (*), "
                      "mlp (-), moe (E)",
                      i, key);
        set_layer(config, i, kind, shared_size);
    }
}

/* Of two names for one key. */
static const char *either(sb_keys k, const char *preferred, const char *other) {
    return sb_key_has(k, preferred) ? preferred : other;
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_sizes(k, config);
    sb_hf_require_silu(k, "mamba_hidden_act");
    sb_refuse_flag(k, "attention_bias");
    sb_refuse_flag(k, "use_bias");
    config->activation = sb_hf_activation(k, "mlp_hidden_act", "relu2");
    config->norm_epsilon = sb_key_real(k, "layer_norm_epsilon", 1e-5f);
    sb_key_accept(k, "partial_rotary_factor"); /* no layer has RoPE */
    read_layers(k, config);

    config->recurrent.taps = sb_key_integer(k, either(k, "mamba_d_conv", "conv_kernel"), 4);
    config->recurrent.scan = (sb_scan_shape){
        .heads = sb_key_integer(k, "mamba_num_heads", 128),
        .groups = sb_key_integer(k, either(k, "mamba_n_groups", "n_groups"), 8),
        .key_size = sb_key_integer(k, "ssm_state_size", 128),
        .value_size = sb_key_integer(k, "mamba_head_dim", 64),
    };
    sb_hf_read_step_limits(k, config, either(k, "mamba_dt_limit", "time_step_limit"));
    bool *biased = config->biased;
    biased[SB_PART_CONVOLUTION] =
        sb_key_flag(k, either(k, "mamba_conv_bias", "use_conv_bias"), true);

    sb_hf_read_sigmoid_experts(k, config);
    config->experts.latent_size = sb_key_integer(k, "moe_latent_size", 0);
    biased[SB_PART_EXPERTS_INPUT] = biased[SB_PART_EXPERTS_OUTPUT] = biased[SB_PART_UP];
}

static void read_gguf(sb_keys k, sb_config *config) {
    /* Which of these the converter writes depends on the config's spelling. */
    const char *epsilon =
        either(k, "attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon");
    config->norm_epsilon = sb_key_real(k, sb_key_required(k, epsilon), 0);
    sb_gguf_read_sizes(k, config);
    sb_gguf_read_mamba(k, config);
    sb_gguf_read_sigmoid_experts(k, config);
    sb_key_accept(k, "rope.dimension_count");
    sb_key_accept(k, "expert_shared_count"); /* the shared width counts them all */
    config->activation = SB_ACTIVATION_RELU_SQUARED;
    config->experts.latent_size = sb_key_integer(k, "moe_latent_size", 0);
    uint32_t shared_size = sb_key_integer(k, "expert_shared_feed_forward_length", 0);
    for (uint32_t i = 0; i < config->layers && i < SB_MAX_LAYERS; i++) {
        const sb_layer_config *layer = &config->layer[i];
        char mixer = layer->kv_heads ? ATTENTION : MAMBA;
        char mlp = sb_gguf_layer_has(k, i, "ffn_gate_inp.weight") ? EXPERTS : MLP;
        set_layer(config, i, (char)(layer->mlp_size ? mlp : mixer), shared_size);
        if (sb_gguf_layer_has(k, i, "ffn_up.bias"))
            sb_config_set_biases(config, false, false, true);
    }
}

static void make_small_of(sb_config *config, uint32_t block, const char *pattern) {
    sb_config_make_small_hybrid(config, &sb_mamba_block, block);
    config->activation = SB_ACTIVATION_RELU_SQUARED;
    config->biased[SB_PART_CONVOLUTION] = true;
    config->layers = (uint32_t)strlen(pattern);
    for (uint32_t i = 0; i < config->layers; i++)
        set_layer(config, i, pattern[i], (uint32_t)sb_round_up(51, block));
}

static void make_small(sb_config *config, uint32_t block) {
    make_small_of(config, block, "M-*M-");
    config->recurrent.least_step = 0.0625f;
    config->recurrent.most_step = 0.75f;
}

static void make_small_moe(sb_config *config, uint32_t block) {
    make_small_of(config, block, "ME*M");
    config->experts = (sb_experts_config){
        .count = 7,
        .size = (uint32_t)sb_round_up(43, block),
        .latent_size = (uint32_t)sb_round_up(29, block),
        .routing = {SB_SCORE_SIGMOID, 3, .renormalise = true, .epsilon = 1e-20f, .scale = 2.5f},
    };
}

const sb_family sb_nemotron_h_family = {
    .name = "nemotron_h",
    .gguf_name = "nemotron_h",
    .hf = hf,
    .hf_prefix = "backbone.",
    .gguf = gguf,
    .hf_defaults = "{\"max_position_embeddings\": 4096, \"num_hidden_layers\": 0,"
                   " \"num_key_value_heads\": 8, \"head_dim\": 128, \"intermediate_size\": 21504,"
                   " \"n_routed_experts\": 8, \"num_experts_per_tok\": 2,"
                   " \"moe_intermediate_size\": 7688, \"norm_topk_prob\": true}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};

/* GGUF has another name for those with experts. */
const sb_family sb_nemotron_h_moe_family = {
    .name = "nemotron_h_moe",
    .gguf_name = "nemotron_h_moe",
    .hf = hf,
    .gguf = gguf,
    .read_gguf = read_gguf,
    .make_small = make_small_moe,
};
