#include "model/keys/hf.h"

#include "base/util.h"

#include <math.h>
#include <string.h>

void sb_hf_read_sizes(sb_keys k, sb_config *config) {
    config->max_context = sb_key_size(k, "max_position_embeddings");
    config->layers = sb_key_size(k, "num_hidden_layers");
    config->hidden_size = sb_key_size(k, "hidden_size");
    config->mlp_size = sb_key_size(k, "intermediate_size");
    config->heads = sb_key_size(k, "num_attention_heads");
    config->kv_heads = sb_key_integer(k, "num_key_value_heads", config->heads);
    config->head_size =
        sb_key_integer(k, "head_dim", config->hidden_size / SB_MAX(config->heads, 1));
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    config->norm_epsilon = sb_key_real(k, "rms_norm_eps", 1e-6f);
    bool attention_bias = sb_key_flag(k, "attention_bias", false);
    sb_config_set_biases(config, attention_bias, attention_bias, sb_key_flag(k, "mlp_bias", false));
}

void sb_hf_read_decoder(sb_keys k, sb_config *config) {
    sb_hf_read_sizes(k, config);
    config->activation = sb_hf_activation(k, "hidden_act", "silu");
}

sb_activation sb_hf_activation(sb_keys k, const char *name, const char *otherwise) {
    static const struct {
        const char *name;
        sb_activation activation;
    } known[] = {
        {"silu", SB_ACTIVATION_SILU},           {"swish", SB_ACTIVATION_SILU},
        {"gelu", SB_ACTIVATION_GELU_ERF},       {"gelu_new", SB_ACTIVATION_GELU_TANH},
        {"gelu_fast", SB_ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", SB_ACTIVATION_GELU_TANH},
        {"relu", SB_ACTIVATION_RELU},           {"relu2", SB_ACTIVATION_RELU_SQUARED},
    };
    const char *given = sb_key_text(k, name, otherwise);
    for (size_t i = 0; i < SB_COUNT(known); i++)
        if (strcmp(given, known[i].name) == 0)
            return known[i].activation;
    SB_REFUSE(k, SB_ERR_UNSUPPORTED,
              "the %s \"%.64s\" is not supported; these are: silu, swish, gelu, gelu_new, "
              "gelu_fast, gelu_pytorch_tanh, relu, relu2",
              name, given);
    return SB_ACTIVATION_SILU;
}

void sb_hf_slide_from(sb_keys k, sb_config *config, uint32_t first_layer) {
    config->window = sb_key_integer(k, "sliding_window", 0);
    for (uint32_t i = first_layer; i < SB_MAX_LAYERS; i++)
        sb_config_slide(config, i, config->window != 0);
}

void sb_hf_read_layer_types(sb_keys k, sb_config *config) {
    uint32_t count = sb_key_count_layers(k, "layer_types", config->layers);
    for (uint32_t i = 0; i < count; i++) {
        const char *type = sb_key_text_at(k, "layer_types", i, "");
        sb_config_slide(config, i, strcmp(type, "sliding_attention") == 0);
        if (!config->layer[i].sliding && strcmp(type, "full_attention") != 0)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                      "layer_types may hold only full_attention and sliding_attention");
    }
}
