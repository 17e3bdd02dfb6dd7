/* Ministral 3: a Llama under YaRN whose queries grow with each original context that has passed. */
#include "model/families/usual.h"

static const sb_origin hf[] = {SB_LLAMA_PARTS, {0}};

static void grow_queries(sb_config *config, float growth) {
    config->query_growth = growth;
    config->query_growth_period = config->ropes[SB_FULL_ROPE].original_context;
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_slide_from(k, config, 0);
    sb_hf_read_ropes(k, config);
    sb_keys rope = sb_hf_rope_keys(k);
    grow_queries(config, sb_key_real(rope, sb_key_required(rope, "llama_4_scaling_beta"), 0));
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    sb_rope_config *rope = &config->ropes[SB_FULL_ROPE];
    float all_dimensions = sb_key_real(k, "rope.scaling.yarn_log_multiplier", 0);
    if (all_dimensions != 0)
        rope->magnitude = (float)(sb_rope_yarn_magnitude(rope->factor, 1) /
                                  sb_rope_yarn_magnitude(rope->factor, all_dimensions));
    grow_queries(config, sb_key_real(k, "attention.temperature_scale", 0));
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->query_growth = 0.125f;
    config->query_growth_period = 7;
}

const sb_family sb_ministral3_family = {
    .name = "ministral3",
    .gguf_name = "mistral3",
    .hf = hf,
    .gguf_rope_pairs = true,
    .hf_defaults = "{\"max_position_embeddings\": 262144, \"num_key_value_heads\": 8,"
                   " \"head_dim\": 128, \"rms_norm_eps\": 1e-5}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
