/* Mistral 7B, Nemo and Small: a Llama whose layers may all slide. GGUF files them as llama. */
#include "model/families/usual.h"

static const sb_origin hf[] = {SB_LLAMA_PARTS, {0}};

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_slide_from(k, config, 0);
    sb_hf_read_layer_types(k, config);
    sb_hf_read_ropes(k, config);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->window = 45;
    sb_config_set_sliding_pattern(config, 0);
}

const sb_family sb_mistral_family = {
    .name = "mistral",
    .wrapper_name = "mistral3",
    .wrapper_ties = true,
    .hf = hf,
    .hf_defaults = "{\"max_position_embeddings\": 131072, \"num_key_value_heads\": 8,"
                   " \"sliding_window\": 4096}",
    .read_hf = read_hf,
    .make_small = make_small,
};
