/* Muse Glimmer: norms around each block and on the embeddings, a gate on attention, and RoPE only
 * in the sliding layers. Q and K are normalised without gains, and Q's factor joins attention's
 * scale. */
#include "model/families/usual.h"

#include <stdio.h>

enum { USUAL_PERIOD = 4 };
#define USUAL_POST_NORM_EPSILON 1e-8f

static const sb_origin hf[] = {
    {SB_PART_EMBEDDINGS, "embed_tokens"},
    {SB_PART_FINAL_NORM, "norm", .plain_gain = true},
    {SB_PART_HEAD, "lm_head"},
    SB_SANDWICH_NORMS,
    SB_USUAL_ATTENTION,
    {SB_PART_ATTENTION_GATE, "self_attn.gate_proj"},
    SB_USUAL_MLP,
    {0},
};

static void add_norms(sb_config *config, float post_norm_epsilon) {
    config->normalises_embeddings = config->normalises_queries_and_keys = true;
    config->post_norm_epsilon = post_norm_epsilon;
}

/* By default the full layers are counted from the last. */
static bool usually_slides(const sb_config *config, uint32_t layer) {
    return (config->layers - 1 - layer) % USUAL_PERIOD != 0;
}

static void read_hf_layers(sb_keys k, sb_config *config) {
    uint32_t layers = SB_MIN(config->layers, SB_MAX_LAYERS);
    config->window = sb_key_integer(k, "sliding_window", 0);
    for (uint32_t i = 0; i < layers; i++)
        sb_config_slide(config, i, usually_slides(config, i));
    sb_hf_read_layer_types(k, config);
    sb_hf_read_ropes(k, config);
    for (uint32_t i = 0; i < layers; i++) {
        float usual = config->ropes[config->layer[i].rope].theta;
        float theta =
            sb_key_real_at(k, "layer_rope_theta", i, usually_slides(config, i) ? usual : 0);
        if (theta == 0)
            config->layer[i].rope = SB_NO_ROPE;
        else if (theta != usual)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED, "layer_rope_theta may hold only rope_theta and 0");
    }
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_sizes(k, config);
    read_hf_layers(k, config);
    add_norms(config, sb_key_real(k, "post_norm_eps", USUAL_POST_NORM_EPSILON));
    if (config->post_norm_epsilon == 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "post_norm_eps must be above 0");
    config->activation = sb_hf_activation(k, "hidden_activation", "silu");
    config->attention_scale *= sb_key_real(k, "qk_scale_factor", 3.87f);
    config->logit_scale = sb_key_real(k, "output_multiplier", 0.19611613513818404f);
    config->logit_logistic_cap = sb_key_real(k, "final_logit_softcapping", 20);
}

/* The converter makes up gains: Q's factor, and 1 for K. Returns the value that all of them have.
 */
static float read_uniform_gain(sb_keys k, const sb_config *config, const char *norm) {
    float first = 1, gains[SB_MAX_HEAD_SIZE] = {0};
    uint32_t size = SB_MIN(config->head_size, SB_MAX_HEAD_SIZE);
    for (uint32_t layer = 0; layer < config->layers && layer < SB_MAX_LAYERS; layer++) {
        char name[64];
        snprintf(name, sizeof name, "blk.%u.%s.weight", layer, norm);
        k.file->read_tensor(k.file, name, gains, size);
        first = layer == 0 ? gains[0] : first;
        for (uint32_t i = 0; i < size; i++)
            if (gains[i] != first)
                SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                          "tensor %s must hold one value, the same in every layer", name);
    }
    return first;
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    config->ropes[SB_SLIDING_ROPE] = config->ropes[SB_FULL_ROPE];
    sb_key_required(k, "attention.sliding_window");
    sb_gguf_read_window(k, config, USUAL_PERIOD, config->ropes[SB_FULL_ROPE].theta);
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        if (!config->layer[i].sliding)
            config->layer[i].rope = SB_NO_ROPE;
    add_norms(config, USUAL_POST_NORM_EPSILON);
    config->attention_scale *= read_uniform_gain(k, config, "attn_q_norm");
    config->attention_scale *= read_uniform_gain(k, config, "attn_k_norm");
    config->logit_scale = sb_key_real(k, sb_key_required(k, "logit_scale"), 1);
    config->logit_logistic_cap = sb_key_real(k, sb_key_required(k, "final_logit_softcapping"), 0);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    add_norms(config, 0.015625f);
    config->logit_scale = 0.875f;
    config->logit_logistic_cap = 11;
    config->window = 61;
    sb_config_slide(config, 0, true);
    config->layer[1].rope = SB_NO_ROPE;
}

const sb_family sb_muse_glimmer_family = {
    .name = "muse_glimmer_text",
    .wrapper_name = "muse_glimmer",
    .gguf_name = "muse-glimmer",
    .hf = hf,
    .hf_gain_less_one = true,
    .gguf_rope_pairs = true,
    .hf_defaults = "{\"max_position_embeddings\": 131072, \"num_key_value_heads\": 2,"
                   " \"head_dim\": 128, \"rms_norm_eps\": 1e-5, \"sliding_window\": 2048}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
