/* Gemma 4: sliding layers, and full ones with larger heads of which RoPE turns only some pairs. The
 * small models add per-layer embeddings and share caches; one has experts beside its dense MLPs. */
#include "model/families/usual.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const sb_origin hf[] = {
    SB_USUAL_ENDS,
    SB_SANDWICH_NORMS,
    SB_USUAL_ATTENTION,
    SB_USUAL_QK_NORMS,
    SB_USUAL_MLP,
    {SB_PART_LAYER_SCALE, "layer_scalar", .bare = true},

    {SB_PART_POST_DENSE_NORM, "post_feedforward_layernorm_1"},
    {SB_PART_ROUTER_NORM, "router.scale", .bare = true},
    {SB_PART_ROUTER, "router.proj"},
    {SB_PART_EXPERT_SCALES, "router.per_expert_scale", .bare = true},
    {SB_PART_EXPERTS_NORM, "pre_feedforward_layernorm_2"},
    {SB_PART_EXPERT_GATE, "experts.gate_up_proj", .bare = true},
    {SB_PART_EXPERT_UP, "experts.gate_up_proj", .bare = true},
    {SB_PART_EXPERT_DOWN, "experts.down_proj", .bare = true},
    {SB_PART_POST_EXPERTS_NORM, "post_feedforward_layernorm_2"},

    {SB_PART_LAYER_EMBEDDINGS, "embed_tokens_per_layer"},
    {SB_PART_LAYER_PROJECTIONS, "per_layer_model_projection"},
    {SB_PART_LAYER_PROJECTION_NORM, "per_layer_projection_norm"},
    {SB_PART_LAYER_INPUT_GATE, "per_layer_input_gate"},
    {SB_PART_LAYER_INPUT_OUTPUT, "per_layer_projection"},
    {SB_PART_POST_LAYER_INPUT_NORM, "post_per_layer_input_norm"},
    {0},
};

/* Checkpoints keep the keys and values of layers that borrow a cache. */
static bool ignores(sb_site at, const char *name) {
    static const char *const unused[] = {"self_attn.k_", "self_attn.v_", "attn_k", "attn_v"};
    for (size_t i = 0; i < SB_COUNT(unused); i++)
        if (strncmp(name, unused[i], strlen(unused[i])) == 0)
            return at.layer->borrows_cache;
    return false;
}

static uint32_t count_layers(const sb_config *config) {
    return SB_MIN(config->layers, (uint32_t)SB_MAX_LAYERS);
}

static void read_scales(sb_keys k, sb_config *config) {
    config->embedding_scale = sqrtf((float)config->hidden_size);
    config->attention_scale = 1;
    config->normalises_values = true;
    config->logit_logistic_cap = sb_key_real(k, "final_logit_softcapping", 0);
}

static void borrow_caches(sb_config *config, uint32_t last_layers) {
    for (uint32_t i = 0; i < count_layers(config); i++)
        config->layer[i].borrows_cache = config->layers - i <= last_layers;
}

static void add_experts(sb_config *config, uint32_t count, uint32_t size, uint32_t per_token) {
    config->experts = (sb_experts_config){
        .count = count,
        .size = size,
        .routing = {SB_SCORE_SOFTMAX, .experts_per_token = per_token, .renormalise = true}};
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        config->layer[i].sparse = true;
}

/* The keys are layers' numbers, padded with zeros to one length. */
static void read_per_layer_config(sb_keys k, sb_config *config) {
    sb_keys all = sb_key_nested(k, "per_layer_config");
    size_t unread = sb_key_peek(k, "per_layer_config").count;
    for (uint32_t i = 0; i < count_layers(config); i++) {
        char name[16];
        int digits = 1;
        do
            snprintf(name, sizeof name, "%0*u", digits, i);
        while (!sb_key_has(all, name) && ++digits <= 3);
        sb_key_value entry = sb_key_peek(all, name);
        sb_keys own = {k.file, entry.kind == SB_KEY_OBJECT ? entry.handle : NULL};
        config->layer[i].head_size = sb_key_integer(own, "head_dim", 0);
        config->layer[i].kv_heads = sb_key_integer(own, "num_key_value_heads", 0);
        size_t known = (size_t)sb_key_has(own, "head_dim") + sb_key_has(own, "num_key_value_heads");
        unread -= own.object && entry.count == known;
    }
    if (unread)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "per_layer_config may give a layer only head_dim and num_key_value_heads");
}

