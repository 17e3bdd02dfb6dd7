#include "model/encoder.h"

#include "base/error.h"
#include "base/util.h"
#include "model/config.h"

enum { MAX_TYPES = 256 };

void sb_config_start_encoder(sb_config *config) {
    config->encoder.kind = SB_MODEL_EMBEDDER;
    config->encoder.bidirectional = true;
}

void sb_config_classify(sb_config *config, sb_pooling pooling, uint32_t labels) {
    config->encoder.kind = SB_MODEL_RERANKER;
    config->encoder.head = (sb_head_config){
        .pooling = pooling, .output_size = labels, .score_activation = SB_HEAD_SIGMOID};
}

void sb_config_bias_sum_norms(sb_config *config) {
    config->biased[SB_PART_EMBEDDINGS_NORM] = true;
    config->biased[SB_PART_MIXER_SUM_NORM] = config->biased[SB_PART_MLP_SUM_NORM] = true;
}

void sb_config_add_pooler(sb_config *config) {
    config->encoder.head.dense_size = config->hidden_size;
    config->encoder.head.dense_activation = SB_HEAD_TANH;
    config->biased[SB_PART_POOLED_DENSE] = config->biased[SB_PART_POOLED_OUTPUT] = true;
}

static uint32_t dense(sb_site at) {
    return at.config->encoder.head.dense_size;
}

static uint32_t after_dense(sb_site at) {
    return dense(at) ? dense(at) : sb_hidden(at);
}

static uint32_t normalised(sb_site at) {
    return at.config->encoder.head.has_norm ? after_dense(at) : 0;
}

static uint32_t outputs(sb_site at) {
    return at.config->encoder.head.output_size;
}

const sb_part_row sb_head_parts[] = {
    {SB_PART_POOLED_DENSE, SB_F32_MATRIX, "cls", dense, sb_hidden},
    {SB_PART_POOLED_NORM, SB_NORM, "cls.norm", normalised},
    {SB_PART_POOLED_OUTPUT, SB_F32_MATRIX, "cls.output", outputs, after_dense},
    {0},
};

static uint32_t dimensions(const sb_config *config) {
    sb_site at = {config};
    return outputs(at) ? outputs(at) - config->encoder.head.subtracts : after_dense(at);
}

static uint32_t limit(const sb_config *config) {
    uint32_t given = config->encoder.limit;
    return given ? SB_MIN(given, config->max_context) : config->max_context;
}

static sb_status check_head(const sb_config *config, sb_error *error) {
    const sb_head_config *head = &config->encoder.head;
    if (head->dense_size)
        SB_TRY(sb_check_size("size of a dense layer", head->dense_size, SB_MAX_HIDDEN_SIZE, error));
    if (head->output_size)
        SB_TRY(sb_check_size("number of outputs", head->output_size, SB_MAX_HIDDEN_SIZE, error));
    if (config->encoder.kind == SB_MODEL_RERANKER && dimensions(config) != 1)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "a classifier with %u labels is not supported: a reranker has one",
                       dimensions(config));
    if (head->source == SB_HEAD_OF_LOGITS &&
        SB_MAX(head->logits[0], head->logits[1]) >= config->vocabulary_size)
        return SB_FAIL(error, SB_ERR_FORMAT, "a token that is scored lies outside the vocabulary");
    return SB_OK;
}

sb_status sb_encoder_check(const sb_config *config, sb_error *error) {
    const sb_encoder_config *encoder = &config->encoder;
    if (encoder->kind == SB_MODEL_GENERATOR)
        return SB_OK;
    if (encoder->types)
        SB_TRY(sb_check_size("number of token types", encoder->types, MAX_TYPES, error));
    if (encoder->counts_from_padding && encoder->padding_token >= config->vocabulary_size)
        return SB_FAIL(error, SB_ERR_FORMAT, "the padding token lies outside the vocabulary");
    if (config->attention_soft_cap != 0)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "a soft cap on attention is not supported in an embedder or a reranker");
    return check_head(config, error);
}

static void hash_head(const sb_head_config *head, sb_hasher *hasher) {
    sb_hash_option(hasher, "pooling", head->pooling, SB_POOL_MEAN);
    sb_hash_option(hasher, "skips_prompt", head->skips_prompt, false);
    sb_hash_option(hasher, "skips_final_padding", head->skips_final_padding, false);
    sb_hash_option(hasher, "head_epsilon", head->has_norm ? (double)head->norm_epsilon : 0, 0);
    sb_hash_option(hasher, "dense_activation", head->dense_activation, SB_HEAD_IDENTITY);
    sb_hash_option(hasher, "output_activation", head->output_activation, SB_HEAD_IDENTITY);
    sb_hash_option(hasher, "subtracts", head->subtracts, false);
    sb_hash_option(hasher, "score_activation", head->score_activation, SB_HEAD_IDENTITY);
    sb_hash_option(hasher, "normalises", head->normalises, false);
}

void sb_encoder_hash(const sb_config *config, sb_hasher *hasher) {
    const sb_encoder_config *encoder = &config->encoder;
    bool knows_padding = encoder->counts_from_padding || encoder->head.skips_final_padding;
    sb_hash_option(hasher, "kind", encoder->kind, SB_MODEL_GENERATOR);
    sb_hash_option(hasher, "bidirectional", encoder->bidirectional, false);
    sb_hash_option(hasher, "counts_from_padding", encoder->counts_from_padding, false);
    sb_hash_option(hasher, "padding_token", knows_padding ? encoder->padding_token : 0, 0);
    sb_hash_option(hasher, "limit", limit(config), config->max_context);
    sb_hash_option(hasher, "lowercase", encoder->lowercase, false);
    sb_hash_option(hasher, "form", encoder->form, SB_FORM_PLAIN);
    sb_hash_option(hasher, "adds_generation_prompt", encoder->adds_generation_prompt, false);
    hash_head(&encoder->head, hasher);
}

void sb_encoder_describe(const sb_config *config, sb_model_info *info) {
    info->kind = config->encoder.kind;
    if (info->kind == SB_MODEL_GENERATOR)
        return;
    info->max_context = limit(config);
    info->dimensions = dimensions(config);
    info->normalises = config->encoder.head.normalises;
}
