/* A config's share of the model's hash: a fixed run of numbers, and then the options that are not
 * as usual, by name. Which parts there are, and their sizes, enter with the weights. */
#include "model/config.h"
#include "model/family.h"

#include <string.h>

static void hash_real(sb_hasher *hasher, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    sb_hasher_add_u32(hasher, bits);
}

void sb_hash_option(sb_hasher *hasher, const char *name, double value, double usual) {
    if (value == usual)
        return;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    sb_hasher_add_field(hasher, name, strlen(name));
    sb_hasher_add_u64(hasher, bits);
}

/* The frequencies stand for their recipe, which the file formats spell in different ways. */
static void hash_rope(const sb_config *config, const sb_rope_config *rope, sb_hasher *hasher) {
    float frequencies[SB_MAX_HEAD_SIZE / 2];
    sb_rope_frequencies(rope, frequencies);
    sb_hash_option(hasher, "rope_size", rope->size, config->head_size);
    for (uint32_t i = 0; i < rope->size / 2; i++)
        hash_real(hasher, frequencies[i]);
    hash_real(hasher, sb_rope_magnitude(rope));
}

static void hash_layer(sb_site at, sb_hasher *hasher) {
    const sb_layer_config *layer = at.layer;
    const sb_routing *routing = &at.config->experts.routing;
    sb_hasher_add_u32(hasher, layer->sliding ? at.config->window : 0);
    sb_hasher_add_u32(hasher, layer->sparse ? routing->experts_per_token : 0);
    sb_hasher_add_u32(hasher, layer->sparse && routing->renormalise);

    bool embeds_positions = sb_family_has(sb_family_of(at.config->arch), SB_PART_POSITIONS);
    sb_hash_option(hasher, layer->mixer ? layer->mixer->name : "no mixer",
                   layer->mixer != &sb_attention_block, false);
    sb_hash_option(hasher, "rope", layer->rope, embeds_positions ? SB_NO_ROPE : layer->sliding);
    sb_blocks blocks = sb_blocks_at(at);
    for (size_t i = 0; i < blocks.count; i++)
        if (blocks.items[i]->hash)
            blocks.items[i]->hash(at, hasher);
    if (sb_has_ngrams(at))
        sb_ngrams_hash(at, hasher);
}

static void hash_options(const sb_config *config, sb_hasher *hasher) {
    sb_hash_option(hasher, "post_norm_epsilon", (double)config->post_norm_epsilon, 0);
    sb_hash_option(hasher, "normalises_embeddings", config->normalises_embeddings, false);
    sb_hash_option(hasher, "residual_scale", (double)config->residual_scale, 1);
    sb_hash_option(hasher, "logit_scale", (double)config->logit_scale, 1);
    sb_hash_option(hasher, "logit_logistic_cap", (double)config->logit_logistic_cap, 0);
}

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
    for (uint32_t i = 0; i < config->layers; i++)
        hash_layer(sb_site_of(config, i), hasher);
    for (int i = 0; i < SB_MAX_ROPES; i++)
        if (sb_config_rope(config, i))
            hash_rope(config, &config->ropes[i], hasher);
    hash_options(config, hasher);
    sb_encoder_hash(config, hasher);
}