static void read_heads(sb_keys k, sb_config *config) {
    bool keys_are_values = sb_key_flag(k, "attention_k_eq_v", false);
    for (uint32_t i = 0; i < count_layers(config); i++) {
        sb_layer_config *layer = &config->layer[i];
        if (layer->sliding)
            continue;
        layer->keys_are_values = keys_are_values;
        layer->head_size = sb_key_integer(k, "global_head_dim", 512);
        layer->kv_heads = keys_are_values ? sb_key_integer(k, "num_global_key_value_heads", 0) : 0;
    }
    if (sb_key_has(k, "per_layer_config"))
        read_per_layer_config(k, config);
}

static void read_rope(sb_keys k, sb_config *config, int index, const char *layer_type) {
    uint32_t size = 0;
    for (uint32_t i = 0; i < count_layers(config); i++) {
        uint32_t own = config->layer[i].head_size ? config->layer[i].head_size : config->head_size;
        if (config->layer[i].rope != index)
            continue;
        if (size && size != own)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED, "the %s layers differ in head_dim", layer_type);
        size = own;
    }
    sb_keys of_type = sb_key_nested(sb_key_nested(k, "rope_parameters"), layer_type);
    if (!size || size > SB_MAX_HEAD_SIZE)
        return;
    sb_rope_config *rope = &config->ropes[index];
    rope->theta = sb_key_real(of_type, sb_key_required(of_type, "rope_theta"), 0);
    const char *type = sb_key_text(of_type, "rope_type", "default");
    if (strcmp(type, "default") == 0)
        return;
    if (strcmp(type, "proportional") != 0) {
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "the rope_type \"%.64s\" is not supported; for Gemma 4 these are: default, "
                  "proportional",
                  type);
    } else {
        sb_hf_read_proportional_rope(of_type, size, rope);
    }
}

static void read_unified_hf(sb_keys k, sb_config *config) {
    sb_hf_read_sizes(k, config);
    read_scales(k, config);
    config->activation = sb_hf_activation(k, "hidden_activation", "gelu_pytorch_tanh");
    /* Only images' tokens see each other under "vision". */
    if (strcmp(sb_key_text(k, "use_bidirectional_attention", "vision"), "vision") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "use_bidirectional_attention may only be \"vision\"");

    config->window = sb_key_integer(k, "sliding_window", 0);
    sb_config_set_sliding_pattern(config, 6);
    sb_hf_read_layer_types(k, config);
    if (count_layers(config)) /* transformers does so, whatever layer_types says */
        sb_config_slide(config, count_layers(config) - 1, false);
    read_heads(k, config);
    read_rope(k, config, SB_FULL_ROPE, "full_attention");
    read_rope(k, config, SB_SLIDING_ROPE, "sliding_attention");
    if (sb_key_peek(k, "rope_scaling").count)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "rope_scaling is not supported for Gemma 4");

    borrow_caches(config, sb_key_integer(k, "num_kv_shared_layers", 0));
    for (uint32_t i = 0; i < count_layers(config); i++)
        if (config->layer[i].borrows_cache && sb_key_flag(k, "use_double_wide_mlp", false))
            config->layer[i].mlp_size = 2 * config->mlp_size;
}

static void read_hf(sb_keys k, sb_config *config) {
    read_unified_hf(k, config);
    config->layer_input_size = sb_key_integer(k, "hidden_size_per_layer_input", 0);
    if (config->layer_input_size &&
        sb_key_size(k, "vocab_size_per_layer_input") != config->vocabulary_size)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "vocab_size_per_layer_input must equal vocab_size");
    if (sb_key_flag(k, "enable_moe_block", false))
        add_experts(config, sb_key_size(k, "num_experts"), sb_key_size(k, "moe_intermediate_size"),
                    sb_key_size(k, "top_k_experts"));
}

