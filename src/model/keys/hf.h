/* Keys of config.json that many families share, as transformers reads them, in the spellings of
 * both version 4 and version 5. */
#ifndef SB_MODEL_KEYS_HF_H
#define SB_MODEL_KEYS_HF_H

#include "model/config.h"
#include "model/keys/keys.h"

/* The sizes, attention's scale, rms_norm_eps, attention_bias and mlp_bias. */
void sb_hf_read_sizes(sb_keys keys, sb_config *config);

/* Those, and hidden_act. */
void sb_hf_read_decoder(sb_keys keys, sb_config *config);

sb_activation sb_hf_activation(sb_keys keys, const char *name, const char *otherwise);

/* If there is a sliding_window, the layers from this one on slide. */
void sb_hf_slide_from(sb_keys keys, sb_config *config, uint32_t first_layer);

/* layer_types, where it names only full and sliding attention. */
void sb_hf_read_layer_types(sb_keys keys, sb_config *config);

/* One RoPE for all layers, unless rope_parameters has one for each type of layer. */
void sb_hf_read_ropes(sb_keys keys, sb_config *config);

/* For families in which rope_scaling never applies to the sliding layers. */
void sb_hf_read_two_ropes(sb_keys keys, sb_config *config, float sliding_theta);

/* After either of those: partial_rotary_factor, which is otherwise refused. */
void sb_hf_read_partial_rope(sb_keys keys, sb_config *config, float otherwise);

/* `keys` is an object whose rope_type is "proportional". */
void sb_hf_read_proportional_rope(sb_keys keys, uint32_t head_size, sb_rope_config *rope);

/* The object that describes the RoPE of the full layers, for keys of a family's own. */
sb_keys sb_hf_rope_keys(sb_keys keys);

#endif
