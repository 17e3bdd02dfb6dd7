#include "model/config.h"

#include "base/error.h"
#include "base/util.h"
#include "model/family.h"

#include <math.h>

enum { MAX_VOCABULARY = 1 << 24 };

void sb_config_start(sb_config *config, sb_arch arch) {
    *config = (sb_config){.arch = arch,
                          .activation = SB_ACTIVATION_SILU,
                          .embedding_scale = 1,
                          .residual_scale = 1,
                          .logit_scale = 1};
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i] = (sb_layer_config){.mixer = &sb_attention_block, .dense = true};
}

void sb_config_slide(sb_config *config, uint32_t layer, bool sliding) {
    config->layer[layer].sliding = sliding;
    config->layer[layer].rope = sliding ? SB_SLIDING_ROPE : SB_FULL_ROPE;
}

void sb_config_set_sliding_pattern(sb_config *config, uint32_t period) {
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        sb_config_slide(config, i, period == 0 || (i + 1) % period != 0);
}

void sb_config_use_experts(sb_config *config, uint32_t layer, bool sparse) {
    config->layer[layer].sparse = sparse;
    config->layer[layer].dense = !sparse;
}

void sb_config_share_an_expert(sb_config *config, uint32_t size) {
    config->mlp_size = size;
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++) {
        config->layer[i].dense = config->layer[i].sparse = true;
        config->layer[i].mlp_size = size;
    }
}

void sb_config_set_biases(sb_config *config, bool qkv, bool mixer_output, bool mlp) {
    bool *biased = config->biased;
    biased[SB_PART_Q] = biased[SB_PART_K] = biased[SB_PART_V] = qkv;
    biased[SB_PART_MIXER_OUTPUT] = mixer_output;
    biased[SB_PART_GATE] = biased[SB_PART_UP] = biased[SB_PART_DOWN] = mlp;
}

static void inherit(uint32_t *size, uint32_t otherwise) {
    *size = *size ? *size : otherwise;
}

static bool embeds_positions(const sb_config *config) {
    return sb_family_has(sb_family_of(config->arch), SB_PART_POSITIONS);
}

void sb_config_finish(sb_config *config) {
    for (uint32_t i = 0; i < config->layers && i < SB_MAX_LAYERS; i++) {
        sb_layer_config *layer = &config->layer[i];
        inherit(&layer->heads, config->heads);
        inherit(&layer->kv_heads, config->kv_heads);
        inherit(&layer->head_size, config->head_size);
        inherit(&layer->mlp_size, config->mlp_size);
        if (embeds_positions(config) || !layer->mixer || !layer->mixer->uses_rope)
            layer->rope = SB_NO_ROPE;
        if (layer->rope != SB_NO_ROPE)
            inherit(&config->ropes[layer->rope].size, layer->head_size);
    }
}

const sb_rope_config *sb_config_rope(const sb_config *config, int index) {
    for (uint32_t i = 0; i < config->layers; i++)
        if (config->layer[i].rope == index)
            return &config->ropes[index];
    return NULL;
}

sb_blocks sb_blocks_at(sb_site at) {
    sb_blocks blocks = {0};
    if (at.layer && at.layer->mixer)
        blocks.items[blocks.count++] = at.layer->mixer;
    if (at.layer && at.layer->dense)
        blocks.items[blocks.count++] = &sb_dense_block;
    if (at.layer && at.layer->sparse)
        blocks.items[blocks.count++] = &sb_experts_block;
    return blocks;
}

sb_status sb_check_size(const char *name, uint32_t size, uint32_t limit, sb_error *error) {
    if (size < 1 || size > limit)
        return SB_FAIL(error, SB_ERR_FORMAT, "the %s is %u, but must be from 1 to %u", name, size,
                       limit);
    return SB_OK;
}

sb_status sb_check_above(const char *name, float value, int bound, sb_error *error) {
    if (!isfinite(value) || value <= (float)bound)
        return SB_FAIL(error, SB_ERR_FORMAT, "the %s must be a finite number above %d", name,
                       bound);
    return SB_OK;
}

static sb_status check_if_set(const char *name, float value, sb_error *error) {
    return value == 0 ? SB_OK : sb_check_above(name, value, 0, error);
}

static sb_status check_constants(const sb_config *config, sb_error *error) {
    SB_TRY(check_if_set("epsilon of the norms", config->norm_epsilon, error));
    SB_TRY(check_if_set("epsilon of the norms after blocks", config->post_norm_epsilon, error));
    SB_TRY(sb_check_above("embedding scale", config->embedding_scale, 0, error));
    SB_TRY(sb_check_above("residual scale", config->residual_scale, 0, error));
    SB_TRY(sb_check_above("logit scale", config->logit_scale, 0, error));
    SB_TRY(check_if_set("logit soft cap", config->logit_soft_cap, error));
    return check_if_set("logit soft cap", config->logit_logistic_cap, error);
}

sb_status sb_config_check(const sb_config *config, sb_error *error) {
    SB_TRY(sb_check_size("number of layers", config->layers, SB_MAX_LAYERS, error));
    SB_TRY(sb_check_size("vocabulary size", config->vocabulary_size, MAX_VOCABULARY, error));
    SB_TRY(sb_check_size("context length", config->max_context, SB_MAX_CONTEXT, error));
    SB_TRY(sb_check_size("hidden size", config->hidden_size, SB_MAX_HIDDEN_SIZE, error));
    if (config->layer_input_size)
        SB_TRY(sb_check_size("size of a per-layer embedding", config->layer_input_size,
                             SB_MAX_HIDDEN_SIZE / config->layers, error));
    SB_TRY(check_constants(config, error));
    if (sb_family_has(sb_family_of(config->arch), SB_PART_READ_NORM))
        SB_TRY(sb_streams_check(config, error));
    SB_TRY(sb_encoder_check(config, error));
    for (uint32_t i = 0; i < config->layers; i++) {
        sb_site at = sb_site_of(config, i);
        sb_blocks blocks = sb_blocks_at(at);
        for (size_t j = 0; j < blocks.count; j++)
            SB_TRY(blocks.items[j]->check(at, error));
        if (sb_has_ngrams(at))
            SB_TRY(sb_ngrams_check(at, error));
        if (at.layer->rope != SB_NO_ROPE)
            SB_TRY(sb_check_size("size that RoPE turns", config->ropes[at.layer->rope].size,
                                 SB_MIN(at.layer->head_size, SB_MAX_HEAD_SIZE), error));
    }
    for (int i = 0; i < SB_MAX_ROPES; i++)
        if (sb_config_rope(config, i))
            SB_TRY(sb_rope_check(&config->ropes[i], error));
    return SB_OK;
}
