/* A loaded model, as the loader fills it and the forward pass reads it. */
#ifndef SB_MODEL_MODEL_H
#define SB_MODEL_MODEL_H

#include "model/config.h"
#include "ops/experts.h"
#include "ops/layers.h"
#include "samebits/model.h"

/* The weights of one part. All are NULL where the model lacks the part. */
typedef struct {
    const sb_matrix *matrix;
    sb_tensor *gain, *bias;
} sb_module;

typedef struct {
    sb_module parts[SB_PART_COUNT];
    sb_expert *experts;
} sb_layer;

struct sb_model {
    sb_config config;
    sb_model_info info;
    sb_type kv_type;
    sb_matrix_store *store;
    sb_module parts[SB_PART_ATTENTION_NORM]; /* those outside the layers */
    sb_layer *layers;
    sb_tensor *frequencies[2]; /* of RoPE, by whether a layer slides; NULL where unused */
};

#endif
