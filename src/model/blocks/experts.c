/* A mixture of experts: a router picks a few MLPs for each row. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/util.h"
#include "model/pass.h"

enum { MAX_EXPERTS = 1 << 10, MAX_EXPERTS_PER_TOKEN = 64 };

static uint32_t count(sb_site at) {
    return at.config->experts.count;
}

static uint32_t width(sb_site at) {
    return at.config->experts.size;
}

static const sb_part_row parts[] = {
    {SB_PART_ROUTER, SB_F32_MATRIX, "ffn_gate_inp", count, sb_hidden},
    {SB_PART_EXPERT_GATE, SB_MATRIX, "ffn_gate_exps", width, sb_hidden, .copies = count},
    {SB_PART_EXPERT_UP, SB_MATRIX, "ffn_up_exps", width, sb_hidden, .copies = count},
    {SB_PART_EXPERT_DOWN, SB_MATRIX, "ffn_down_exps", sb_hidden, width, .copies = count},
    {0},
};

static sb_status check(sb_site at, sb_error *error) {
    uint32_t per_token = at.config->experts.routing.experts_per_token;
    SB_TRY(sb_check_size("number of experts", count(at), MAX_EXPERTS, error));
    SB_TRY(sb_check_size("number of experts for a token", per_token,
                         SB_MIN(count(at), (uint32_t)MAX_EXPERTS_PER_TOKEN), error));
    SB_TRY(sb_check_size("size of an expert", width(at), SB_MAX_MLP_SIZE, error));
    return sb_check_size("width of a token's experts together",
                         per_token * SB_MAX(width(at), sb_hidden(at)), SB_MAX_MLP_SIZE, error);
}

static bool prepare(sb_site at, sb_layer *layer) {
    const sb_module *gate = &layer->parts[SB_PART_EXPERT_GATE];
    const sb_module *up = &layer->parts[SB_PART_EXPERT_UP];
    const sb_module *down = &layer->parts[SB_PART_EXPERT_DOWN];
    layer->experts = sb_alloc(count(at), sizeof *layer->experts);
    for (uint32_t i = 0; layer->experts && i < count(at); i++)
        layer->experts[i] = (sb_expert){.gate = gate->copies ? gate->matrices[i] : NULL,
                                        .up = up->matrices[i],
                                        .down = down->matrices[i],
                                        .gate_bias = gate->copies ? gate->biases[i] : NULL,
                                        .up_bias = up->biases[i],
                                        .down_bias = down->biases[i]};
    return layer->experts != NULL;
}

static uint64_t row_values(sb_site at) {
    return 2 * (uint64_t)at.config->experts.routing.experts_per_token * width(at);
}

static void run(sb_forward *f, uint32_t layer, sb_tensor *y, const sb_tensor *x) {
    const sb_experts_config *experts = &f->config->experts;
    const sb_layer *weights = &f->model->layers[layer];
    sb_tensor *logits = f->scratch[0], *routes = f->scratch[1];
    sb_mixture mixture = {weights->experts, experts->count, .activation = f->config->activation};
    sb_project(f, logits, x, &weights->parts[SB_PART_ROUTER]);
    sb_op_route(f->device, routes, logits, &experts->routing, NULL, NULL);
    sb_op_mix(f->device, y, x, routes, &mixture);
}

const sb_block sb_experts_block = {
    .name = "experts",
    .parts = parts,
    .check = check,
    .prepare = prepare,
    .row_values = row_values,
    .run = run,
};
