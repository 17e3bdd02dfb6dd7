/* A GGUF file's metadata, with the meaning that llama.cpp gives it. */
#include "base/util.h"
#include "model/files/configs.h"
#include "model/rope.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Keeps the first failure, so that a config reads as a list of its keys. */
typedef struct {
    const sb_gguf *gguf;
    const sb_catalogue *catalogue;
    const char *architecture;
    char key[96]; /* the last one asked for */
    sb_status status;
    sb_error *error;
} reader;

static const char *full_key(reader *r, const char *name) {
    snprintf(r->key, sizeof r->key, "%s.%s", r->architecture, name);
    return r->key;
}

static const sb_gguf_value *find(reader *r, const char *name) {
    return sb_gguf_find(r->gguf, full_key(r, name));
}

static void refuse_last_key(reader *r, sb_status status, const char *reason) {
    if (r->status == SB_OK)
        r->status = SB_FAIL(r->error, status, "%s %s", r->key, reason);
}

static uint32_t integer(reader *r, const char *name, uint32_t otherwise) {
    int64_t value = otherwise;
    if (r->status == SB_OK)
        r->status = sb_gguf_get_integer(r->gguf, full_key(r, name), &value, r->error);
    if (value < 0 || value > UINT32_MAX)
        refuse_last_key(r, SB_ERR_FORMAT, "is out of range");
    return (uint32_t)value;
}

static float real(reader *r, const char *name, float otherwise) {
    if (r->status == SB_OK)
        r->status = sb_gguf_get_real(r->gguf, full_key(r, name), &otherwise, r->error);
    return otherwise;
}

static const char *required(reader *r, const char *name) {
    if (!find(r, name))
        refuse_last_key(r, SB_ERR_FORMAT, "is missing");
    return name;
}

static uint32_t size(reader *r, const char *name) {
    return integer(r, required(r, name), 0);
}

static bool has_tensor(const reader *r, uint32_t layer, const char *name) {
    char full[64];
    snprintf(full, sizeof full, "blk.%u.%s", layer, name);
    return sb_catalogue_find(r->catalogue, full) != NULL;
}

/* Refuses a key unless it is absent or has the one value that is implemented. */
static void allow_only(reader *r, const char *name, float implemented) {
    const sb_gguf_value *value = find(r, name);
    if (value &&
        (value->is_array || value->kind == SB_GGUF_STRING ||
         (value->kind == SB_GGUF_REAL ? sb_gguf_real_at(value, 0)
                                      : (float)sb_gguf_integer_at(value, 0)) != implemented))
        refuse_last_key(r, SB_ERR_UNSUPPORTED, "has a value that is not supported");
}

static void refuse_unimplemented(reader *r, const sb_config *config) {
    static const char *const off[] = {
        "attention.clamp_kqv",
        "attention.max_alibi_bias",
        "attention.scale",
        "attention.temperature_scale",
        "embedding_scale",
        "expert_shared_count",
        "logit_scale",
        "residual_scale",
        "rope.scaling.yarn_log_multiplier",
    };
    static const char *const on[] = {
        "attention.causal",    "expert_gating_func",       "expert_weights_scale",
        "expert_weights_norm", "rope.scaling.attn_factor", "rope.scaling.yarn_ext_factor",
    };
    for (size_t i = 0; i < SB_COUNT(off); i++)
        allow_only(r, off[i], 0);
    for (size_t i = 0; i < SB_COUNT(on); i++)
        allow_only(r, on[i], 1);
    allow_only(r, "attention.value_length", (float)config->head_size);
    allow_only(r, "rope.dimension_count", (float)config->head_size);
    allow_only(r, "rope.dimension_count_swa", (float)config->head_size);
    if (integer(r, "expert_group_count", 0) > 1)
        refuse_last_key(r, SB_ERR_UNSUPPORTED, "has a value that is not supported");
}

static void read_rope(reader *r, sb_config *config) {
    sb_rope_config *rope = &config->rope;
    rope->theta = real(r, "rope.freq_base", 10000);
    rope->factor = real(r, "rope.scaling.factor", real(r, "rope.scale_linear", 0));
    sb_string type = {"linear", 0};
    if (r->status == SB_OK)
        r->status = sb_gguf_get_string(r->gguf, full_key(r, "rope.scaling.type"), &type, r->error);
    if (strcmp(type.bytes, "linear") == 0) {
        rope->scaling = rope->factor != 0 ? SB_ROPE_LINEAR : SB_ROPE_UNSCALED;
    } else if (strcmp(type.bytes, "yarn") == 0) {
        rope->scaling = SB_ROPE_YARN;
        rope->original_context =
            integer(r, "rope.scaling.original_context_length", config->max_context);
        rope->beta_fast = real(r, "rope.scaling.yarn_beta_fast", 32);
        rope->beta_slow = real(r, "rope.scaling.yarn_beta_slow", 1);
        rope->truncate = true;
        /* The converter stores a config's attention_factor here, or else its attn_factor, which is
         * no magnitude. In published models the one is at least 1, and the other is below 1. */
        float stored = real(r, "rope.scaling.yarn_attn_factor", 0);
        rope->magnitude = stored < 1 ? (float)sb_rope_yarn_magnitude(rope->factor, 1) : stored;
    } else if (strcmp(type.bytes, "none") != 0) {
        r->status = SB_FAIL(r->error, SB_ERR_UNSUPPORTED,
                            "%s \"%.64s\" is not supported; these are: none, linear, yarn", r->key,
                            type.bytes);
    }
}

