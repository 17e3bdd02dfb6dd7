/* The weights that a config calls for. */
#include "base/alloc.h"
#include "base/error.h"
#include "model/config.h"

typedef struct {
    uint32_t rows, columns; /* a norm has no columns */
    bool has_bias;
} part_shape;

static part_shape shape_of(const sb_config *c, sb_part part) {
    bool norm_bias = sb_architecture_of(c->arch)->layer_norm;
    switch (part) {
    case SB_PART_EMBEDDINGS:
    case SB_PART_HEAD:
        return (part_shape){c->vocabulary_size, c->hidden_size, false};
    case SB_PART_POSITIONS:
        return (part_shape){c->max_context, c->hidden_size, false};
    case SB_PART_Q:
        return (part_shape){c->heads * c->head_size, c->hidden_size, c->qkv_bias};
    case SB_PART_K:
    case SB_PART_V:
        return (part_shape){c->kv_heads * c->head_size, c->hidden_size, c->qkv_bias};
    case SB_PART_ATTENTION_OUTPUT:
        return (part_shape){c->hidden_size, c->heads * c->head_size, c->attention_output_bias};
    case SB_PART_GATE:
    case SB_PART_UP:
        return (part_shape){c->mlp_size, c->hidden_size, c->mlp_bias};
    case SB_PART_DOWN:
        return (part_shape){c->hidden_size, c->mlp_size, c->mlp_bias};
    case SB_PART_ROUTER:
        return (part_shape){c->experts, c->hidden_size, false};
    case SB_PART_EXPERT_GATE:
    case SB_PART_EXPERT_UP:
        return (part_shape){c->expert_size, c->hidden_size, false};
    case SB_PART_EXPERT_DOWN:
        return (part_shape){c->hidden_size, c->expert_size, false};
    case SB_PART_Q_NORM:
    case SB_PART_K_NORM:
        return (part_shape){c->head_size, 0, norm_bias};
    default:
        return (part_shape){c->hidden_size, 0, norm_bias};
    }
}

static uint32_t copies_of(const sb_config *config, sb_part part, uint32_t layer) {
    bool sparse = config->layer[layer].sparse;
    if (!sb_architecture_of(config->arch)->parts[part])
        return 0;
    if (sb_part_is_expert(part))
        return sparse ? config->experts : 0;
    if (part == SB_PART_ROUTER)
        return sparse;
    if (part >= SB_PART_GATE && part <= SB_PART_DOWN)
        return !sparse;
    return part != SB_PART_HEAD || !config->tied;
}

typedef struct {
    sb_weight *items;
    size_t count, capacity;
} weight_list;

static bool list_part(weight_list *list, const sb_config *config, sb_part part, uint32_t layer) {
    part_shape shape = shape_of(config, part);
    uint32_t copies = copies_of(config, part, layer);
    if (!SB_RESERVE(list->items, list->capacity, list->count + 2 * (size_t)copies))
        return false;
    for (uint32_t expert = 0; expert < copies; expert++) {
        list->items[list->count++] =
            shape.columns
                ? (sb_weight){part, SB_WEIGHT_MATRIX, layer, expert, shape.rows, shape.columns}
                : (sb_weight){part, SB_WEIGHT_GAIN, layer, expert, shape.rows, 1};
        if (shape.has_bias)
            list->items[list->count++] =
                (sb_weight){part, SB_WEIGHT_BIAS, layer, expert, shape.rows, 1};
    }
    return true;
}

sb_status sb_weights_list(const sb_config *config, sb_weight **weights, size_t *count,
                          sb_error *error) {
    weight_list list = {0};
    for (uint32_t layer = 0; layer < config->layers; layer++) {
        for (sb_part part = 0; part < SB_PART_COUNT; part++) {
            if ((layer == 0 || sb_part_is_in_layer(part)) &&
                !list_part(&list, config, part, layer)) {
                sb_free(list.items);
                return SB_FAIL_NOMEM(error);
            }
        }
    }
    *weights = list.items;
    *count = list.count;
    return SB_OK;
}