static void require_size(sb_keys k, const char *name, uint32_t size) {
    if (sb_key_integer(k, name, size) != size)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "%s%s must equal the size of those layers' keys",
                  k.file->prefix, name);
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_decoder(k, config);
    read_scales(k, config);
    config->activation = SB_ACTIVATION_GELU_TANH;
    sb_gguf_read_window(k, config, 6, 10000);
    sb_gguf_find_still_pairs(&config->ropes[SB_FULL_ROPE]);

    uint32_t full_size = config->head_size;
    config->head_size = sb_key_size(k, "attention.key_length_swa");
    require_size(k, "attention.value_length", full_size);
    require_size(k, "rope.dimension_count", full_size);
    require_size(k, "attention.value_length_swa", config->head_size);
    for (uint32_t i = 0; i < count_layers(config); i++) {
        config->layer[i].head_size = config->layer[i].sliding ? 0 : full_size;
        config->layer[i].keys_are_values = !sb_gguf_layer_has(k, i, "attn_v.weight") &&
                                           !sb_gguf_layer_has(k, i, "attn_qkv.weight");
    }
    borrow_caches(config, sb_key_integer(k, "attention.shared_kv_layers", 0));
    config->layer_input_size = sb_key_integer(k, "embedding_length_per_layer_input", 0);
    uint32_t experts = sb_key_integer(k, "expert_count", 0);
    if (sb_gguf_layer_has(k, 0, "ffn_gate_inp.weight"))
        add_experts(config, experts, sb_key_size(k, "expert_feed_forward_length"),
                    sb_key_size(k, "expert_used_count"));
}

static void make_small_unified(sb_config *config, uint32_t block) {
    (void)block;
    config->tied = config->normalises_values = true;
    config->activation = SB_ACTIVATION_GELU_TANH;
    config->embedding_scale = 2.75f;
    config->logit_logistic_cap = 30;
    config->window = 77;
    sb_config_slide(config, 0, true);
    config->layer[1].head_size = 2 * config->head_size;
    config->layer[1].kv_heads = 1;
    config->layer[1].keys_are_values = true;
    config->ropes[SB_FULL_ROPE] = (sb_rope_config){.theta = 1000000, .still_pairs = 13};
}

static void make_small(sb_config *config, uint32_t block) {
    make_small_unified(config, block);
    config->layers = 4;
    config->mlp_size = (uint32_t)sb_round_up(51, block);
    config->layer[2] = config->layer[0];
    config->layer[3] = config->layer[1];
    borrow_caches(config, 2);
    config->layer_input_size = (uint32_t)sb_round_up(13, block);
    add_experts(config, 5, (uint32_t)sb_round_up(21, block), 2);
}

#define DEFAULTS                                                                                   \
    "\"vocab_size\": 262144, \"hidden_size\": 2304, \"intermediate_size\": 9216,"                  \
    " \"num_hidden_layers\": 30, \"num_attention_heads\": 8, \"num_key_value_heads\": 4,"          \
    " \"head_dim\": 256, \"tie_word_embeddings\": true, \"rope_parameters\": {"                    \
    " \"sliding_attention\": {\"rope_theta\": 1e4}, \"full_attention\": {\"rope_theta\": 1e6,"     \
    " \"rope_type\": \"proportional\", \"partial_rotary_factor\": 0.25}}"

const sb_family sb_gemma4_family = {
    .name = "gemma4_text",
    .wrapper_name = "gemma4",
    .gguf_name = "gemma4",
    .hf = hf,
    .ignores = ignores,
    .hf_defaults = "{" DEFAULTS ", \"max_position_embeddings\": 131072, \"sliding_window\": 512,"
                   " \"hidden_size_per_layer_input\": 256, \"vocab_size_per_layer_input\": 262144}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};

/* The same text model, without per-layer embeddings or experts. */
const sb_family sb_gemma4_unified_family = {
    .name = "gemma4_unified_text",
    .wrapper_name = "gemma4_unified",
    .hf = hf,
    .ignores = ignores,
    .hf_defaults = "{" DEFAULTS ", \"max_position_embeddings\": 262144, \"sliding_window\": 1024}",
    .read_hf = read_unified_hf,
    .make_small = make_small_unified,
};
