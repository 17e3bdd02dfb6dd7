/* Granite: a Llama with scales on the embeddings, attention, each update and the logits. Granite 4
 * calls itself granitemoehybrid, even where it is dense, and fuses its MLP. */
#include "model/families/usual.h"

#include <string.h>

static void use_no_rope(sb_config *config) {
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].rope = SB_NO_ROPE;
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_hf_read_decoder(k, config);
    sb_hf_read_ropes(k, config);
    config->embedding_scale = sb_key_real(k, "embedding_multiplier", 1);
    config->attention_scale = sb_key_real(k, "attention_multiplier", 1);
    config->residual_scale = sb_key_real(k, "residual_multiplier", 1);
    config->logit_scale = 1 / sb_key_real(k, "logits_scaling", 1);
}

/* To llama.cpp a scale of 0 is none. */
static void read_gguf_scale(sb_keys k, const char *name, float *scale) {
    float given = sb_key_real(k, name, 0);
    *scale = given != 0 ? given : *scale;
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    read_gguf_scale(k, "embedding_scale", &config->embedding_scale);
    read_gguf_scale(k, "attention.scale", &config->attention_scale);
    read_gguf_scale(k, "residual_scale", &config->residual_scale);
    config->logit_scale = 1 / sb_key_real(k, sb_key_required(k, "logit_scale"), 1);
    if (!sb_key_flag(k, "rope.scaling.finetuned", true))
        use_no_rope(config);
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    config->embedding_scale = 1.75f;
    config->residual_scale = 0.6875f;
    config->logit_scale = 0.8125f;
}

static const sb_origin hf[] = {SB_LLAMA_PARTS, {0}};

const sb_family sb_granite_family = {
    .name = "granite",
    .gguf_name = "granite",
    .hf = hf,
    .gguf_rope_pairs = true,
    .hf_defaults = "{\"max_position_embeddings\": 2048}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};

static const sb_origin granite4_hf[] = {
    SB_USUAL_ENDS,
    SB_USUAL_NORMS,
    SB_USUAL_ATTENTION,
    {SB_PART_GATE, "shared_mlp.input_linear"},
    {SB_PART_UP, "shared_mlp.input_linear"},
    {SB_PART_DOWN, "shared_mlp.output_linear"},
    {0},
};

static void read_granite4_hf(sb_keys k, sb_config *config) {
    read_hf(k, config);
    config->mlp_size = sb_key_integer(k, "shared_intermediate_size", 1024);
    if (strcmp(sb_key_text(k, "position_embedding_type", ""), "rope") != 0)
        use_no_rope(config);
    if (sb_key_integer(k, "num_local_experts", 8))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "num_local_experts must be 0");
    uint32_t count = sb_key_count_layers(k, sb_key_required(k, "layer_types"), config->layers);
    for (uint32_t i = 0; i < count; i++) {
        const char *type = sb_key_text_at(k, "layer_types", i, "");
        if (strcmp(type, "attention") != 0 && strcmp(type, "full_attention") != 0)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED, "layer_types may hold only attention");
    }
}

static void make_small_granite4(sb_config *config, uint32_t block) {
    make_small(config, block);
    use_no_rope(config);
}

const sb_family sb_granite4_family = {
    .name = "granitemoehybrid",
    .hf = granite4_hf,
    .hf_defaults = "{\"max_position_embeddings\": 2048}",
    .read_hf = read_granite4_hf,
    .make_small = make_small_granite4,
};
