#include "model/blocks/recurrent.h"

#include "base/error.h"
#include "base/util.h"
#include "model/pass.h"

#include <math.h>

static const sb_scan_shape *scan_at(sb_site at) {
    return &at.config->recurrent.scan;
}

sb_state sb_state_of(const sb_forward *f, uint32_t layer, uint32_t index) {
    return (sb_state){f->pool, f->batch->spans, f->batch->span_count, layer, index};
}

uint32_t sb_taps(sb_site at) {
    return at.config->recurrent.taps;
}

sb_status sb_check_convolution(uint32_t taps, sb_error *error) {
    if (taps < 2 || taps > SB_CONVOLUTION_MAX_TAPS)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "the convolution's length is %u, but must be from 2 to %d", taps,
                       SB_CONVOLUTION_MAX_TAPS);
    return SB_OK;
}

sb_status sb_check_taps(sb_site at, sb_error *error) {
    return sb_check_convolution(sb_taps(at), error);
}

void sb_convolve(sb_forward *f, uint32_t layer, sb_tensor *y, const sb_tensor *x, bool silu) {
    const sb_module *weights = &f->model->layers[layer].parts[SB_PART_CONVOLUTION];
    sb_state state = sb_state_of(f, layer, SB_CONVOLUTION_STATE);
    sb_op_convolve(f->device, y, x, &state,
                   &(sb_convolution){weights->matrix, weights->bias, .dilation = 1, .silu = silu});
}

uint32_t sb_scan_heads(sb_site at) {
    return scan_at(at)->heads;
}

uint32_t sb_scan_channels(sb_site at) {
    return (uint32_t)sb_scan_inputs(scan_at(at));
}

uint32_t sb_scan_values(sb_site at) {
    return scan_at(at)->heads * scan_at(at)->value_size;
}

sb_status sb_scan_check(sb_site at, sb_error *error) {
    const sb_scan_shape *scan = scan_at(at);
    SB_TRY(sb_check_taps(at, error));
    SB_TRY(sb_check_size("number of recurrent heads", scan->heads, SB_MAX_HEADS, error));
    SB_TRY(sb_check_size("number of groups of recurrent heads", scan->groups, scan->heads, error));
    SB_TRY(sb_check_size("size of a recurrent key", scan->key_size, SB_MAX_HEAD_SIZE, error));
    SB_TRY(sb_check_size("size of a recurrent head", scan->value_size, SB_MAX_HEAD_SIZE, error));
    if (scan->heads % scan->groups)
        return SB_FAIL(error, SB_ERR_FORMAT, "%u recurrent heads cannot form %u equal groups",
                       scan->heads, scan->groups);
    return sb_check_size("width of a recurrent layer", sb_scan_channels(at), SB_MAX_HIDDEN_SIZE,
                         error);
}

void sb_scan_hash(sb_site at, sb_hasher *hasher) {
    sb_hash_option(hasher, "groups", scan_at(at)->groups, 1);
    sb_hash_option(hasher, "interleaved", scan_at(at)->interleaved, false);
    sb_hash_option(hasher, "sigmoid_gate", at.config->recurrent.sigmoid_gate, false);
}

void sb_scan_describe_cache(sb_site at, sb_kv_layer *cache) {
    cache->state_floats[SB_CONVOLUTION_STATE] =
        (uint32_t)sb_convolution_state_floats(sb_scan_channels(at), sb_taps(at), 1);
    cache->state_floats[SB_SCAN_STATE] = (uint32_t)sb_scan_state_floats(scan_at(at));
}

uint64_t sb_scan_row_values(sb_site at) {
    return 2 * ((uint64_t)sb_scan_channels(at) + sb_scan_values(at));
}

void sb_config_make_small_hybrid(sb_config *config, const sb_block *mixer, uint32_t block) {
    enum { HEADS = 4 };
    uint32_t value_size = (uint32_t)sb_round_up((size_t)HEADS * 35, block) / HEADS;
    config->recurrent = (sb_recurrent_config){
        .taps = 4, .scan = {HEADS, .groups = 2, .key_size = 11, value_size}, .most_step = INFINITY};
    config->layers = 3;
    config->layer[0].mixer = config->layer[2].mixer = mixer;
}
