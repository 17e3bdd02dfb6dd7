/* Per-layer embeddings: a token has a short input of its own for each layer, which enters through a
 * gate after the layer's MLP. */
#ifndef SB_MODEL_LAYER_INPUTS_H
#define SB_MODEL_LAYER_INPUTS_H

#include "model/block.h"

/* Those outside the layers, or those of a layer. */
const sb_part_row *sb_layer_inputs_parts(sb_site at);

/* Fills f->layer_inputs from the tokens and their embeddings in f->x. */
void sb_layer_inputs_embed(sb_forward *f);

/* x += norm(output(activation(gate(x)) × the layer's input)) */
void sb_layer_inputs_add(sb_forward *f, uint32_t layer);

#endif
