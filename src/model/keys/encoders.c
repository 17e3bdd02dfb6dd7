#include "model/keys/encoders.h"

#include "base/strings.h"
#include "base/util.h"
#include "model/keys/gguf.h"
#include "model/keys/hf.h"

sb_activation sb_encoder_activation(sb_keys k, const char *name, const char *otherwise) {
    sb_activation activation = sb_hf_activation(k, name, otherwise);
    return activation == SB_ACTIVATION_GELU_ERF ? SB_ACTIVATION_GELU_ERF_F32 : activation;
}

sb_head_activation sb_head_activation_named(sb_keys k, const char *name, const char *otherwise) {
    switch (sb_hf_activation(k, name, otherwise)) {
    case SB_ACTIVATION_GELU_ERF:
        return SB_HEAD_GELU;
    case SB_ACTIVATION_GELU_TANH:
        return SB_HEAD_GELU_TANH;
    case SB_ACTIVATION_RELU:
        return SB_HEAD_RELU;
    default:
        return SB_HEAD_SILU;
    }
}

sb_head_activation sb_torch_activation(sb_keys k, const char *name, sb_head_activation otherwise) {
    static const sb_named_value known[] = {
        {".Identity", SB_HEAD_IDENTITY}, {".Tanh", SB_HEAD_TANH}, {".Sigmoid", SB_HEAD_SIGMOID},
        {".GELU", SB_HEAD_GELU},         {".SiLU", SB_HEAD_SILU}, {".ReLU", SB_HEAD_RELU},
    };
    const char *given = sb_key_text(k, name, NULL);
    if (!given)
        return otherwise;
    bool is_torch = sb_string_starts_with(sb_string_of(given), sb_string_of("torch.nn."));
    for (size_t i = 0; is_torch && i < SB_COUNT(known); i++)
        if (strcmp(strrchr(given, '.'), known[i].name) == 0)
            return (sb_head_activation)known[i].value;
    SB_REFUSE(k, SB_ERR_UNSUPPORTED,
              "the %s \"%.64s\" is not supported; these of torch.nn are: Identity, Tanh, Sigmoid, "
              "GELU, SiLU, ReLU",
              name, given);
    return otherwise;
}

bool sb_hf_read_classifier(sb_keys k, sb_config *config, sb_pooling pooling) {
    sb_key_value classes = sb_key_peek(k, "architectures");
    if (classes.kind != SB_KEY_ARRAY || classes.count == 0)
        return false;
    sb_key_value first = k.file->element(classes.handle, 0);
    if (first.kind != SB_KEY_TEXT || !strstr(first.text, "ForSequenceClassification"))
        return false;
    size_t named_labels = sb_key_peek(k, "id2label").count;
    uint32_t labels = sb_key_integer(k, "num_labels", named_labels ? (uint32_t)named_labels : 2);
    sb_config_classify(config, pooling, labels);
    config->encoder.head.score_activation = sb_torch_activation(
        sb_key_nested(k, "sentence_transformers"), "activation_fn",
        sb_torch_activation(k, "sbert_ce_default_activation_function", SB_HEAD_SIGMOID));
    return true;
}

void sb_hf_read_decoder_classifier(sb_keys k, sb_config *config) {
    if (!sb_hf_read_classifier(k, config, SB_POOL_LAST))
        return;
    config->encoder.form = SB_FORM_MESSAGES_IF_CHAT;
    config->encoder.head.skips_final_padding = sb_key_has(k, "pad_token_id");
    config->encoder.padding_token = sb_key_integer(k, "pad_token_id", 0);
}

enum { GGUF_NO_POOLING, GGUF_MEAN, GGUF_FIRST, GGUF_LAST, GGUF_RANK };

sb_pooling sb_gguf_pooling(sb_keys k, const char *name, sb_pooling otherwise) {
    if (!sb_key_has(k, name))
        return otherwise;
    uint32_t type = sb_key_size(k, name);
    if (type < GGUF_MEAN || type > GGUF_LAST)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "%s%s is %u, but only 1 (mean), 2 (cls) and 3 (last) make a vector",
                  k.file->prefix, name, type);
    return type == GGUF_FIRST ? SB_POOL_FIRST : type == GGUF_LAST ? SB_POOL_LAST : SB_POOL_MEAN;
}

static void read_classifier(sb_keys k, sb_config *config, sb_pooling pooling) {
    sb_head_config *head = &config->encoder.head;
    uint32_t labels = k.file->count_rows(k.file, "cls.output.weight");
    sb_config_classify(config, pooling, SB_MAX(labels, 1));
    head->subtracts = labels == 2 &&
                      strcmp(sb_key_text_at(k, "classifier.output_labels", 0, ""), "yes") == 0 &&
                      strcmp(sb_key_text_at(k, "classifier.output_labels", 1, ""), "no") == 0;
    config->biased[SB_PART_POOLED_DENSE] = k.file->has_tensor(k.file, "cls.bias");
    config->biased[SB_PART_POOLED_OUTPUT] = k.file->has_tensor(k.file, "cls.output.bias");
}

void sb_gguf_read_pooling(sb_keys k, sb_config *config, sb_pooling classifier_pooling) {
    uint32_t type = sb_key_integer(k, "pooling_type", GGUF_NO_POOLING);
    if (type == GGUF_RANK || k.file->has_tensor(k.file, "cls.output.weight")) {
        read_classifier(k, config, classifier_pooling);
    } else if (type != GGUF_NO_POOLING || config->encoder.bidirectional) {
        config->encoder.kind = SB_MODEL_EMBEDDER;
        config->encoder.head.pooling =
            sb_gguf_pooling(k, sb_key_required(k, "pooling_type"), SB_POOL_MEAN);
        config->encoder.head.normalises = true; /* GGUF does not say, and llama.cpp's server does */
    }
}

void sb_gguf_read_encoder(sb_keys k, sb_config *config) {
    sb_config_start_encoder(config);
    sb_gguf_read_sizes(k, config);
    config->norm_epsilon = sb_key_real(k, sb_key_required(k, "attention.layer_norm_epsilon"), 0);
    config->encoder.types = k.file->count_rows(k.file, "token_types.weight");
    if (sb_key_flag(k, "attention.causal", false))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "%sattention.causal must be false", k.file->prefix);
}
