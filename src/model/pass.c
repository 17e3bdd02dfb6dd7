/* The activations of a pass: their life, and the steps that all blocks use. */
#include "model/pass.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/util.h"
#include "model/family.h"

enum { MOST_TENSORS = sizeof(sb_forward) / sizeof(sb_tensor *) };

static size_t list_tensors(sb_forward *f, sb_tensor **list[MOST_TENSORS]) {
    sb_tensor **named[] = {&f->x, &f->h, &f->mixed, &f->update, &f->logits};
    size_t count = 0;
    for (size_t i = 0; i < SB_COUNT(named); i++)
        list[count++] = named[i];
    for (size_t i = 0; i < SB_COUNT(f->angles); i++)
        list[count++] = &f->angles[i];
    for (size_t i = 0; i < SB_COUNT(f->scratch); i++)
        list[count++] = &f->scratch[i];
    return count;
}

sb_status sb_forward_create(const sb_model *model, sb_device *device, sb_forward **out,
                            sb_error *error) {
    *out = NULL;
    sb_forward *f = SB_NEW(sb_forward);
    if (!f)
        return SB_FAIL_NOMEM(error);
    *f = (sb_forward){.model = model, .config = &model->config, .device = device};
    sb_tensor **tensors[MOST_TENSORS];
    for (size_t i = 0, count = list_tensors(f, tensors); i < count; i++) {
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
    sb_tensor **tensors[MOST_TENSORS];
    for (size_t i = 0, count = list_tensors(forward, tensors); i < count; i++)
        sb_tensor_free(*tensors[i]);
    sb_free(forward->indices);
    sb_free(forward);
}

void sb_project(sb_forward *f, sb_tensor *y, const sb_tensor *x, const sb_module *module) {
    sb_projection only = sb_projection_of(y, module);
    sb_op_linear(f->device, &only, 1, x);
}

const sb_tensor *sb_normalise_with(sb_forward *f, sb_tensor *y, const sb_tensor *x,
                                   const sb_module *norm, float epsilon) {
    if (!norm->gain)
        return x;
    if (sb_family_of(f->config->arch)->layer_norm)
        sb_op_layer_norm(f->device, y, x, norm->gain, norm->bias, epsilon);
    else
        sb_op_rms_norm(f->device, y, x, norm->gain, epsilon);
    return y;
}

const sb_tensor *sb_normalise(sb_forward *f, sb_tensor *y, const sb_tensor *x,
                              const sb_module *norm) {
    return sb_normalise_with(f, y, x, norm, f->config->norm_epsilon);
}
