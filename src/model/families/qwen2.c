/* Qwen2 and Qwen2.5: a Llama with biases on Q, K and V. */
#include "model/families/usual.h"

static const sb_origin hf[] = {SB_LLAMA_PARTS, {0}};

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_config_set_biases(config, true, false, config->biased[SB_PART_UP]);
    if (sb_key_flag(k, "use_sliding_window", false))
        sb_hf_slide_from(k, config, sb_key_integer(k, "max_window_layers", 28));
    sb_hf_read_layer_types(k, config);
    sb_hf_read_ropes(k, config);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    sb_config_set_biases(config, true, false, false);
    config->ropes[SB_FULL_ROPE] = (sb_rope_config){.scaling = SB_ROPE_YARN,
                                                   .theta = 10000,
                                                   .factor = 4,
                                                   .original_context = 512,
                                                   .beta_fast = 32,
                                                   .beta_slow = 1,
                                                   .truncate = true,
                                                   .magnitude = 1.125f};
}

const sb_family sb_qwen2_family = {
    .name = "qwen2",
    .gguf_name = "qwen2",
    .hf = hf,
    .hf_defaults = "{\"max_position_embeddings\": 32768, \"sliding_window\": 4096,"
                   " \"num_key_value_heads\": 32}",
    .read_hf = read_hf,
    .read_gguf = sb_gguf_read_decoder,
    .make_small = make_small,
};
