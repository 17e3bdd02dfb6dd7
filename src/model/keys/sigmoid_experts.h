/* Experts with a sigmoid router, under the keys that DeepSeek V3 gave them. The caller says which
 * layers have them. */
#ifndef SB_MODEL_KEYS_SIGMOID_EXPERTS_H
#define SB_MODEL_KEYS_SIGMOID_EXPERTS_H

#include "model/config.h"
#include "model/keys/keys.h"

void sb_hf_read_sigmoid_experts(sb_keys keys, sb_config *config);
void sb_gguf_read_sigmoid_experts(sb_keys keys, sb_config *config);

#endif
