/* config.json as transformers reads it, in the spellings of both version 4 and version 5. */
#include "base/strings.h"
#include "base/util.h"
#include "model/files/configs.h"
#include "model/rope.h"

#include <math.h>
#include <string.h>

/* What transformers assumes for an absent key. A null is not absent. */
#define QWEN_DEFAULTS "\"max_position_embeddings\": 32768, \"sliding_window\": 4096"
static const char *const defaults[SB_ARCH_COUNT] = {
    [SB_ARCH_GPT2] = "{\"vocab_size\": 50257, \"n_positions\": 1024, \"n_embd\": 768,"
                     " \"n_layer\": 12, \"n_head\": 12, \"tie_word_embeddings\": true}",
    [SB_ARCH_LLAMA] = "{\"max_position_embeddings\": 2048}",
    [SB_ARCH_MISTRAL] = "{\"max_position_embeddings\": 131072, \"num_key_value_heads\": 8,"
                        " \"sliding_window\": 4096}",
    [SB_ARCH_QWEN2] = "{" QWEN_DEFAULTS ", \"num_key_value_heads\": 32}",
    [SB_ARCH_QWEN3] = "{" QWEN_DEFAULTS ", \"num_key_value_heads\": 32, \"head_dim\": 128}",
    [SB_ARCH_QWEN3_MOE] = "{" QWEN_DEFAULTS ", \"num_key_value_heads\": 4,"
                          " \"intermediate_size\": 6144}",
    [SB_ARCH_GEMMA3] = "{\"vocab_size\": 262208, \"max_position_embeddings\": 131072,"
                       " \"hidden_size\": 2304, \"intermediate_size\": 9216,"
                       " \"num_hidden_layers\": 26, \"num_attention_heads\": 8,"
                       " \"num_key_value_heads\": 4, \"head_dim\": 256, \"sliding_window\": 4096,"
                       " \"rope_theta\": 1e6, \"tie_word_embeddings\": true}",
};

/* Keeps the first failure, so that a config reads as a list of its keys. */
typedef struct {
    const json_t *json;
    sb_status *status;
    sb_error *error;
} reader;

#define REFUSE(r, code, ...)                                                                       \
    (*(r).status == SB_OK ? (void)(*(r).status = SB_FAIL((r).error, code, __VA_ARGS__)) : (void)0)

static bool has(reader r, const char *key) {
    return sb_json_member(r.json, key) != NULL;
}

/* NULL if the key is absent, or after a refusal. */
static const json_t *member(reader r, const char *key, bool valid, const char *expected) {
    const json_t *value = sb_json_member(r.json, key);
    if (value && !valid)
        REFUSE(r, SB_ERR_FORMAT, "%s must be %s", key, expected);
    return valid ? value : NULL;
}

static reader nested(reader r, const char *key) {
    r.json = member(r, key, json_is_object(json_object_get(r.json, key)), "an object");
    return r;
}

static const json_t *array(reader r, const char *key) {
    return member(r, key, json_is_array(json_object_get(r.json, key)), "an array");
}

static uint32_t integer(reader r, const char *key, uint32_t otherwise) {
    const json_t *value = json_object_get(r.json, key);
    double number = json_number_value(value);
    bool valid =
        json_is_number(value) && number >= 0 && number <= UINT32_MAX && number == floor(number);
    return member(r, key, valid, "a whole number from 0 to 2^32 - 1") ? (uint32_t)number
                                                                      : otherwise;
}

static float real(reader r, const char *key, float otherwise) {
    const json_t *value = json_object_get(r.json, key);
    return member(r, key, json_is_number(value), "a number") ? (float)json_number_value(value)
                                                             : otherwise;
}

static bool flag(reader r, const char *key, bool otherwise) {
    const json_t *value = json_object_get(r.json, key);
    return member(r, key, json_is_boolean(value), "true or false") ? json_is_true(value)
                                                                   : otherwise;
}

static const char *text(reader r, const char *key, const char *otherwise) {
    const json_t *value = json_object_get(r.json, key);
    return member(r, key, json_is_string(value), "a string") ? json_string_value(value) : otherwise;
}

static const char *required(reader r, const char *key) {
    if (!has(r, key))
        REFUSE(r, SB_ERR_FORMAT, "%s is missing", key);
    return key;
}

static uint32_t size(reader r, const char *key) {
    return integer(r, required(r, key), 0);
}

