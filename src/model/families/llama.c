/* Llama, from which the other decoders are told apart. */
#include "model/families/usual.h"

static const sb_origin hf[] = {SB_LLAMA_PARTS, {0}};

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_read_layer_types(k, config);
    sb_hf_read_ropes(k, config);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->ropes[SB_FULL_ROPE] = (sb_rope_config){.scaling = SB_ROPE_LLAMA3,
                                                   .theta = 50000,
                                                   .factor = 8,
                                                   .original_context = 256,
                                                   .low_factor = 1,
                                                   .high_factor = 4};
}

const sb_family sb_llama_family = {
    .name = "llama",
    .gguf_name = "llama",
    .hf = hf,
    .gguf_rope_pairs = true,
    .hf_defaults = "{\"max_position_embeddings\": 2048}",
    .read_hf = read_hf,
    .read_gguf = sb_gguf_read_decoder,
    .make_small = make_small,
};
