/* What the recurrent mixers share. A model has mixers of one such kind at most. */
#ifndef SB_MODEL_BLOCKS_RECURRENT_H
#define SB_MODEL_BLOCKS_RECURRENT_H

#include "model/block.h"
#include "ops/recurrence.h"

typedef struct {
    uint32_t taps; /* of the convolution */
    sb_scan_shape scan;
    float least_step, most_step; /* Mamba-2 alone */
    bool sigmoid_gate;           /* the delta rule alone: in place of SiLU */
} sb_recurrent_config;

extern const sb_block sb_delta_block, sb_mamba_block, sb_short_convolution_block;

/* A layer's states, as sb_kv_layer numbers them. */
enum { SB_CONVOLUTION_STATE, SB_SCAN_STATE };

sb_state sb_state_of(const sb_forward *f, uint32_t layer, uint32_t index);

uint32_t sb_taps(sb_site at);
sb_status sb_check_convolution(uint32_t taps, sb_error *error);
sb_status sb_check_taps(sb_site at, sb_error *error);

/* y = the layer's convolution of x */
void sb_convolve(sb_forward *f, uint32_t layer, sb_tensor *y, const sb_tensor *x, bool silu);

/* For the mixers that convolve and then scan. */
uint32_t sb_scan_heads(sb_site at);
uint32_t sb_scan_channels(sb_site at); /* queries, keys and values together */
uint32_t sb_scan_values(sb_site at);
sb_status sb_scan_check(sb_site at, sb_error *error);
void sb_scan_hash(sb_site at, sb_hasher *hasher);
void sb_scan_describe_cache(sb_site at, sb_kv_layer *cache);
uint64_t sb_scan_row_values(sb_site at);

/* For a family's make_small(): three layers, of which the middle one attends. */
void sb_config_make_small_hybrid(sb_config *config, const sb_block *mixer, uint32_t block);

/* Generated models forget slowly, so that a lost state shows hundreds of tokens later. */
// clang-format off
#define SB_SCAN_PARTS                                                                         \
    {SB_PART_CONVOLUTION, SB_F32_MATRIX, "ssm_conv1d", sb_scan_channels, sb_taps},            \
    {SB_PART_STEP_BIAS, SB_VALUES, "ssm_dt.bias", sb_scan_heads, .centre = -1, .spread = 1},       \
    {SB_PART_RATES, SB_VALUES, "ssm_a", sb_scan_heads, .centre = -0x1p-6f, .spread = 0xFp-10f}, \
    {SB_PART_MIXER_OUTPUT, SB_MATRIX, "ssm_out", sb_hidden, sb_scan_values}
// clang-format on

#endif