static void refuse_unimplemented(reader r) {
    static const char *const keys[] = {
        "add_cross_attention",
        "attention_chunk_size",
        "compression_config",
        "per_layer_config",
        "pruned_heads",
        "rope_interleaved",
        "use_bidirectional_attention",
    };
    for (size_t i = 0; i < SB_COUNT(keys); i++) {
        const json_t *value = sb_json_member(r.json, keys[i]);
        if (value && !json_is_false(value) && !(json_is_object(value) && !json_object_size(value)))
            REFUSE(r, SB_ERR_UNSUPPORTED, "%s is not supported", keys[i]);
    }
    if (has(r, "quantization_config"))
        REFUSE(r, SB_ERR_UNSUPPORTED,
               "quantization_config (%.32s) is not supported: use the model's unquantised "
               "weights, or a GGUF file",
               text(nested(r, "quantization_config"), "quant_method", "no method named"));
    if (!flag(r, "is_causal", true))
        REFUSE(r, SB_ERR_UNSUPPORTED, "is_causal must be true");
    if (real(r, "partial_rotary_factor", 1) != 1)
        REFUSE(r, SB_ERR_UNSUPPORTED, "a partial_rotary_factor other than 1 is not supported");
}

static sb_activation activation(reader r, const char *key, const char *otherwise) {
    static const struct {
        const char *name;
        sb_activation activation;
    } known[] = {
        {"silu", SB_ACTIVATION_SILU},           {"swish", SB_ACTIVATION_SILU},
        {"gelu", SB_ACTIVATION_GELU_ERF},       {"gelu_new", SB_ACTIVATION_GELU_TANH},
        {"gelu_fast", SB_ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", SB_ACTIVATION_GELU_TANH},
        {"relu", SB_ACTIVATION_RELU},
    };
    const char *name = text(r, key, otherwise);
    for (size_t i = 0; i < SB_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].activation;
    REFUSE(r, SB_ERR_UNSUPPORTED,
           "the %s \"%.64s\" is not supported; these are: silu, swish, gelu, gelu_new, gelu_fast, "
           "gelu_pytorch_tanh, relu",
           key, name);
    return SB_ACTIVATION_SILU;
}

static void refuse_unknown_rope_keys(reader r) {
    static const char *const known[] = {
        "rope_type",
        "type",
        "rope_theta",
        "factor",
        "original_max_position_embeddings",
        "low_freq_factor",
        "high_freq_factor",
        "beta_fast",
        "beta_slow",
        "truncate",
        "attention_factor",
        "mscale",
        "mscale_all_dim",
        "partial_rotary_factor",
        "finetuned", /* these two have no effect in transformers */
        "attn_factor",
        NULL,
    };
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)r.json, key, value) {
        if (!json_is_null(value) && !sb_is_among(key, known))
            REFUSE(r, SB_ERR_UNSUPPORTED, "the RoPE parameter %.64s is not supported", key);
    }
    refuse_unimplemented(r);
}

static void read_yarn(reader r, sb_rope_config *rope) {
    float mscale = real(r, "mscale", 0), all_dimensions = real(r, "mscale_all_dim", 0);
    double magnitude = mscale != 0 && all_dimensions != 0
                           ? sb_rope_yarn_magnitude(rope->factor, mscale) /
                                 sb_rope_yarn_magnitude(rope->factor, all_dimensions)
                           : sb_rope_yarn_magnitude(rope->factor, 1);
    rope->scaling = SB_ROPE_YARN;
    rope->magnitude = real(r, "attention_factor", (float)magnitude);
    rope->beta_fast = real(r, "beta_fast", 32);
    rope->beta_slow = real(r, "beta_slow", 1);
    rope->truncate = flag(r, "truncate", true);
}

