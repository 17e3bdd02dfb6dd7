#include "model/layer_inputs.h"

#include "model/pass.h"

#include <math.h>

static uint32_t size(sb_site at) {
    return at.config->layer_input_size;
}

static uint32_t all_layers(sb_site at) {
    return at.config->layers * size(at);
}

static uint32_t vocabulary(sb_site at) {
    return at.config->vocabulary_size;
}

static uint32_t output_size(sb_site at) {
    return size(at) ? sb_hidden(at) : 0;
}

const sb_part_row *sb_layer_inputs_parts(sb_site at) {
    static const sb_part_row outside[] = {
        {SB_PART_LAYER_EMBEDDINGS, SB_MATRIX, "per_layer_token_embd", vocabulary, all_layers},
        {SB_PART_LAYER_PROJECTIONS, SB_MATRIX, "per_layer_model_proj", all_layers, sb_hidden},
        {SB_PART_LAYER_PROJECTION_NORM, SB_NORM, "per_layer_proj_norm", size},
        {0},
    };
    static const sb_part_row in_a_layer[] = {
        {SB_PART_LAYER_INPUT_GATE, SB_MATRIX, "inp_gate", size, sb_hidden},
        {SB_PART_LAYER_INPUT_OUTPUT, SB_MATRIX, "proj", sb_hidden, size},
        {SB_PART_POST_LAYER_INPUT_NORM, SB_NORM, "post_norm", output_size},
        {0},
    };
    return at.layer ? in_a_layer : outside;
}

void sb_layer_inputs_embed(sb_forward *f) {
    const sb_module *weights = f->model->parts;
    sb_tensor *inputs = f->layer_inputs, *embedded = f->scratch[0];
    sb_project(f, inputs, f->x, &weights[SB_PART_LAYER_PROJECTIONS]);
    sb_op_scale(f->device, inputs, 1 / sqrtf((float)f->config->hidden_size));
    sb_normalise(f, inputs, inputs, &weights[SB_PART_LAYER_PROJECTION_NORM]);
    sb_op_embed(f->device, embedded, weights[SB_PART_LAYER_EMBEDDINGS].matrix,
                (const uint32_t *)f->batch->tokens, f->batch->row_count);
    sb_op_scale(f->device, embedded, sqrtf((float)f->config->layer_input_size));
    sb_op_add(f->device, inputs, embedded);
    sb_op_scale(f->device, inputs, 0x1.6a09e6p-1f); /* 1 / sqrt(2) */
}

void sb_layer_inputs_add(sb_forward *f, uint32_t layer) {
    const sb_module *weights = f->model->layers[layer].parts;
    size_t width = f->config->layer_input_size;
    sb_tensor *gate = f->scratch[0], *input = f->scratch[1];
    sb_op_slice(f->device, input, f->layer_inputs, 1, layer * width, width);
    sb_project(f, gate, f->x, &weights[SB_PART_LAYER_INPUT_GATE]);
    sb_op_activate(f->device, gate, f->config->activation, input);
    sb_project(f, f->update, gate, &weights[SB_PART_LAYER_INPUT_OUTPUT]);
    sb_normalise(f, f->update, f->update, &weights[SB_PART_POST_LAYER_INPUT_NORM]);
    sb_op_add(f->device, f->x, f->update);
}
