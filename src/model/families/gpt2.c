/* GPT-2: LayerNorm, embedded positions, biases everywhere, and an MLP without a gate. */
#include "model/families/usual.h"

#include <math.h>

static const sb_origin hf[] = {
    {SB_PART_EMBEDDINGS, "wte"},
    {SB_PART_POSITIONS, "wpe"},
    {SB_PART_FINAL_NORM, "ln_f"},
    {SB_PART_HEAD, "lm_head"},
    {SB_PART_MIXER_NORM, "ln_1"},
    {SB_PART_Q, "attn.c_attn", .transposed = true},
    {SB_PART_K, "attn.c_attn", .transposed = true},
    {SB_PART_V, "attn.c_attn", .transposed = true},
    {SB_PART_MIXER_OUTPUT, "attn.c_proj", .transposed = true},
    {SB_PART_MLP_NORM, "ln_2"},
    {SB_PART_UP, "mlp.c_fc", .transposed = true},
    {SB_PART_DOWN, "mlp.c_proj", .transposed = true},
    {0},
};

static void add_biases(sb_config *config) {
    sb_config_set_biases(config, true, true, true);
    config->biased[SB_PART_MIXER_NORM] = config->biased[SB_PART_MLP_NORM] = true;
    config->biased[SB_PART_FINAL_NORM] = true;
}

static void read_hf(sb_keys k, sb_config *config) {
    config->max_context =
        sb_key_integer(k, "max_position_embeddings", sb_key_size(k, "n_positions"));
    config->layers = sb_key_integer(k, "num_hidden_layers", sb_key_size(k, "n_layer"));
    config->hidden_size = sb_key_integer(k, "hidden_size", sb_key_size(k, "n_embd"));
    config->heads = sb_key_integer(k, "num_attention_heads", sb_key_size(k, "n_head"));
    config->kv_heads = config->heads;
    config->mlp_size = sb_key_integer(k, "n_inner", 4 * config->hidden_size);
    config->head_size = config->hidden_size / SB_MAX(config->heads, 1);
    config->attention_scale =
        sb_key_flag(k, "scale_attn_weights", true) ? 1 / sqrtf((float)config->head_size) : 1;
    config->scale_by_layer = sb_key_flag(k, "scale_attn_by_inverse_layer_idx", false);
    config->norm_epsilon = sb_key_real(k, "layer_norm_epsilon", 1e-5f);
    config->activation = sb_hf_activation(k, "activation_function", "gelu_new");
    add_biases(config);
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_sizes(k, config);
    config->norm_epsilon = sb_key_real(k, sb_key_required(k, "attention.layer_norm_epsilon"), 0);
    config->activation = SB_ACTIVATION_GELU_TANH;
    add_biases(config);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->kv_heads = config->heads;
    config->tied = true;
    config->activation = SB_ACTIVATION_GELU_TANH;
    add_biases(config);
}

const sb_family sb_gpt2_family = {
    .name = "gpt2",
    .gguf_name = "gpt2",
    .layer_norm = true,
    .hf = hf,
    .hf_prefix = "transformer.",
    .hf_layers = "h",
    .hf_defaults = "{\"vocab_size\": 50257, \"n_positions\": 1024, \"n_embd\": 768,"
                   " \"n_layer\": 12, \"n_head\": 12, \"tie_word_embeddings\": true}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
