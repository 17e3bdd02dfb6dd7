/* Attention with grouped queries, over the whole context or a sliding window. */
#include "base/error.h"
#include "model/pass.h"

static uint32_t queries(sb_site at) {
    return at.layer->heads * at.layer->head_size;
}

static uint32_t keys(sb_site at) {
    return at.layer->kv_heads * at.layer->head_size;
}

static uint32_t normalised_queries(sb_site at) {
    return at.config->normalises_across_heads ? queries(at) : at.layer->head_size;
}

static uint32_t normalised_keys(sb_site at) {
    return at.config->normalises_across_heads ? keys(at) : at.layer->head_size;
}

static const sb_part_row parts[] = {
    {SB_PART_Q, SB_MATRIX, "attn_q", queries, sb_hidden},
    {SB_PART_K, SB_MATRIX, "attn_k", keys, sb_hidden},
    {SB_PART_V, SB_MATRIX, "attn_v", keys, sb_hidden},
    {SB_PART_Q_NORM, SB_NORM, "attn_q_norm", normalised_queries},
    {SB_PART_K_NORM, SB_NORM, "attn_k_norm", normalised_keys},
    {SB_PART_ATTENTION_GATE, SB_MATRIX, "attn_gate", queries, sb_hidden},
    {SB_PART_MIXER_OUTPUT, SB_MATRIX, "attn_output", sb_hidden, queries},
    {0},
};

static sb_status check(sb_site at, sb_error *error) {
    const sb_config *config = at.config;
    const sb_layer_config *layer = at.layer;
    SB_TRY(sb_check_size("number of heads", layer->heads, SB_MAX_HEADS, error));
    SB_TRY(sb_check_size("number of key-value heads", layer->kv_heads, layer->heads, error));
    SB_TRY(sb_check_size("head size", layer->head_size, SB_MAX_HEAD_SIZE, error));
    SB_TRY(sb_check_size("size of all heads together", queries(at), SB_MAX_HIDDEN_SIZE, error));
    if (layer->heads % layer->kv_heads)
        return SB_FAIL(error, SB_ERR_FORMAT, "%u heads cannot share %u key-value heads evenly",
                       layer->heads, layer->kv_heads);
    if (layer->sliding)
        SB_TRY(sb_check_size("sliding window", config->window, UINT32_MAX, error));
    if (config->attention_soft_cap != 0)
        SB_TRY(sb_check_above("attention soft cap", config->attention_soft_cap, 0, error));
    return sb_check_above("attention scale", config->attention_scale, 0, error);
}

static void hash(sb_site at, sb_hasher *hasher) {
    sb_hash_option(hasher, "head_size", at.layer->head_size, at.config->head_size);
}

static uint32_t window(sb_site at) {
    return at.layer->sliding ? at.config->window : 0;
}

static void describe_cache(sb_site at, sb_kv_layer *cache) {
    *cache = (sb_kv_layer){.heads = at.layer->kv_heads,
                           .key_size = at.layer->head_size,
                           .value_size = at.layer->head_size,
                           .window = window(at)};
}

static uint64_t row_values(sb_site at) {
    return 2 * ((uint64_t)queries(at) + keys(at));
}

static void run(sb_forward *f, uint32_t layer, sb_tensor *y, const sb_tensor *x) {
    const sb_config *config = f->config;
    sb_site at = sb_site_of(config, layer);
    const sb_module *weights = f->model->layers[layer].parts;
    sb_tensor *q = f->scratch[0], *k = f->scratch[1], *v = f->scratch[2], *gate = f->scratch[3];
    bool gated = weights[SB_PART_ATTENTION_GATE].matrix != NULL;

    sb_projection projections[] = {
        sb_projection_of(q, &weights[SB_PART_Q]),
        sb_projection_of(k, &weights[SB_PART_K]),
        sb_projection_of(v, &weights[SB_PART_V]),
        sb_projection_of(gate, &weights[SB_PART_ATTENTION_GATE]),
    };
    sb_op_linear(f->device, projections, gated ? 4 : 3, x);
    sb_normalise(f, q, q, &weights[SB_PART_Q_NORM]);
    sb_normalise(f, k, k, &weights[SB_PART_K_NORM]);
    if (at.layer->rope != SB_NO_ROPE) {
        sb_op_rope(f->device, q, f->angles[at.layer->rope], at.layer->head_size);
        sb_op_rope(f->device, k, f->angles[at.layer->rope], at.layer->head_size);
    }
    sb_attention attention = {
        .pool = f->pool,
        .spans = f->batch->spans,
        .span_count = f->batch->span_count,
        .layer = layer,
        .window = window(at),
        .scale = config->attention_scale / (float)(config->scale_by_layer ? layer + 1 : 1),
        .soft_cap = config->attention_soft_cap,
    };
    sb_op_attention(f->device, y, q, k, v, &attention);
    if (gated)
        sb_op_gate(f->device, y, gate);
}

const sb_block sb_attention_block = {
    .name = "attention",
    .parts = parts,
    .uses_rope = true,
    .check = check,
    .hash = hash,
    .describe_cache = describe_cache,
    .row_values = row_values,
    .run = run,
};
