/* What the config of an embedder or a reranker has besides its layers. */
#ifndef SB_MODEL_ENCODER_H
#define SB_MODEL_ENCODER_H

#include "base/hash.h"
#include "model/parts.h"
#include "ops/pooling.h"
#include "samebits/model.h"

/* The numbers of these two enter a model's hash. */
typedef enum {
    SB_HEAD_IDENTITY,
    SB_HEAD_TANH,
    SB_HEAD_SIGMOID,
    SB_HEAD_GELU,
    SB_HEAD_GELU_TANH,
    SB_HEAD_SILU,
    SB_HEAD_RELU,
} sb_head_activation;

typedef enum {
    SB_FORM_PLAIN,            /* the tokenizer's own, for a text or a pair */
    SB_FORM_MESSAGES,         /* the chat template's, for messages whose content is a string */
    SB_FORM_MESSAGE_PARTS,    /* or a list of parts */
    SB_FORM_MESSAGES_IF_CHAT, /* plain, unless there is a chat template */
} sb_input_form;

/* Where a folder keeps the head's weights. */
typedef enum { SB_HEAD_OF_FAMILY, SB_HEAD_OF_MODULES, SB_HEAD_OF_LOGITS } sb_head_source;

/* Pooling, and then a dense layer, a layer norm and an output layer, as far as it has them. */
typedef struct {
    sb_pooling pooling;
    bool skips_prompt;
    bool skips_final_padding; /* which is padding_token */
    uint32_t dense_size, output_size;
    bool has_norm;
    float norm_epsilon;
    sb_head_activation dense_activation, output_activation;
    bool subtracts;                      /* the score is the first output less the second */
    sb_head_activation score_activation; /* a reranker's last step */
    bool normalises;                     /* an embedder's */

    sb_head_source source;
    uint32_t logits[2]; /* the tokens whose logits are the outputs */
} sb_head_config;

typedef struct {
    sb_model_kind kind; /* the rest is zero for a generator */
    bool bidirectional; /* a window then reaches as far ahead as behind */
    uint32_t types;     /* rows of the type embeddings */

    /* RoBERTa embeds positions from after the padding token's id, and that token at its id. */
    bool counts_from_padding;
    uint32_t padding_token;

    uint32_t limit; /* of an input's tokens, where it is below the context; 0: none */
    bool lowercase;
    sb_input_form form;
    bool adds_generation_prompt;

    sb_head_config head;
} sb_encoder_config;

/* Makes it an embedder that looks both ways and pools by the mean. */
void sb_config_start_encoder(sb_config *config);

/* Makes it a reranker, with a sigmoid, whose output layer has a row for each label. */
void sb_config_classify(sb_config *config, sb_pooling pooling, uint32_t labels);

/* BERT's: the biases of the norms of the embeddings and the sums, and a classifier's first layer.
 */
void sb_config_bias_sum_norms(sb_config *config);
void sb_config_add_pooler(sb_config *config);

const sb_encoder_config *sb_model_encoder(const sb_model *model);

sb_status sb_encoder_check(const sb_config *config, sb_error *error);
void sb_encoder_hash(const sb_config *config, sb_hasher *hasher);
void sb_encoder_describe(const sb_config *config, sb_model_info *info);

/* Any family can have these, whether or not its origins name them. */
extern const sb_part_row sb_head_parts[];

#endif
