/* Keys that the families of embedders and rerankers share. */
#ifndef SB_MODEL_KEYS_ENCODERS_H
#define SB_MODEL_KEYS_ENCODERS_H

#include "model/config.h"
#include "model/keys/keys.h"

/* An encoder's activation, in which "gelu" is the f32 form. */
sb_activation sb_encoder_activation(sb_keys keys, const char *name, const char *otherwise);

/* The same, for its head. */
sb_head_activation sb_head_activation_named(sb_keys keys, const char *name, const char *otherwise);

/* An activation that is named by its class in PyTorch. */
sb_head_activation sb_torch_activation(sb_keys keys, const char *name,
                                       sb_head_activation otherwise);

/* Makes a model whose class is a sequence classifier a reranker, and returns whether it is one. */
bool sb_hf_read_classifier(sb_keys keys, sb_config *config, sb_pooling pooling);

/* The same for a decoder, whose last token is scored. */
void sb_hf_read_decoder_classifier(sb_keys keys, sb_config *config);

/* A model with a pooling_type or a classifier's tensors is an embedder or a reranker. A reranker
 * pools as `classifier_pooling` says. */
void sb_gguf_read_pooling(sb_keys keys, sb_config *config, sb_pooling classifier_pooling);

/* The sizes, the layer norms' epsilon and the token types. */
void sb_gguf_read_encoder(sb_keys keys, sb_config *config);

/* One of llama.cpp's pooling types that make a vector. */
sb_pooling sb_gguf_pooling(sb_keys keys, const char *name, sb_pooling otherwise);

#endif
