#include "model/config.h"

#include "base/error.h"
#include "base/util.h"
#include "model/rope.h"

#include <math.h>
#include <string.h>

/* Far above any real model, and low enough that no sum of products overflows 64 bits. The widths
 * also bound a step's memory, which a model with few weights could otherwise make vast. */
enum {
    MAX_VOCABULARY = 1 << 24,
    MAX_HIDDEN_SIZE = 1 << 17,
    MAX_MLP_SIZE = 1 << 18,
    MAX_HEADS = 1 << 10,
    MAX_EXPERTS = 1 << 10,
    MAX_EXPERTS_PER_TOKEN = 64,
};

static uint32_t count_layers(const sb_config *config, bool sliding) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < config->layers; i++)
        count += config->layer[i].sliding == sliding;
    return count;
}

static uint32_t count_sparse_layers(const sb_config *config) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < config->layers; i++)
        count += config->layer[i].sparse;
    return count;
}

const sb_rope_config *sb_config_rope(const sb_config *config, bool sliding) {
    if (sb_architecture_of(config->arch)->parts[SB_PART_POSITIONS] ||
        !count_layers(config, sliding))
        return NULL;
    return sliding ? &config->sliding_rope : &config->rope;
}

static sb_status check_size(const char *name, uint32_t size, uint32_t limit, sb_error *error) {
    if (size < 1 || size > limit)
        return SB_FAIL(error, SB_ERR_FORMAT, "the %s is %u, but must be from 1 to %u", name, size,
                       limit);
    return SB_OK;
}

static sb_status check_above(const char *name, float value, int bound, sb_error *error) {
    if (!isfinite(value) || value <= (float)bound)
        return SB_FAIL(error, SB_ERR_FORMAT, "the %s must be a finite number above %d", name,
                       bound);
    return SB_OK;
}

static sb_status check_rope(const sb_rope_config *rope, uint32_t head_size, sb_error *error) {
    if (head_size % 2)
        return SB_FAIL(error, SB_ERR_FORMAT, "RoPE needs an even head size, not %u", head_size);
    SB_TRY(check_above("RoPE base", rope->theta, 1, error));
    if (rope->scaling != SB_ROPE_UNSCALED)
        SB_TRY(check_above("RoPE factor", rope->factor, 0, error));
    if (rope->scaling == SB_ROPE_LLAMA3 || rope->scaling == SB_ROPE_YARN)
        SB_TRY(
            check_size("RoPE's original context", rope->original_context, SB_MAX_CONTEXT, error));
    if (rope->scaling == SB_ROPE_LLAMA3) {
        SB_TRY(check_above("RoPE's low_freq_factor", rope->low_factor, 0, error));
        SB_TRY(check_above("RoPE's high_freq_factor", rope->high_factor, 0, error));
    }
    if (rope->scaling == SB_ROPE_YARN) {
        SB_TRY(check_above("RoPE's beta_fast", rope->beta_fast, 0, error));
        SB_TRY(check_above("RoPE's beta_slow", rope->beta_slow, 0, error));
        SB_TRY(check_above("RoPE's attention factor", rope->magnitude, 0, error));
    }
    float frequencies[SB_MAX_HEAD_SIZE / 2];
    sb_rope_frequencies(rope, head_size, frequencies);
    for (uint32_t i = 0; i < head_size / 2; i++)
        SB_TRY(check_above("RoPE frequency, after scaling,", frequencies[i], 0, error));
    return SB_OK;
}

static sb_status check_attention(const sb_config *config, sb_error *error) {
    SB_TRY(check_size("number of heads", config->heads, MAX_HEADS, error));
    SB_TRY(check_size("number of key-value heads", config->kv_heads, config->heads, error));
    SB_TRY(check_size("head size", config->head_size, SB_MAX_HEAD_SIZE, error));
    SB_TRY(check_size("size of all heads together", config->heads * config->head_size,
                      MAX_HIDDEN_SIZE, error));
    if (config->heads % config->kv_heads)
        return SB_FAIL(error, SB_ERR_FORMAT, "%u heads cannot share %u key-value heads evenly",
                       config->heads, config->kv_heads);
    if (count_layers(config, true))
        SB_TRY(check_size("sliding window", config->window, UINT32_MAX, error));
    SB_TRY(check_above("attention scale", config->attention_scale, 0, error));
    if (config->attention_soft_cap != 0)
        SB_TRY(check_above("attention soft cap", config->attention_soft_cap, 0, error));
    for (int sliding = 0; sliding < 2; sliding++) {
        const sb_rope_config *rope = sb_config_rope(config, sliding);
        if (rope)
            SB_TRY(check_rope(rope, config->head_size, error));
    }
    return SB_OK;
}

