/* OLMo 3: norms only after each block, Q and K normalised across their heads, and mostly sliding
 * layers, whose RoPE is never scaled. GGUF files it as olmo2, which is the same without a window.
 */
#include "model/families/usual.h"

enum { USUAL_PERIOD = 4 };

static const sb_origin hf[] = {
    SB_USUAL_ENDS,
    SB_USUAL_ATTENTION,
    SB_USUAL_QK_NORMS,
    {SB_PART_POST_MIXER_NORM, "post_attention_layernorm"},
    SB_USUAL_MLP,
    {SB_PART_POST_MLP_NORM, "post_feedforward_layernorm"},
    {0},
};

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    config->normalises_across_heads = true;
    config->window = sb_key_integer(k, "sliding_window", 0);
    sb_config_set_sliding_pattern(config, USUAL_PERIOD);
    sb_hf_read_layer_types(k, config);
    sb_hf_read_two_ropes(k, config, sb_key_real(k, "rope_theta", 500000));
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    config->normalises_across_heads = true;
    sb_gguf_read_window(k, config, USUAL_PERIOD, config->ropes[SB_FULL_ROPE].theta);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->normalises_across_heads = true;
    config->window = 59;
    sb_config_slide(config, 0, true);
}

const sb_family sb_olmo3_family = {
    .name = "olmo3",
    .gguf_name = "olmo2",
    .hf = hf,
    .hf_defaults = "{\"max_position_embeddings\": 2048, \"rms_norm_eps\": 1e-5,"
                   " \"rope_theta\": 5e5, \"sliding_window\": 4096}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
