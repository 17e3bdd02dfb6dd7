/* The forward pass of every architecture. A model runs the steps for which it has the parts. */
#include "model/forward.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fpenv.h"
#include "base/util.h"
#include "model/model.h"
#include "model/rope.h"

struct sb_forward {
    const sb_model *model;
    const sb_config *config;
    sb_device *device;

    /* One row for each row of the batch, until the last layer keeps only the outputs. */
    sb_tensor *x;         /* [hidden_size]: the residual stream */
    sb_tensor *h;         /* [hidden_size]: what a block reads, and in the end the head */
    sb_tensor *update;    /* [hidden_size]: what a block adds to x */
    sb_tensor *q;         /* [heads × head_size] */
    sb_tensor *k, *v;     /* [kv_heads × head_size] */
    sb_tensor *attended;  /* [heads × head_size] */
    sb_tensor *gate, *up; /* [mlp_size] */
    sb_tensor *angles[2]; /* [head_size], by whether a layer slides */
    sb_tensor *logits;    /* [vocabulary_size], for one slice of the outputs */

    uint32_t *indices; /* the rows' positions; later, the outputs that the head is asked for */
    size_t indices_capacity;
};

#define ALL_TENSORS(f)                                                                             \
    {                                                                                              \
        &(f)->x, &(f)->h, &(f)->update, &(f)->q, &(f)->k, &(f)->v, &(f)->attended, &(f)->gate,     \
            &(f)->up, &(f)->angles[0], &(f)->angles[1], &(f)->logits                               \
    }

sb_kv_shape sb_model_kv_shape(const sb_model *model) {
    const sb_config *config = &model->config;
    sb_kv_shape shape = {.type = model->kv_type, .layer_count = config->layers};
    for (uint32_t i = 0; i < config->layers; i++)
        shape.layers[i] = (sb_kv_layer){.heads = config->kv_heads,
                                        .key_size = config->head_size,
                                        .value_size = config->head_size,
                                        .window = config->layer[i].sliding ? config->window : 0};
    return shape;
}

uint64_t sb_model_row_bytes(const sb_model *model) {
    const sb_config *config = &model->config;
    uint64_t attention = (uint64_t)(config->heads + config->kv_heads) * config->head_size;
    uint64_t mlp = SB_MAX(config->mlp_size, config->experts_per_token * config->expert_size);
    return (3 * (uint64_t)config->hidden_size + 2 * attention + 2 * mlp) * sizeof(float);
}

sb_status sb_forward_create(const sb_model *model, sb_device *device, sb_forward **out,
                            sb_error *error) {
    *out = NULL;
    sb_forward *f = SB_NEW(sb_forward);
    if (!f)
        return SB_FAIL_NOMEM(error);
    *f = (sb_forward){.model = model, .config = &model->config, .device = device};
    sb_tensor **tensors[] = ALL_TENSORS(f);
    for (size_t i = 0; i < SB_COUNT(tensors); i++) {
        *tensors[i] = sb_tensor_create();
        if (!*tensors[i]) {
            sb_forward_free(f);
            return SB_FAIL_NOMEM(error);
        }
    }
    *out = f;
    return SB_OK;
}

void sb_forward_free(sb_forward *forward) {
    if (!forward)
        return;
    sb_tensor **tensors[] = ALL_TENSORS(forward);
    for (size_t i = 0; i < SB_COUNT(tensors); i++)
        sb_tensor_free(*tensors[i]);
    sb_free(forward->indices);
    sb_free(forward);
}

static sb_projection projection(sb_tensor *y, const sb_module *module) {
    return (sb_projection){y, module->matrix, module->bias};
}

static void project(sb_forward *f, sb_tensor *y, const sb_tensor *x, const sb_module *module) {
    sb_projection only = projection(y, module);
    sb_op_linear(f->device, &only, 1, x);
}