static sb_status check_mlp(const sb_config *config, sb_error *error) {
    uint32_t sparse_layers = count_sparse_layers(config);
    if (sparse_layers < config->layers)
        SB_TRY(check_size("MLP size", config->mlp_size, MAX_MLP_SIZE, error));
    if (!sparse_layers)
        return SB_OK;
    if (!sb_architecture_of(config->arch)->parts[SB_PART_ROUTER])
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "experts are not supported in a %s model",
                       sb_arch_name(config->arch));
    SB_TRY(check_size("number of experts", config->experts, MAX_EXPERTS, error));
    SB_TRY(check_size("number of experts for a token", config->experts_per_token,
                      SB_MIN(config->experts, (uint32_t)MAX_EXPERTS_PER_TOKEN), error));
    SB_TRY(check_size("size of an expert", config->expert_size, MAX_MLP_SIZE, error));
    uint32_t width = config->experts_per_token * SB_MAX(config->expert_size, config->hidden_size);
    return check_size("width of a token's experts together", width, MAX_MLP_SIZE, error);
}

sb_status sb_config_check(const sb_config *config, sb_error *error) {
    SB_TRY(check_size("number of layers", config->layers, SB_MAX_LAYERS, error));
    SB_TRY(check_size("vocabulary size", config->vocabulary_size, MAX_VOCABULARY, error));
    SB_TRY(check_size("context length", config->max_context, SB_MAX_CONTEXT, error));
    SB_TRY(check_size("hidden size", config->hidden_size, MAX_HIDDEN_SIZE, error));
    if (config->norm_epsilon != 0)
        SB_TRY(check_above("epsilon of the norms", config->norm_epsilon, 0, error));
    SB_TRY(check_above("embedding scale", config->embedding_scale, 0, error));
    if (config->logit_soft_cap != 0)
        SB_TRY(check_above("logit soft cap", config->logit_soft_cap, 0, error));
    SB_TRY(check_attention(config, error));
    return check_mlp(config, error);
}

static void hash_real(sb_hasher *hasher, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    sb_hasher_add_u32(hasher, bits);
}

/* The frequencies stand for their recipe, which the file formats spell in different ways. */
static void hash_rope(sb_hasher *hasher, const sb_rope_config *rope, uint32_t head_size) {
    float frequencies[SB_MAX_HEAD_SIZE / 2];
    sb_rope_frequencies(rope, head_size, frequencies);
    for (uint32_t i = 0; i < head_size / 2; i++)
        hash_real(hasher, frequencies[i]);
    hash_real(hasher, sb_rope_magnitude(rope));
}

/* Which parts there are, and their sizes, enter with the weights. */
void sb_config_hash(const sb_config *config, sb_hasher *hasher) {
    sb_hasher_add_u32(hasher, config->max_context);
    sb_hasher_add_u32(hasher, config->layers);
    sb_hasher_add_u32(hasher, config->head_size);
    sb_hasher_add_u32(hasher, config->activation);
    sb_hasher_add_u32(hasher, config->scale_by_layer);
    hash_real(hasher, config->norm_epsilon);
    hash_real(hasher, config->embedding_scale);
    hash_real(hasher, config->attention_scale);
    hash_real(hasher, config->attention_soft_cap);
    hash_real(hasher, config->logit_soft_cap);
    for (uint32_t i = 0; i < config->layers; i++) {
        sb_layer_config layer = config->layer[i];
        sb_hasher_add_u32(hasher, layer.sliding ? config->window : 0);
        sb_hasher_add_u32(hasher, layer.sparse ? config->experts_per_token : 0);
        sb_hasher_add_u32(hasher, layer.sparse && config->renormalise_experts);
    }
    for (int sliding = 0; sliding < 2; sliding++) {
        const sb_rope_config *rope = sb_config_rope(config, sliding);
        if (rope)
            hash_rope(hasher, rope, config->head_size);
    }
}
