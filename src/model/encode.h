/* The forward pass of embedders and rerankers. Whole inputs share a step, and nothing is cached. */
#ifndef SB_MODEL_ENCODE_H
#define SB_MODEL_ENCODE_H

#include "model/forward.h"

/* Steps of about this many tokens go fastest: fewer wait for weights, and more leave the caches. */
enum { SB_ENCODE_STEP_ROWS = 768 };

typedef struct {
    const sb_token *tokens;
    const uint8_t *types; /* NULL: all 0 */
    uint32_t count;
    uint32_t unpooled_count; /* of the first tokens: a prompt that pooling leaves out */
    uint32_t dimensions;     /* to keep, before any normalising; 0: all */
    bool normalise;          /* even if the model does not */
    float *result;           /* room for the vector, or for the score */
} sb_encoding;

/* Refuses an input that the model cannot take. Any thread may call this. */
sb_status sb_encoding_check(const sb_model *model, const sb_encoding *input, sb_error *error);

/* Fills in the results of checked inputs. Each depends on its own input alone. */
sb_status sb_forward_encode(sb_forward *forward, const sb_encoding *inputs, size_t count,
                            sb_error *error);

#endif
