/* nomic-embed-text: BERT with RoPE and SwiGLU, and with biases in its norms alone. */
#include "model/families/usual.h"

#include <math.h>

static const sb_origin hf[] = {
    {SB_PART_EMBEDDINGS, "embeddings.word_embeddings"},
    {SB_PART_TYPES, "embeddings.token_type_embeddings"},
    {SB_PART_EMBEDDINGS_NORM, "emb_ln"},
    {SB_PART_Q, "attn.Wqkv"},
    {SB_PART_K, "attn.Wqkv"},
    {SB_PART_V, "attn.Wqkv"},
    {SB_PART_MIXER_OUTPUT, "attn.out_proj"},
    {SB_PART_MIXER_SUM_NORM, "norm1"},
    {SB_PART_GATE, "mlp.fc12"},
    {SB_PART_UP, "mlp.fc11"},
    {SB_PART_DOWN, "mlp.fc2"},
    {SB_PART_MLP_SUM_NORM, "norm2"},
    SB_BERT_CLASSIFIER,
    {0},
};

/* The first checkpoints came with code of their own, which has these options. */
static void refuse_variants(sb_keys k) {
    static const char *const off[] = {"causal", "parallel_block", "prenorm",
                                      "rotary_emb_interleaved", "use_rms_norm"};
    for (size_t i = 0; i < SB_COUNT(off); i++)
        if (sb_key_flag(k, off[i], false))
            SB_REFUSE(k, SB_ERR_UNSUPPORTED, "%s is not supported", off[i]);
    if (sb_key_integer(k, "moe_every_n_layers", 0))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "moe_every_n_layers is not supported");
    if (sb_key_has(k, "rotary_emb_scale_base"))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "rotary_emb_scale_base is not supported");
    if (sb_key_real(k, "rotary_emb_fraction", 1) != 1)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "rotary_emb_fraction must be 1");
    if (strcmp(sb_key_text(k, "activation_function", "swiglu"), "swiglu") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "activation_function must be swiglu");
}

/* That code also has GPT-2's names for the sizes, and rescales RoPE past the trained length. */
static void read_hf(sb_keys k, sb_config *config) {
    sb_config_start_encoder(config);
    config->max_context =
        sb_key_integer(k, "max_trained_positions", sb_key_size(k, "max_position_embeddings"));
    config->layers = sb_key_integer(k, "num_hidden_layers", sb_key_integer(k, "n_layer", 12));
    config->hidden_size = sb_key_integer(k, "hidden_size", sb_key_integer(k, "n_embd", 768));
    config->mlp_size = sb_key_integer(k, "intermediate_size", sb_key_integer(k, "n_inner", 3072));
    config->heads = sb_key_integer(k, "num_attention_heads", sb_key_integer(k, "n_head", 12));
    config->kv_heads = config->heads;
    config->head_size =
        sb_key_integer(k, "head_dim", config->hidden_size / SB_MAX(config->heads, 1));
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    config->norm_epsilon =
        sb_key_real(k, "layer_norm_eps", sb_key_real(k, "layer_norm_epsilon", 1e-12f));
    config->activation = sb_encoder_activation(k, "hidden_act", "silu");
    config->encoder.types = sb_key_integer(k, "type_vocab_size", 2);
    sb_hf_read_ropes(k, config);
    if (!sb_key_has(sb_hf_rope_keys(k), "rope_theta"))
        config->ropes[SB_FULL_ROPE].theta =
            sb_key_real(k, "rope_theta", sb_key_real(k, "rotary_emb_base", 1000));
    sb_config_bias_sum_norms(config);
    if (sb_hf_read_classifier(k, config, SB_POOL_FIRST))
        sb_config_add_pooler(config);
    refuse_variants(k);
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_encoder(k, config);
    sb_gguf_read_rope(k, config);
    sb_config_bias_sum_norms(config);
    sb_gguf_read_pooling(k, config, SB_POOL_FIRST);
    if (config->encoder.kind == SB_MODEL_RERANKER)
        sb_config_add_pooler(config);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    sb_config_start_encoder(config);
    config->kv_heads = config->heads;
    config->encoder.types = 2;
    config->ropes[SB_FULL_ROPE].theta = 1000;
    sb_config_bias_sum_norms(config);
}

const sb_family sb_nomic_bert_family = {
    .name = "nomic_bert",
    .gguf_name = "nomic-bert",
    .layer_norm = true,
    .pools = true,
    .hf = hf,
    .hf_prefix = "nomic_bert.",
    .hf_layers = "encoder.layers",
    .gguf = (const sb_origin[]){SB_GGUF_TYPES, {0}},
    .hf_defaults = "{\"vocab_size\": 30528, \"max_position_embeddings\": 2048}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