static void read_divisors(reader *r, sb_config *config, float *divisors) {
    sb_stored_tensor *tensor = sb_catalogue_find(r->catalogue, "rope_freqs.weight");
    if (!tensor || r->status != SB_OK)
        return;
    if (tensor->foreign_type || tensor->type != SB_TYPE_F32 ||
        config->head_size > SB_MAX_HEAD_SIZE ||
        tensor->bytes != config->head_size / 2 * sizeof(float)) {
        r->status = SB_FAIL(r->error, SB_ERR_FORMAT, "tensor %s must hold %u values of type f32",
                            tensor->name, config->head_size / 2);
        return;
    }
    tensor->claimed = true;
    r->status = sb_catalogue_read(r->catalogue, tensor, 0, tensor->bytes, divisors, r->error);
    config->rope.divisors = divisors;
}

static void read_experts(reader *r, sb_config *config) {
    config->experts = integer(r, "expert_count", 0);
    if (!config->experts)
        return;
    config->experts_per_token = size(r, "expert_used_count");
    config->expert_size = integer(r, "expert_feed_forward_length",
                                  config->mlp_size / SB_MAX(config->experts_per_token, 1));
    config->renormalise_experts = true;
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].sparse = !has_tensor(r, i, "ffn_up.weight");
}

static void read_gemma3(reader *r, sb_config *config) {
    config->activation = SB_ACTIVATION_GELU_TANH;
    config->embedding_scale = sqrtf((float)config->hidden_size);
    /* The scale is not stored. The 27B model, which has 62 layers, is the one that differs. */
    uint32_t width_per_head = config->hidden_size / SB_MAX(config->heads, 1);
    if (config->layers == 62)
        config->attention_scale = 1 / sqrtf((float)width_per_head);
    config->attention_soft_cap = real(r, "attn_logit_softcapping", 0);
    config->logit_soft_cap = real(r, "final_logit_softcapping", 0);
    config->sliding_rope.theta = real(r, "rope.freq_base_swa", 10000);
    if (!config->window)
        return;
    const sb_gguf_value *pattern = find(r, "attention.sliding_window_pattern");
    if (pattern && pattern->kind == SB_GGUF_BOOL && pattern->count == config->layers) {
        for (size_t i = 0; i < SB_MIN(pattern->count, (size_t)SB_MAX_LAYERS); i++)
            config->layer[i].sliding = sb_gguf_integer_at(pattern, i) != 0;
    } else {
        sb_config_set_sliding_pattern(config, integer(r, "attention.sliding_window_pattern", 6));
    }
}

static void read_sizes(reader *r, sb_config *config) {
    const sb_stored_tensor *embeddings = sb_catalogue_find(r->catalogue, "token_embd.weight");
    if (embeddings)
        config->vocabulary_size = (uint32_t)SB_MIN(embeddings->shape.extents[0], UINT32_MAX);
    else
        r->status = SB_FAIL(r->error, SB_ERR_FORMAT, "tensor token_embd.weight is missing");
    config->max_context = size(r, "context_length");
    config->layers = size(r, "block_count");
    config->hidden_size = size(r, "embedding_length");
    config->mlp_size = integer(r, "feed_forward_length", 0);
    config->heads = size(r, "attention.head_count");
    config->kv_heads = integer(r, "attention.head_count_kv", config->heads);
    config->head_size =
        integer(r, "attention.key_length", config->hidden_size / SB_MAX(config->heads, 1));
    config->attention_scale = 1 / sqrtf((float)config->head_size);
}

sb_status sb_config_from_gguf(const sb_gguf *gguf, const sb_catalogue *catalogue,
                              float divisors[SB_MAX_HEAD_SIZE / 2], sb_config *config,
                              sb_error *error) {
    *config = (sb_config){.embedding_scale = 1, .activation = SB_ACTIVATION_SILU, .tied = true};
    SB_TRY(sb_gguf_refuse_adapter(gguf, error));
    sb_string name = {0};
    SB_TRY(sb_gguf_get_string(gguf, "general.architecture", &name, error));
    if (!name.bytes)
        return SB_FAIL(error, SB_ERR_FORMAT, "general.architecture is missing");
    SB_TRY(sb_arch_find(name.bytes, true, &config->arch, error));
    reader r = {gguf, catalogue, name.bytes, .error = error};

    read_sizes(&r, config);
    refuse_unimplemented(&r, config);
    const char *epsilon = sb_architecture_of(config->arch)->layer_norm
                              ? "attention.layer_norm_epsilon"
                              : "attention.layer_norm_rms_epsilon";
    config->norm_epsilon = real(&r, required(&r, epsilon), 0);
    config->qkv_bias = has_tensor(&r, 0, "attn_q.bias") || has_tensor(&r, 0, "attn_qkv.bias");
    config->attention_output_bias = has_tensor(&r, 0, "attn_output.bias");
    config->mlp_bias = has_tensor(&r, 0, "ffn_up.bias");
    config->window = integer(&r, "attention.sliding_window", 0);
    if (config->arch == SB_ARCH_GEMMA3)
        read_gemma3(&r, config);
    else if (config->window && config->window < config->max_context)
        refuse_last_key(&r, SB_ERR_UNSUPPORTED, "does not say which layers it applies to");
    if (config->arch == SB_ARCH_GPT2) {
        config->activation = SB_ACTIVATION_GELU_TANH;
    } else {
        read_rope(&r, config);
        read_divisors(&r, config, divisors);
    }
    read_experts(&r, config);
    return r.status;
}
