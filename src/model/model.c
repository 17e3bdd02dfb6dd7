#include "model/model.h"

#include "base/alloc.h"
#include "base/util.h"

const sb_model_info *sb_model_describe(const sb_model *model) {
    return &model->info;
}

sb_kv_shape sb_model_kv_shape(const sb_model *model) {
    const sb_config *config = &model->config;
    return (sb_kv_shape){model->kv_type, config->layers, config->kv_heads, config->head_size};
}

uint64_t sb_model_row_bytes(const sb_model *model) {
    const sb_config *config = &model->config;
    uint64_t attention = (uint64_t)(config->heads + config->kv_heads) * config->head_size;
    uint64_t mlp = SB_MAX(config->mlp_size, config->experts_per_token * config->expert_size);
    return (3 * (uint64_t)config->hidden_size + 2 * attention + 2 * mlp) * sizeof(float);
}

static void free_modules(sb_module *modules, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sb_tensor_free(modules[i].gain);
        sb_tensor_free(modules[i].bias);
    }
}

void sb_model_free(sb_model *model) {
    if (!model)
        return;
    for (uint32_t i = 0; model->layers && i < model->config.layers; i++) {
        free_modules(model->layers[i].parts, SB_PART_COUNT);
        sb_free(model->layers[i].experts);
    }
    free_modules(model->parts, SB_COUNT(model->parts));
    for (size_t i = 0; i < SB_COUNT(model->frequencies); i++)
        sb_tensor_free(model->frequencies[i]);
    sb_matrix_store_free(model->store);
    sb_free(model->layers);
    sb_free(model);
}