static void normalise(sb_forward *f, sb_tensor *y, const sb_tensor *x, const sb_module *norm) {
    if (sb_architecture_of(f->config->arch)->layer_norm)
        sb_op_layer_norm(f->device, y, x, norm->gain, norm->bias, f->config->norm_epsilon);
    else
        sb_op_rms_norm(f->device, y, x, norm->gain, f->config->norm_epsilon);
}

static void normalise_if_present(sb_forward *f, sb_tensor *x, const sb_module *norm) {
    if (norm->gain)
        normalise(f, x, x, norm);
}

static void embed(sb_forward *f, const sb_batch *batch) {
    const sb_model *model = f->model;
    const uint32_t *positions = f->indices;
    sb_op_embed(f->device, f->x, model->parts[SB_PART_EMBEDDINGS].matrix,
                (const uint32_t *)batch->tokens, batch->row_count);
    if (f->config->embedding_scale != 1)
        sb_op_scale(f->device, f->x, f->config->embedding_scale);
    if (model->parts[SB_PART_POSITIONS].matrix) {
        sb_op_embed(f->device, f->update, model->parts[SB_PART_POSITIONS].matrix, positions,
                    batch->row_count);
        sb_op_add(f->device, f->x, f->update);
    }
    for (int sliding = 0; sliding < 2; sliding++)
        if (model->frequencies[sliding])
            sb_op_rope_angles(f->device, f->angles[sliding], model->frequencies[sliding],
                              sb_rope_magnitude(sb_config_rope(f->config, sliding)), positions,
                              batch->row_count);
}

/* attended = attention(norm(x)). This is the one step in which rows meet. */
static void attend(sb_forward *f, uint32_t layer, sb_kv_pool *pool, const sb_batch *batch) {
    const sb_config *config = f->config;
    const sb_module *parts = f->model->layers[layer].parts;
    bool sliding = config->layer[layer].sliding;

    normalise(f, f->h, f->x, &parts[SB_PART_ATTENTION_NORM]);
    sb_projection qkv[] = {projection(f->q, &parts[SB_PART_Q]), projection(f->k, &parts[SB_PART_K]),
                           projection(f->v, &parts[SB_PART_V])};
    sb_op_linear(f->device, qkv, SB_COUNT(qkv), f->h);
    normalise_if_present(f, f->q, &parts[SB_PART_Q_NORM]);
    normalise_if_present(f, f->k, &parts[SB_PART_K_NORM]);
    if (f->model->frequencies[sliding]) {
        sb_op_rope(f->device, f->q, f->angles[sliding], config->head_size);
        sb_op_rope(f->device, f->k, f->angles[sliding], config->head_size);
    }
    sb_attention attention = {
        .pool = pool,
        .spans = batch->spans,
        .span_count = batch->span_count,
        .layer = layer,
        .window = sliding ? config->window : 0,
        .scale = config->attention_scale / (float)(config->scale_by_layer ? layer + 1 : 1),
        .soft_cap = config->attention_soft_cap,
    };
    sb_op_attention(f->device, f->attended, f->q, f->k, f->v, &attention);
}

/* update = mlp(h) */
static void run_mlp(sb_forward *f, const sb_layer *layer) {
    const sb_config *config = f->config;
    const sb_module *parts = layer->parts;
    if (layer->experts) {
        sb_routing routing = {.experts_per_token = config->experts_per_token,
                              .renormalise = config->renormalise_experts};
        sb_mixture mixture = {layer->experts, config->experts, .activation = config->activation};
        project(f, f->gate, f->h, &parts[SB_PART_ROUTER]);
        sb_op_route(f->device, f->up, f->gate, &routing, NULL, NULL);
        sb_op_mix(f->device, f->update, f->h, f->up, &mixture);
    } else if (parts[SB_PART_GATE].matrix) {
        sb_projection both[] = {projection(f->gate, &parts[SB_PART_GATE]),
                                projection(f->up, &parts[SB_PART_UP])};
        sb_op_linear(f->device, both, SB_COUNT(both), f->h);
        sb_op_activate(f->device, f->gate, config->activation, f->up);
        project(f, f->update, f->gate, &parts[SB_PART_DOWN]);
    } else {
        project(f, f->up, f->h, &parts[SB_PART_UP]);
        sb_op_activate(f->device, f->up, config->activation, NULL);
        project(f, f->update, f->up, &parts[SB_PART_DOWN]);
    }
}

