/* RoPE in config.json: rope_theta with rope_scaling, or rope_parameters, which may have an entry
 * for each type of layer. */
#include "model/keys/hf.h"

#include <string.h>

static void read_yarn(sb_keys k, sb_rope_config *rope) {
    float mscale = sb_key_real(k, "mscale", 0);
    float all_dimensions = sb_key_real(k, "mscale_all_dim", 0);
    double magnitude = mscale != 0 && all_dimensions != 0
                           ? sb_rope_yarn_magnitude(rope->factor, mscale) /
                                 sb_rope_yarn_magnitude(rope->factor, all_dimensions)
                           : sb_rope_yarn_magnitude(rope->factor, 1);
    rope->scaling = SB_ROPE_YARN;
    rope->magnitude = sb_key_real(k, "attention_factor", (float)magnitude);
    rope->beta_fast = sb_key_real(k, "beta_fast", 32);
    rope->beta_slow = sb_key_real(k, "beta_slow", 1);
    rope->truncate = sb_key_flag(k, "truncate", true);
}

/* transformers changes tables when a sequence outgrows the original context. Here a token's logits
 * may not depend on what follows it, so a model that can outgrow it always has the long one. */
static void read_long_rope(sb_keys k, uint32_t context, sb_rope_config *rope) {
    const char *table = context > rope->original_context ? "long_factor" : "short_factor";
    float factor = sb_key_real(k, "factor", (float)context / (float)rope->original_context);
    size_t count = sb_key_count(k, sb_key_required(k, table));
    if (count == 0 || count > SB_MAX_HEAD_SIZE / 2)
        SB_REFUSE(k, SB_ERR_FORMAT, "%s must have an entry for each frequency", table);
    rope->scaling = SB_ROPE_LONG;
    rope->magnitude =
        sb_key_real(k, "attention_factor", sb_rope_long_magnitude(factor, rope->original_context));
    for (; rope->divisor_count < count && rope->divisor_count < SB_MAX_HEAD_SIZE / 2;
         rope->divisor_count++)
        rope->divisors[rope->divisor_count] = sb_key_real_at(k, table, rope->divisor_count, 1);
    sb_key_accept(k, "long_factor");
    sb_key_accept(k, "short_factor");
}

/* The frequencies are those of the whole head, but only the first pairs turn. */
void sb_hf_read_proportional_rope(sb_keys k, uint32_t head_size, sb_rope_config *rope) {
    float share = sb_key_real(k, "partial_rotary_factor", 1);
    rope->scaling = SB_ROPE_LINEAR;
    rope->factor = sb_key_real(k, "factor", 1);
    if (!(share >= 0 && share <= 1))
        SB_REFUSE(k, SB_ERR_FORMAT, "partial_rotary_factor must be from 0 to 1");
    else if (head_size <= SB_MAX_HEAD_SIZE)
        rope->still_pairs = head_size / 2 - (uint32_t)(share * (float)head_size) / 2;
}

/* `k` is a rope_scaling or rope_parameters object, or none. */
static void read_rope(sb_keys k, sb_keys top, float theta, sb_rope_config *rope) {
    const char *type = sb_key_text(k, "rope_type", sb_key_text(k, "type", "default"));
    const char *original = "original_max_position_embeddings";
    uint32_t context = sb_key_size(top, "max_position_embeddings");
    *rope = (sb_rope_config){.theta = sb_key_real(k, "rope_theta", theta)};
    rope->original_context = sb_key_integer(top, original, sb_key_integer(k, original, context));
    rope->factor = sb_key_real(k, "factor", 1);
    if (strcmp(type, "proportional") == 0 && sb_key_has(k, "partial_rotary_factor")) {
        sb_hf_read_proportional_rope(k, sb_key_size(top, "head_dim"), rope);
        return;
    }
    if (strcmp(type, "linear") == 0) {
        rope->scaling = SB_ROPE_LINEAR;
    } else if (strcmp(type, "llama3") == 0) {
        rope->scaling = SB_ROPE_LLAMA3;
        rope->low_factor = sb_key_real(k, sb_key_required(k, "low_freq_factor"), 0);
        rope->high_factor = sb_key_real(k, sb_key_required(k, "high_freq_factor"), 0);
    } else if (strcmp(type, "yarn") == 0) {
        read_yarn(k, rope);
    } else if (strcmp(type, "longrope") == 0 || strcmp(type, "su") == 0) {
        read_long_rope(k, context, rope);
    } else if (strcmp(type, "default") != 0) {
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "the rope_type \"%.64s\" is not supported; these are: default, linear, llama3, "
                  "yarn, longrope",
                  type);
    }
    if (rope->scaling != SB_ROPE_UNSCALED && rope->scaling != SB_ROPE_LONG)
        sb_key_required(k, "factor");
}

static bool is_by_layer_type(sb_keys k) {
    sb_keys parameters = sb_key_nested(k, "rope_parameters");
    return sb_key_has(parameters, "full_attention") || sb_key_has(parameters, "sliding_attention");
}

static sb_keys parameters_for(sb_keys k, const char *layer_type) {
    sb_keys parameters = sb_key_nested(k, "rope_parameters");
    return is_by_layer_type(k) ? sb_key_nested(parameters, layer_type) : parameters;
}

/* Users add rope_scaling by hand, also to a config that has its base in rope_parameters. */
sb_keys sb_hf_rope_keys(sb_keys k) {
    sb_keys scaling = sb_key_nested(k, "rope_scaling");
    return sb_key_peek(k, "rope_scaling").count ? scaling : parameters_for(k, "full_attention");
}

static void read_full_rope(sb_keys k, sb_config *config) {
    float theta = sb_key_real(parameters_for(k, "full_attention"), "rope_theta",
                              sb_key_real(k, "rope_theta", 10000));
    read_rope(sb_hf_rope_keys(k), k, theta, &config->ropes[SB_FULL_ROPE]);
}

void sb_hf_read_two_ropes(sb_keys k, sb_config *config, float sliding_theta) {
    if (!is_by_layer_type(k) && sb_key_peek(k, "rope_parameters").count)
        SB_REFUSE(k, SB_ERR_FORMAT, "rope_parameters must have an entry for each layer type");
    read_full_rope(k, config);
    read_rope(parameters_for(k, "sliding_attention"), k, sliding_theta,
              &config->ropes[SB_SLIDING_ROPE]);
}

void sb_hf_read_ropes(sb_keys k, sb_config *config) {
    if (is_by_layer_type(k)) {
        sb_hf_read_two_ropes(k, config, sb_key_real(k, "rope_theta", 10000));
    } else {
        read_full_rope(k, config);
        config->ropes[SB_SLIDING_ROPE] = config->ropes[SB_FULL_ROPE];
    }
}

void sb_hf_read_partial_rope(sb_keys k, sb_config *config, float otherwise) {
    const char *name = "partial_rotary_factor";
    float share = sb_key_real(sb_hf_rope_keys(k), name, sb_key_real(k, name, otherwise));
    float size = (float)config->head_size * share;
    if (!(size >= 2 && share <= 1)) {
        SB_REFUSE(k, SB_ERR_FORMAT, "%s must be at most 1, and leave a pair to turn", name);
        return;
    }
    for (int i = 0; config->head_size <= SB_MAX_HEAD_SIZE && i < SB_MAX_ROPES; i++)
        config->ropes[i].size = (uint32_t)size;
}
