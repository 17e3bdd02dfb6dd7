/* Phi-3 and Phi-4: a Llama with fused projections. The minis turn part of each head, by LongRoPE.
 */
#include "model/families/usual.h"

static const sb_origin hf[] = {
    SB_USUAL_ENDS,
    SB_USUAL_NORMS,
    {SB_PART_Q, "self_attn.qkv_proj"},
    {SB_PART_K, "self_attn.qkv_proj"},
    {SB_PART_V, "self_attn.qkv_proj"},
    {SB_PART_MIXER_OUTPUT, "self_attn.o_proj"},
    {SB_PART_GATE, "mlp.gate_up_proj"},
    {SB_PART_UP, "mlp.gate_up_proj"},
    {SB_PART_DOWN, "mlp.down_proj"},
    {0},
};

static const sb_origin gguf[] = {{SB_PART_GATE, "ffn_up"}, {SB_PART_UP, "ffn_up"}, {0}};

/* Most checkpoints state a window that is longer than their context. */
static void slide_within(sb_config *config, uint32_t window) {
    if (window == 0 || window >= config->max_context)
        return;
    config->window = window;
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].sliding = true;
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_config_set_biases(config, false, false, false);
    slide_within(config, sb_key_integer(k, "sliding_window", 0));
    sb_hf_read_ropes(k, config);
    sb_hf_read_partial_rope(k, config, 1);
}

static void read_gguf(sb_keys k, sb_config *config) {
    config->ropes[SB_FULL_ROPE].size = sb_key_integer(k, "rope.dimension_count", 0);
    sb_gguf_read_decoder(k, config);
    slide_within(config, sb_key_integer(k, "attention.sliding_window", 0));
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    slide_within(config, 53);
    config->ropes[SB_FULL_ROPE] = (sb_rope_config){.scaling = SB_ROPE_LONG,
                                                   .theta = 10000,
                                                   .magnitude = 1.1875f,
                                                   .size = 10,
                                                   .divisor_count = 5,
                                                   .divisors = {1, 1.25f, 2.5f, 7, 31}};
}

const sb_family sb_phi3_family = {
    .name = "phi3",
    .gguf_name = "phi3",
    .hf = hf,
    .gguf = gguf,
    .hf_defaults = "{\"max_position_embeddings\": 4096, \"original_max_position_embeddings\": 4096,"
                   " \"rms_norm_eps\": 1e-5}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
