/* ModernBERT: layer norms before the blocks, GeGLU, and mostly local layers with their own RoPE. */
#include "model/families/usual.h"

static const sb_origin hf[] = {
    {SB_PART_EMBEDDINGS, "embeddings.tok_embeddings"},
    {SB_PART_EMBEDDINGS_NORM, "embeddings.norm"},
    {SB_PART_FINAL_NORM, "final_norm"},
    {SB_PART_MIXER_NORM, "attn_norm"},
    {SB_PART_Q, "attn.Wqkv"},
    {SB_PART_K, "attn.Wqkv"},
    {SB_PART_V, "attn.Wqkv"},
    {SB_PART_MIXER_OUTPUT, "attn.Wo"},
    {SB_PART_MLP_NORM, "mlp_norm"},
    {SB_PART_GATE, "mlp.Wi"},
    {SB_PART_UP, "mlp.Wi"},
    {SB_PART_DOWN, "mlp.Wo"},
    {SB_PART_POOLED_DENSE, "head.dense", .outermost = true},
    {SB_PART_POOLED_NORM, "head.norm", .outermost = true},
    {SB_PART_POOLED_OUTPUT, "classifier", .outermost = true},
    {0},
};

static const sb_origin gguf[] = {{SB_PART_GATE, "ffn_up"}, {SB_PART_UP, "ffn_up"}, {0}};

/* The embeddings' norm has just been applied. */
static bool omits(sb_site at, sb_part part) {
    return part == SB_PART_MIXER_NORM && at.index == 0;
}

/* Every `period`th layer, from the first, attends to everything. */
static void set_pattern(sb_config *config, uint32_t period) {
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        sb_config_slide(config, i, period == 0 || i % period != 0);
}

static void add_head(sb_config *config, sb_head_activation activation) {
    sb_head_config *head = &config->encoder.head;
    head->dense_size = config->hidden_size;
    head->dense_activation = activation;
    head->has_norm = true;
    head->norm_epsilon = config->norm_epsilon;
}

static void read_classifier(sb_keys k, sb_config *config) {
    const char *pooling = sb_key_text(k, "classifier_pooling", "cls");
    bool mean = strcmp(pooling, "mean") == 0;
    if (!sb_hf_read_classifier(k, config, mean ? SB_POOL_MEAN : SB_POOL_FIRST))
        return;
    if (!mean && strcmp(pooling, "cls") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "classifier_pooling must be cls or mean");
    add_head(config, sb_head_activation_named(k, "classifier_activation", "gelu"));
    config->biased[SB_PART_POOLED_DENSE] = sb_key_flag(k, "classifier_bias", false);
    config->biased[SB_PART_POOLED_NORM] = config->biased[SB_PART_FINAL_NORM];
    config->biased[SB_PART_POOLED_OUTPUT] = true;
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_config_start_encoder(config);
    sb_hf_read_sizes(k, config);
    config->norm_epsilon = sb_key_real(k, "norm_eps", 1e-5f);
    config->activation = sb_encoder_activation(k, "hidden_activation", "gelu");
    bool *biased = config->biased;
    biased[SB_PART_EMBEDDINGS_NORM] = biased[SB_PART_FINAL_NORM] = biased[SB_PART_MIXER_NORM] =
        biased[SB_PART_MLP_NORM] = sb_key_flag(k, "norm_bias", false);
    config->window = sb_key_integer(k, "local_attention", 128) / 2 + 1;
    set_pattern(config, sb_key_integer(k, "global_attn_every_n_layers", 3));
    sb_hf_read_layer_types(k, config);
    sb_hf_read_two_ropes(k, config, sb_key_real(k, "local_rope_theta", 10000));
    if (!sb_key_has(sb_hf_rope_keys(k), "rope_theta"))
        config->ropes[SB_FULL_ROPE].theta = sb_key_real(k, "global_rope_theta", 160000);
    if (sb_key_peek(k, "rope_scaling").count)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "rope_scaling is not supported: use rope_parameters");
    read_classifier(k, config);
}

static void read_gguf(sb_keys k, sb_config *config) {
    const char *pattern = "attention.sliding_window_pattern";
    sb_gguf_read_encoder(k, config);
    sb_gguf_read_rope(k, config);
    config->activation = sb_encoder_activation(k, "hidden_activation", "gelu");
    sb_gguf_read_window(k, config, 3, 10000);
    if (config->window && sb_key_peek(k, pattern).kind != SB_KEY_ARRAY)
        set_pattern(config, sb_key_integer(k, pattern, 3));
    config->window = config->window / 2 + 1;
    sb_gguf_read_pooling(k, config, sb_gguf_pooling(k, "classifier.pooling_type", SB_POOL_MEAN));
    if (config->encoder.kind == SB_MODEL_RERANKER)
        add_head(config, sb_head_activation_named(k, "classifier.activation", "gelu"));
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    sb_config_start_encoder(config);
    config->kv_heads = config->heads;
    config->activation = SB_ACTIVATION_GELU_ERF_F32;
    config->window = 21;
    set_pattern(config, 3);
    config->ropes[SB_FULL_ROPE].theta = 160000;
    sb_config_classify(config, SB_POOL_MEAN, 1);
    add_head(config, SB_HEAD_GELU);
}

const sb_family sb_modernbert_family = {
    .name = "modernbert",
    .gguf_name = "modern-bert",
    .layer_norm = true,
    .pools = true,
    .hf = hf,
    .gguf = gguf,
    .omits = omits,
    .hf_defaults = "{\"vocab_size\": 50368, \"max_position_embeddings\": 8192,"
                   " \"hidden_size\": 768, \"intermediate_size\": 1152,"
                   " \"num_hidden_layers\": 22, \"num_attention_heads\": 12}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};