/* `r` is a rope_scaling or rope_parameters object, or none. */
static sb_rope_config read_rope(reader r, reader top, float theta) {
    sb_rope_config rope = {.theta = real(r, "rope_theta", theta)};
    const char *type = text(r, "rope_type", text(r, "type", "default"));
    const char *context = "original_max_position_embeddings";
    rope.original_context =
        integer(top, context, integer(r, context, size(top, "max_position_embeddings")));
    rope.factor = real(r, "factor", 1);
    if (strcmp(type, "linear") == 0) {
        rope.scaling = SB_ROPE_LINEAR;
    } else if (strcmp(type, "llama3") == 0) {
        rope.scaling = SB_ROPE_LLAMA3;
        rope.low_factor = real(r, required(r, "low_freq_factor"), 0);
        rope.high_factor = real(r, required(r, "high_freq_factor"), 0);
    } else if (strcmp(type, "yarn") == 0) {
        read_yarn(r, &rope);
    } else if (strcmp(type, "default") != 0) {
        REFUSE(r, SB_ERR_UNSUPPORTED,
               "the rope_type \"%.64s\" is not supported; these are: default, linear, llama3, yarn",
               type);
    }
    if (rope.scaling != SB_ROPE_UNSCALED)
        required(r, "factor");
    refuse_unknown_rope_keys(r);
    return rope;
}

static void read_ropes(reader r, sb_config *config) {
    reader parameters = nested(r, "rope_parameters"), scaling = nested(r, "rope_scaling");
    reader full = parameters, sliding = parameters;
    bool gemma = config->arch == SB_ARCH_GEMMA3;
    bool by_layer_type = has(parameters, "full_attention") || has(parameters, "sliding_attention");
    if (by_layer_type) {
        full = nested(parameters, "full_attention");
        sliding = nested(parameters, "sliding_attention");
    } else if (gemma && json_object_size(parameters.json)) {
        REFUSE(r, SB_ERR_FORMAT, "rope_parameters must have an entry for each layer type");
    }
    float theta = real(r, "rope_theta", 10000);
    /* Users add rope_scaling by hand, also to a config that has its base in rope_parameters. */
    config->rope = read_rope(json_object_size(scaling.json) ? scaling : full, r,
                             real(full, "rope_theta", theta));
    config->sliding_rope = config->rope;
    if (gemma || by_layer_type)
        config->sliding_rope =
            read_rope(sliding, r, gemma ? real(r, "rope_local_base_freq", 10000) : theta);
}

static void read_layer_types(reader r, sb_config *config) {
    const json_t *types = array(r, "layer_types");
    if (types && json_array_size(types) != config->layers)
        REFUSE(r, SB_ERR_FORMAT, "layer_types must have an entry for each of the %u layers",
               config->layers);
    for (size_t i = 0; i < SB_MIN(json_array_size(types), (size_t)SB_MAX_LAYERS); i++) {
        const json_t *type = json_array_get(types, i);
        config->layer[i].sliding = sb_json_is_text(type, "sliding_attention");
        if (!config->layer[i].sliding && !sb_json_is_text(type, "full_attention"))
            REFUSE(r, SB_ERR_UNSUPPORTED,
                   "layer_types may hold only full_attention and sliding_attention");
    }
}

static void slide_from(reader r, sb_config *config, uint32_t first_layer) {
    config->window = integer(r, "sliding_window", 0);
    for (uint32_t i = first_layer; i < SB_MAX_LAYERS; i++)
        config->layer[i].sliding = config->window != 0;
}

static void read_experts(reader r, sb_config *config) {
    config->experts = integer(r, "num_experts", integer(r, "num_local_experts", 128));
    config->experts_per_token = integer(r, "num_experts_per_tok", 8);
    config->expert_size = integer(r, "moe_intermediate_size", 768);
    config->renormalise_experts = flag(r, "norm_topk_prob", false);
    uint32_t step = integer(r, "decoder_sparse_step", 1);
    if (step == 0)
        REFUSE(r, SB_ERR_FORMAT, "decoder_sparse_step must be at least 1");
    for (uint32_t i = 0; step && i < SB_MAX_LAYERS; i++)
        config->layer[i].sparse = config->experts && (i + 1) % step == 0;
    size_t i;
    json_t *layer;
    json_array_foreach (array(r, "mlp_only_layers"), i, layer) {
        if (!json_is_integer(layer))
            REFUSE(r, SB_ERR_FORMAT, "mlp_only_layers must hold integers");
        else if ((uint64_t)json_integer_value(layer) < SB_MAX_LAYERS)
            config->layer[json_integer_value(layer)].sparse = false;
    }
}

static void read_gemma3(reader r, sb_config *config) {
    config->embedding_scale = sqrtf((float)config->hidden_size);
    config->attention_scale = 1 / sqrtf(real(r, "query_pre_attn_scalar", 256));
    config->attention_soft_cap = real(r, "attn_logit_softcapping", 0);
    config->logit_soft_cap = real(r, "final_logit_softcapping", 0);
    config->window = integer(r, "sliding_window", 0);
    sb_config_set_sliding_pattern(config, integer(r, "sliding_window_pattern", 6));
}

