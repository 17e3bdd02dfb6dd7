/* Gemma 3: norms before and after each block, and mostly sliding layers with their own RoPE. */
#include "model/families/usual.h"

#include <math.h>

static const sb_origin hf[] = {
    SB_USUAL_ENDS, SB_SANDWICH_NORMS, SB_USUAL_ATTENTION, SB_USUAL_QK_NORMS, SB_USUAL_MLP, {0},
};

/* Both formats have these under the same names. */
static void read_scales(sb_keys k, sb_config *config) {
    config->embedding_scale = sqrtf((float)config->hidden_size);
    config->attention_soft_cap = sb_key_real(k, "attn_logit_softcapping", 0);
    config->logit_soft_cap = sb_key_real(k, "final_logit_softcapping", 0);
}

/* A window is then stated as the width of both its sides. */
static void look_both_ways(sb_config *config) {
    sb_config_start_encoder(config);
    config->window = config->window ? config->window / 2 + 1 : 0;
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_sizes(k, config);
    read_scales(k, config);
    config->activation = sb_hf_activation(k, "hidden_activation", "gelu_pytorch_tanh");
    config->attention_scale = 1 / sqrtf(sb_key_real(k, "query_pre_attn_scalar", 256));
    config->window = sb_key_integer(k, "sliding_window", 0);
    sb_config_set_sliding_pattern(config, sb_key_integer(k, "sliding_window_pattern", 6));
    sb_hf_read_layer_types(k, config);
    sb_hf_read_two_ropes(k, config, sb_key_real(k, "rope_local_base_freq", 10000));
    if (sb_key_flag(k, "use_bidirectional_attention", false))
        look_both_ways(config);
    sb_hf_read_decoder_classifier(k, config);
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    read_scales(k, config);
    config->activation = SB_ACTIVATION_GELU_TANH;
    /* The scale is not stored. The 27B model, which has 62 layers, is the one that differs. */
    uint32_t width_per_head = config->hidden_size / SB_MAX(config->heads, 1);
    if (config->layers == 62)
        config->attention_scale = 1 / sqrtf((float)width_per_head);
    sb_gguf_read_window(k, config, 6, 10000);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->tied = true;
    config->activation = SB_ACTIVATION_GELU_TANH;
    config->embedding_scale = 2.75f;
    config->attention_soft_cap = 20;
    config->logit_soft_cap = 30;
    config->window = 77;
    sb_config_slide(config, 0, true);
    config->ropes[SB_FULL_ROPE] = (sb_rope_config){SB_ROPE_LINEAR, .theta = 1000000, .factor = 8};
}

const sb_family sb_gemma3_family = {
    .name = "gemma3_text",
    .wrapper_name = "gemma3",
    .gguf_name = "gemma3",
    .pools = true,
    .hf = hf,
    .hf_gain_less_one = true,
    .hf_defaults = "{\"vocab_size\": 262208, \"max_position_embeddings\": 131072,"
                   " \"hidden_size\": 2304, \"intermediate_size\": 9216,"
                   " \"num_hidden_layers\": 26, \"num_attention_heads\": 8,"
                   " \"num_key_value_heads\": 4, \"head_dim\": 256, \"sliding_window\": 4096,"
                   " \"rope_theta\": 1e6, \"tie_word_embeddings\": true}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};

static void read_embedding_gguf(sb_keys k, sb_config *config) {
    sb_head_config *head = &config->encoder.head;
    read_gguf(k, config);
    look_both_ways(config);
    sb_key_accept(k, "attention.causal");
    sb_gguf_read_pooling(k, config, SB_POOL_LAST);
    head->dense_size = k.file->count_rows(k.file, "dense_2.weight");
    if (head->dense_size)
        head->output_size = k.file->count_rows(k.file, "dense_3.weight");
}

static void make_small_embedding(sb_config *config, uint32_t block) {
    make_small(config, block);
    look_both_ways(config);
    config->attention_soft_cap = config->logit_soft_cap = 0;
    config->encoder.head =
        (sb_head_config){.dense_size = 275, .output_size = 45, .normalises = true};
}

/* EmbeddingGemma, for GGUF. Its folders are read as Gemma 3's. */
const sb_family sb_embedding_gemma_family = {
    .name = "gemma3_text",
    .gguf_name = "gemma-embedding",
    .pools = true,
    .hf = hf,
    .read_gguf = read_embedding_gguf,
    .make_small = make_small_embedding,
};
