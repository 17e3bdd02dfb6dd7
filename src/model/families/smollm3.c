/* SmolLM3: a Llama in which every fourth layer has no RoPE. */
#include "model/families/usual.h"

enum { USUAL_PERIOD = 4 };

static const sb_origin hf[] = {SB_LLAMA_PARTS, {0}};

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_read_ropes(k, config);
    sb_hf_read_layer_types(k, config);
    config->window = sb_key_integer(k, "sliding_window", 0);
    bool slides = sb_key_flag(k, "use_sliding_window", false) && config->window;
    uint32_t period = sb_key_integer(k, "no_rope_layer_interval", USUAL_PERIOD);
    if (period == 0)
        SB_REFUSE(k, SB_ERR_FORMAT, "no_rope_layer_interval must be at least 1");
    for (uint32_t i = 0; period && i < config->layers && i < SB_MAX_LAYERS; i++) {
        /* In spite of its name, this list has a 1 for a layer with RoPE. */
        if (sb_key_integer_at(k, "no_rope_layers", i, (i + 1) % period != 0))
            continue;
        config->layer[i].rope = SB_NO_ROPE;
        if (!sb_key_has(k, "layer_types"))
            config->layer[i].sliding = slides;
    }
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    for (uint32_t i = USUAL_PERIOD - 1; i < SB_MAX_LAYERS; i += USUAL_PERIOD)
        config->layer[i].rope = SB_NO_ROPE;
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->tied = true;
    config->layer[1].rope = SB_NO_ROPE;
}

const sb_family sb_smollm3_family = {
    .name = "smollm3",
    .gguf_name = "smollm3",
    .hf = hf,
    .gguf_rope_pairs = true,
    .hf_defaults = "{\"max_position_embeddings\": 32768, \"num_key_value_heads\": 4,"
                   " \"rope_theta\": 2e6, \"tie_word_embeddings\": true}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
