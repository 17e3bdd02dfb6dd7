/* Keys and tensors of the recurrent mixers. */
#ifndef SB_MODEL_KEYS_RECURRENT_H
#define SB_MODEL_KEYS_RECURRENT_H

#include "model/config.h"
#include "model/keys/keys.h"

/* Gives `mixer` to the layers that layer_types calls `type` or `old_type`. The others attend, and
 * may slide if the config has a window. */
void sb_hf_read_mixers(sb_keys keys, sb_config *config, const sb_block *mixer, const char *type,
                       const char *old_type);

void sb_hf_read_step_limits(sb_keys keys, sb_config *config, const char *name);

/* Refuses any other activation, since the recurrences are defined with this one. */
void sb_hf_require_silu(sb_keys keys, const char *name);

/* Refuses a switch that is on. */
void sb_refuse_flag(sb_keys keys, const char *name);

/* After the sizes: gives `mixer` to the layers that have no key-value heads. */
void sb_gguf_read_mixers(sb_keys keys, sb_config *config, const sb_block *mixer);

/* The ssm.* keys. */
void sb_gguf_read_scan(sb_keys keys, sb_config *config);

/* Those, and the mixers and biases of a model with Mamba-2. */
void sb_gguf_read_mamba(sb_keys keys, sb_config *config);

/* Conversions for SB_PART_RATES. A stored rate that is positive becomes NaN, and so is refused. */
float sb_rate_from_log(float a_log);
float sb_checked_rate(float rate);

// clang-format off
#define SB_HF_SCAN(module)                                                        \
    {SB_PART_CONVOLUTION, module ".conv1d", .reshaped = true},                    \
    {SB_PART_STEP_BIAS, module ".dt_bias", .bare = true},                         \
    {SB_PART_RATES, module ".A_log", .bare = true, .convert = sb_rate_from_log},  \
    {SB_PART_RECURRENT_NORM, module ".norm", .plain_gain = true},                 \
    {SB_PART_MIXER_OUTPUT, module ".out_proj"}

#define SB_GGUF_RATES                                                             \
    {SB_PART_RATES, "ssm_a", .bare = true, .reshaped = true, .convert = sb_checked_rate}

#define SB_HF_MAMBA(module)                                                       \
    {SB_PART_RECURRENT_GATE, module ".in_proj"},                                  \
    {SB_PART_RECURRENT_INPUT, module ".in_proj"},                                 \
    {SB_PART_STEP, module ".in_proj"},                                            \
    {SB_PART_SKIP, module ".D", .bare = true},                                    \
    SB_HF_SCAN(module)

#define SB_GGUF_MAMBA                                                             \
    {SB_PART_RECURRENT_GATE, "ssm_in"},                                           \
    {SB_PART_RECURRENT_INPUT, "ssm_in"},                                          \
    {SB_PART_STEP, "ssm_in"},                                                     \
    {SB_PART_SKIP, "ssm_d", .bare = true, .reshaped = true},                      \
    {SB_PART_RECURRENT_NORM, "ssm_norm", .reshaped = true},                       \
    SB_GGUF_RATES
// clang-format on

#endif