/* x += output(attended); x += mlp(norm(x)) */
static void finish_layer(sb_forward *f, const sb_layer *layer) {
    const sb_module *parts = layer->parts;
    project(f, f->update, f->attended, &parts[SB_PART_ATTENTION_OUTPUT]);
    normalise_if_present(f, f->update, &parts[SB_PART_POST_ATTENTION_NORM]);
    sb_op_add(f->device, f->x, f->update);

    normalise(f, f->h, f->x, &parts[SB_PART_MLP_NORM]);
    run_mlp(f, layer);
    normalise_if_present(f, f->update, &parts[SB_PART_POST_MLP_NORM]);
    sb_op_add(f->device, f->x, f->update);
}

/* Drops the other rows of *tensor, by way of a spare one of the same width. */
static void keep_outputs(sb_forward *f, const sb_batch *batch, sb_tensor **tensor,
                         sb_tensor **spare) {
    sb_tensor *kept = *spare;
    sb_op_gather(f->device, kept, *tensor, batch->output_rows, batch->output_count);
    *spare = *tensor;
    *tensor = kept;
}

static void run_model(sb_forward *f, sb_kv_pool *pool, const sb_batch *batch) {
    const sb_model *model = f->model;
    embed(f, batch);
    for (uint32_t layer = 0; layer < f->config->layers; layer++) {
        attend(f, layer, pool, batch);
        /* Once the last keys and values are in the pool, only the outputs matter. */
        if (layer + 1 == f->config->layers && batch->output_count < batch->row_count) {
            if (batch->output_count == 0)
                return;
            keep_outputs(f, batch, &f->x, &f->h);
            keep_outputs(f, batch, &f->attended, &f->q);
        }
        finish_layer(f, &model->layers[layer]);
    }
    normalise(f, f->h, f->x, &model->parts[SB_PART_FINAL_NORM]);
}

static sb_status list_positions(sb_forward *f, const sb_batch *batch, sb_error *error) {
    if (!SB_RESERVE(f->indices, f->indices_capacity, batch->row_count))
        return SB_FAIL_NOMEM(error);
    size_t row = 0;
    for (size_t i = 0; i < batch->span_count; i++) {
        const sb_span *span = &batch->spans[i];
        if ((uint64_t)span->first_position + span->row_count > f->config->max_context)
            return SB_FAIL(error, SB_ERR_LIMIT, "the model's context is %u tokens",
                           f->config->max_context);
        for (uint32_t j = 0; j < span->row_count; j++)
            f->indices[row++] = span->first_position + j;
    }
    return SB_OK;
}

sb_status sb_forward_run(sb_forward *forward, sb_kv_pool *pool, const sb_batch *batch,
                         sb_error *error) {
    if (batch->row_count == 0)
        return SB_OK;
    SB_TRY(list_positions(forward, batch, error));
    sb_fpenv saved = sb_fpenv_enter();
    run_model(forward, pool, batch);
    sb_fpenv_leave(saved);
    return sb_device_finish(forward->device, error);
}

sb_status sb_forward_logits(sb_forward *forward, size_t first, size_t count,
                            const sb_tensor **logits, sb_error *error) {
    sb_forward *f = forward;
    for (size_t i = 0; i < count; i++)
        f->indices[i] = (uint32_t)(first + i);
    sb_fpenv saved = sb_fpenv_enter();
    sb_op_gather(f->device, f->update, f->h, f->indices, count);
    project(f, f->logits, f->update, &f->model->parts[SB_PART_HEAD]);
    if (f->config->logit_soft_cap != 0)
        sb_op_soft_cap(f->device, f->logits, f->config->logit_soft_cap);
    sb_fpenv_leave(saved);
    *logits = f->logits;
    return sb_device_finish(f->device, error);
}
