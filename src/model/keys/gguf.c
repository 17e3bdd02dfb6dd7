#include "model/keys/gguf.h"

#include "base/util.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define LONG_TABLE "rope_factors_long.weight"
#define SHORT_TABLE "rope_factors_short.weight"

bool sb_gguf_layer_has(sb_keys k, uint32_t layer, const char *tensor) {
    char name[96];
    snprintf(name, sizeof name, "blk.%u.%s", layer, tensor);
    return k.file->has_tensor(k.file, name);
}

/* The model's size is that of its largest layer. */
static void read_layer_size(sb_keys k, const char *name, uint32_t layer, uint32_t *size,
                            uint32_t *largest) {
    uint32_t given = sb_key_integer_at(k, name, layer, 0);
    *size = sb_key_peek(k, name).kind == SB_KEY_ARRAY ? given : 0;
    *largest = SB_MAX(*largest, given);
}

void sb_gguf_read_sizes(sb_keys k, sb_config *config) {
    uint32_t blocks = sb_key_size(k, "block_count");
    config->draft_layers = SB_MIN(sb_key_integer(k, "nextn_predict_layers", 0), blocks);
    config->layers = blocks - config->draft_layers;
    config->max_context = sb_key_size(k, "context_length");
    config->hidden_size = sb_key_size(k, "embedding_length");
    sb_key_required(k, "attention.head_count");
    for (uint32_t i = 0; i < config->layers && i < SB_MAX_LAYERS; i++) {
        sb_layer_config *layer = &config->layer[i];
        read_layer_size(k, "feed_forward_length", i, &layer->mlp_size, &config->mlp_size);
        read_layer_size(k, "attention.head_count", i, &layer->heads, &config->heads);
        read_layer_size(k, "attention.head_count_kv", i, &layer->kv_heads, &config->kv_heads);
    }
    if (!sb_key_has(k, "attention.head_count_kv"))
        config->kv_heads = config->heads;
    config->head_size =
        sb_key_integer(k, "attention.key_length", config->hidden_size / SB_MAX(config->heads, 1));
    config->attention_scale = 1 / sqrtf((float)config->head_size);
}

static void read_yarn(sb_keys k, uint32_t context, sb_rope_config *rope) {
    rope->scaling = SB_ROPE_YARN;
    rope->original_context = sb_key_integer(k, "rope.scaling.original_context_length", context);
    rope->beta_fast = sb_key_real(k, "rope.scaling.yarn_beta_fast", 32);
    rope->beta_slow = sb_key_real(k, "rope.scaling.yarn_beta_slow", 1);
    rope->truncate = true;
    /* The converter stores a config's attention_factor here, or else its attn_factor, which is no
     * magnitude. In published models the one is at least 1, and the other is below 1. */
    float stored = sb_key_real(k, "rope.scaling.yarn_attn_factor", 0);
    rope->magnitude = stored < 1 ? (float)sb_rope_yarn_magnitude(rope->factor, 1) : stored;
}

static void read_divisors(sb_keys k, sb_config *config, const char *tensor) {
    sb_rope_config *rope = &config->ropes[SB_FULL_ROPE];
    rope->divisor_count = SB_MIN(rope->size ? rope->size : config->head_size, SB_MAX_HEAD_SIZE) / 2;
    k.file->read_tensor(k.file, tensor, rope->divisors, rope->divisor_count);
}

/* The table is chosen as for config.json, and not by the context that is asked for. */
static void read_long_rope(sb_keys k, sb_config *config) {
    sb_rope_config *rope = &config->ropes[SB_FULL_ROPE];
    rope->scaling = SB_ROPE_LONG;
    rope->magnitude = sb_key_real(k, "rope.scaling.attn_factor", 1);
    bool outgrows = config->max_context > sb_key_size(k, "rope.scaling.original_context_length");
    read_divisors(k, config, outgrows ? SHORT_TABLE : LONG_TABLE); /* only to check it */
    read_divisors(k, config, outgrows ? LONG_TABLE : SHORT_TABLE);
}

void sb_gguf_read_rope(sb_keys k, sb_config *config) {
    sb_rope_config *rope = &config->ropes[SB_FULL_ROPE];
    rope->theta = sb_key_real(k, "rope.freq_base", 10000);
    rope->factor = sb_key_real(k, "rope.scaling.factor", sb_key_real(k, "rope.scale_linear", 0));
    const char *usual_type = k.file->has_tensor(k.file, LONG_TABLE) ? "longrope" : "linear";
    const char *type = sb_key_text(k, "rope.scaling.type", usual_type);
    if (strcmp(type, "linear") == 0)
        rope->scaling = rope->factor != 0 ? SB_ROPE_LINEAR : SB_ROPE_UNSCALED;
    else if (strcmp(type, "yarn") == 0)
        read_yarn(k, config->max_context, rope);
    else if (strcmp(type, "longrope") == 0)
        read_long_rope(k, config);
    else if (strcmp(type, "none") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "%srope.scaling.type \"%.64s\" is not supported; these are: none, linear, yarn, "
                  "longrope",
                  k.file->prefix, type);
    if (rope->scaling != SB_ROPE_LONG && k.file->has_tensor(k.file, "rope_freqs.weight"))
        read_divisors(k, config, "rope_freqs.weight");
}

void sb_gguf_find_still_pairs(sb_rope_config *rope) {
    while (rope->still_pairs < rope->divisor_count &&
           rope->divisors[rope->divisor_count - 1 - rope->still_pairs] >= 1e30f)
        rope->still_pairs++;
}

void sb_gguf_read_decoder(sb_keys k, sb_config *config) {
    sb_gguf_read_sizes(k, config);
    config->norm_epsilon =
        sb_key_real(k, sb_key_required(k, "attention.layer_norm_rms_epsilon"), 0);
    sb_config_set_biases(
        config, sb_gguf_layer_has(k, 0, "attn_q.bias") || sb_gguf_layer_has(k, 0, "attn_qkv.bias"),
        sb_gguf_layer_has(k, 0, "attn_output.bias"), sb_gguf_layer_has(k, 0, "ffn_up.bias"));
    sb_gguf_read_rope(k, config);
}

void sb_gguf_read_window(sb_keys k, sb_config *config, uint32_t period, float theta) {
    const char *pattern = "attention.sliding_window_pattern";
    config->window = sb_key_integer(k, "attention.sliding_window", 0);
    config->ropes[SB_SLIDING_ROPE].theta = sb_key_real(k, "rope.freq_base_swa", theta);
    if (!config->window)
        return;
    if (sb_key_peek(k, pattern).kind != SB_KEY_ARRAY) {
        sb_config_set_sliding_pattern(config, sb_key_integer(k, pattern, period));
        return;
    }
    uint32_t count = sb_key_count_layers(k, pattern, config->layers + config->draft_layers);
    for (uint32_t i = 0; i < count; i++)
        sb_config_slide(config, i, sb_key_integer_at(k, pattern, i, 0) != 0);
}

void sb_gguf_read_experts(sb_keys k, sb_config *config) {
    sb_experts_config *experts = &config->experts;
    experts->count = sb_key_integer(k, "expert_count", 0);
    if (!experts->count)
        return;
    uint32_t per_token = sb_key_size(k, "expert_used_count");
    experts->routing = (sb_routing){.experts_per_token = per_token, .renormalise = true};
    experts->size =
        sb_key_integer(k, "expert_feed_forward_length", config->mlp_size / SB_MAX(per_token, 1));
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        sb_config_use_experts(config, i, !sb_gguf_layer_has(k, i, "ffn_up.weight"));
}
