/* Keys of GGUF that many families share, with the meaning that llama.cpp gives them. Their names
 * leave out the architecture's. */
#ifndef SB_MODEL_KEYS_GGUF_H
#define SB_MODEL_KEYS_GGUF_H

#include "model/config.h"
#include "model/keys/keys.h"

/* The sizes, of which some may be given for each layer, and attention's scale. */
void sb_gguf_read_sizes(sb_keys keys, sb_config *config);

/* Those, the norms' epsilon, the biases that the first layer has, and RoPE with rope_freqs.weight
 * for the full layers. Set the size of a partial RoPE first. */
void sb_gguf_read_decoder(sb_keys keys, sb_config *config);

/* GGUF cannot say that a frequency is 0, and divides it by 1e30 instead. */
void sb_gguf_find_still_pairs(sb_rope_config *rope);

/* That RoPE alone. */
void sb_gguf_read_rope(sb_keys keys, sb_config *config);

/* The window, the layers that slide and their RoPE, with the family's defaults for the last two. */
void sb_gguf_read_window(sb_keys keys, sb_config *config, uint32_t period, float theta);

/* Renormalised softmax routing, in the layers that have no dense MLP. */
void sb_gguf_read_experts(sb_keys keys, sb_config *config);

bool sb_gguf_layer_has(sb_keys keys, uint32_t layer, const char *tensor);

#endif