static void read_llama_style(reader r, sb_config *config) {
    sb_arch arch = config->arch;
    config->max_context = size(r, "max_position_embeddings");
    config->layers = size(r, "num_hidden_layers");
    config->hidden_size = size(r, "hidden_size");
    config->mlp_size = size(r, "intermediate_size");
    config->heads = size(r, "num_attention_heads");
    config->kv_heads = integer(r, "num_key_value_heads", config->heads);
    config->head_size = integer(r, "head_dim", config->hidden_size / SB_MAX(config->heads, 1));
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    config->norm_epsilon = real(r, "rms_norm_eps", 1e-6f);
    config->activation = arch == SB_ARCH_GEMMA3
                             ? activation(r, "hidden_activation", "gelu_pytorch_tanh")
                             : activation(r, "hidden_act", "silu");
    config->attention_output_bias = arch != SB_ARCH_QWEN2 && flag(r, "attention_bias", false);
    config->qkv_bias = arch == SB_ARCH_QWEN2 || config->attention_output_bias;
    config->mlp_bias = flag(r, "mlp_bias", false);

    if (arch == SB_ARCH_GEMMA3)
        read_gemma3(r, config);
    else if (arch == SB_ARCH_MISTRAL)
        slide_from(r, config, 0);
    else if (arch != SB_ARCH_LLAMA && flag(r, "use_sliding_window", false))
        slide_from(r, config, arch == SB_ARCH_QWEN3_MOE ? 0 : integer(r, "max_window_layers", 28));
    if (arch == SB_ARCH_QWEN3_MOE)
        read_experts(r, config);
    read_layer_types(r, config);
    read_ropes(r, config);
}

static void read_gpt2(reader r, sb_config *config) {
    config->max_context = integer(r, "max_position_embeddings", size(r, "n_positions"));
    config->layers = integer(r, "num_hidden_layers", size(r, "n_layer"));
    config->hidden_size = integer(r, "hidden_size", size(r, "n_embd"));
    config->heads = config->kv_heads = integer(r, "num_attention_heads", size(r, "n_head"));
    config->mlp_size = integer(r, "n_inner", 4 * config->hidden_size);
    config->head_size = config->hidden_size / SB_MAX(config->heads, 1);
    config->attention_scale =
        flag(r, "scale_attn_weights", true) ? 1 / sqrtf((float)config->head_size) : 1;
    config->scale_by_layer = flag(r, "scale_attn_by_inverse_layer_idx", false);
    config->norm_epsilon = real(r, "layer_norm_epsilon", 1e-5f);
    config->activation = activation(r, "activation_function", "gelu_new");
    config->qkv_bias = config->attention_output_bias = config->mlp_bias = true;
}

static sb_status add_defaults(json_t *json, sb_arch arch, sb_error *error) {
    json_t *values;
    SB_TRY(sb_json_parse(defaults[arch], strlen(defaults[arch]), &values, error));
    /* json_object_update_missing() would hide a failed allocation. */
    bool added = true;
    const char *key;
    json_t *value;
    json_object_foreach (values, key, value) {
        added = added && (json_object_get(json, key) || json_object_set(json, key, value) == 0);
    }
    json_decref(values);
    return added ? SB_OK : SB_FAIL_NOMEM(error);
}

sb_status sb_config_from_hf(json_t *json, sb_config *config, sb_error *error) {
    sb_status status = SB_OK;
    reader r = {json, &status, error};
    *config = (sb_config){.embedding_scale = 1};
    const char *type = text(r, required(r, "model_type"), "");
    if (strcmp(type, "gemma3") == 0) { /* the text half of the multimodal model */
        refuse_unimplemented(r);
        r = nested(r, required(r, "text_config"));
        json = json_object_get(json, "text_config");
        type = text(r, "model_type", "gemma3_text");
    }
    SB_TRY(status);
    SB_TRY(sb_arch_find(type, false, &config->arch, error));
    SB_TRY(add_defaults(json, config->arch, error));

    refuse_unimplemented(r);
    config->vocabulary_size = size(r, "vocab_size");
    config->tied = flag(r, "tie_word_embeddings", false);
    if (config->arch == SB_ARCH_GPT2)
        read_gpt2(r, config);
    else
        read_llama_style(r, config);
    return status;
}
