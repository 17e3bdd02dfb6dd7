/* BERT, whose layer norms follow each residual sum, and its near relatives: RoBERTa and XLM-RoBERTa
 * number their positions otherwise, and MPNet also biases attention by distance. */
#include "model/families/usual.h"
#include "ops/whole_attention.h"

// clang-format off
/* Checkpoints that came from TensorFlow have the second spelling. */
#define NORM(part, name)                                       \
    {part, name "LayerNorm"},                                  \
    {part, name "LayerNorm.gamma", .bare = true, .bias = name "LayerNorm.beta"}

#define EMBEDDINGS_AND_MLP                                     \
    {SB_PART_EMBEDDINGS, "embeddings.word_embeddings"},        \
    {SB_PART_POSITIONS, "embeddings.position_embeddings"},     \
    NORM(SB_PART_EMBEDDINGS_NORM, "embeddings."),              \
    {SB_PART_UP, "intermediate.dense"},                        \
    {SB_PART_DOWN, "output.dense"},                            \
    NORM(SB_PART_MLP_SUM_NORM, "output.")

#define TYPES_AND_ATTENTION                                    \
    {SB_PART_TYPES, "embeddings.token_type_embeddings"},       \
    {SB_PART_Q, "attention.self.query"},                       \
    {SB_PART_K, "attention.self.key"},                         \
    {SB_PART_V, "attention.self.value"},                       \
    {SB_PART_MIXER_OUTPUT, "attention.output.dense"},          \
    NORM(SB_PART_MIXER_SUM_NORM, "attention.output.")

#define ROBERTA_CLASSIFIER                                     \
    {SB_PART_POOLED_DENSE, "classifier.dense", .outermost = true}, \
    {SB_PART_POOLED_OUTPUT, "classifier.out_proj", .outermost = true}
// clang-format on

#define SIZES                                                                                      \
    "\"hidden_size\": 768, \"num_hidden_layers\": 12, \"num_attention_heads\": 12,"                \
    " \"intermediate_size\": 3072, \"max_position_embeddings\": 512"

static const sb_origin bert_hf[] = {
    EMBEDDINGS_AND_MLP, TYPES_AND_ATTENTION, SB_BERT_CLASSIFIER, {0}};
static const sb_origin roberta_hf[] = {
    EMBEDDINGS_AND_MLP, TYPES_AND_ATTENTION, ROBERTA_CLASSIFIER, {0}};
static const sb_origin mpnet_hf[] = {
    EMBEDDINGS_AND_MLP,
    {SB_PART_DISTANCE_BIAS, "encoder.relative_attention_bias"},
    {SB_PART_Q, "attention.attn.q"},
    {SB_PART_K, "attention.attn.k"},
    {SB_PART_V, "attention.attn.v"},
    {SB_PART_MIXER_OUTPUT, "attention.attn.o"},
    NORM(SB_PART_MIXER_SUM_NORM, "attention."),
    ROBERTA_CLASSIFIER,
    {0},
};

static void add_biases(sb_config *config) {
    sb_config_set_biases(config, true, true, true);
    sb_config_bias_sum_norms(config);
}

static void read_hf(sb_keys k, sb_config *config) {
    sb_config_start_encoder(config);
    sb_hf_read_sizes(k, config);
    config->norm_epsilon = sb_key_real(k, "layer_norm_eps", 1e-12f);
    config->activation = sb_encoder_activation(k, "hidden_act", "gelu");
    config->encoder.types = sb_key_integer(k, "type_vocab_size", 0);
    add_biases(config);
    if (sb_hf_read_classifier(k, config, SB_POOL_FIRST))
        sb_config_add_pooler(config);
    if (strcmp(sb_key_text(k, "position_embedding_type", "absolute"), "absolute") != 0)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "position_embedding_type must be absolute");
    if (sb_key_flag(k, "is_decoder", false))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "is_decoder is not supported");
}

static void read_gguf(sb_keys k, sb_config *config) {
    sb_gguf_read_encoder(k, config);
    config->activation = SB_ACTIVATION_GELU_ERF_F32;
    add_biases(config);
    sb_gguf_read_pooling(k, config, SB_POOL_FIRST);
    if (config->encoder.kind != SB_MODEL_RERANKER)
        return;
    sb_config_add_pooler(config);
    if (!k.file->has_tensor(k.file, "cls.weight"))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "this reranker lost its pooler (cls.weight) when it was converted, so its scores "
                  "would be wrong: use its safetensors");
}

static void make_small(sb_config *config, uint32_t block) {
    (void)block;
    sb_config_start_encoder(config);
    config->kv_heads = config->heads;
    config->activation = SB_ACTIVATION_GELU_ERF_F32;
    config->encoder.types = 2;
    config->encoder.head.normalises = true;
    add_biases(config);
}

const sb_family sb_bert_family = {
    .name = "bert",
    .gguf_name = "bert",
    .layer_norm = true,
    .pools = true,
    .hf = bert_hf,
    .hf_prefix = "bert.",
    .hf_layers = "encoder.layer",
    .gguf = (const sb_origin[]){SB_GGUF_TYPES, {0}},
    .hf_defaults = "{\"vocab_size\": 30522, \"type_vocab_size\": 2, " SIZES "}",
    .read_hf = read_hf,
    .read_gguf = read_gguf,
    .make_small = make_small,
};

/* The rows of the position embeddings up to the padding token's are not for text. */
static void count_from(sb_config *config, uint32_t padding_token) {
    config->encoder.counts_from_padding = true;
    config->encoder.padding_token = padding_token;
    config->max_context =
        padding_token < config->max_context ? config->max_context - padding_token - 1 : 0;
}

static void read_roberta_hf(sb_keys k, sb_config *config) {
    read_hf(k, config);
    count_from(config, sb_key_integer(k, "pad_token_id", 1));
}

static void make_small_roberta(sb_config *config, uint32_t block) {
    make_small(config, block);
    count_from(config, 1);
    config->encoder.types = 1;
    config->encoder.head = (sb_head_config){.pooling = SB_POOL_FIRST};
}

/* GGUF files these two as BERT, without the unused rows. */
const sb_family sb_roberta_family = {
    .name = "roberta",
    .layer_norm = true,
    .pools = true,
    .hf = roberta_hf,
    .hf_prefix = "roberta.",
    .hf_layers = "encoder.layer",
    .hf_defaults = "{\"vocab_size\": 50265, \"type_vocab_size\": 2, " SIZES "}",
    .read_hf = read_roberta_hf,
    .make_small = make_small_roberta,
};

static void make_small_xlm_roberta(sb_config *config, uint32_t block) {
    make_small_roberta(config, block);
    sb_config_classify(config, SB_POOL_FIRST, 1);
    sb_config_add_pooler(config);
}

const sb_family sb_xlm_roberta_family = {
    .name = "xlm-roberta",
    .layer_norm = true,
    .pools = true,
    .hf = roberta_hf,
    .hf_prefix = "roberta.",
    .hf_layers = "encoder.layer",
    .hf_defaults = "{\"vocab_size\": 30522, \"type_vocab_size\": 2, " SIZES "}",
    .read_hf = read_roberta_hf,
    .make_small = make_small_xlm_roberta,
};

/* transformers fixes the padding token and the buckets, whatever the config says. */
static void read_mpnet_hf(sb_keys k, sb_config *config) {
    read_hf(k, config);
    count_from(config, 1);
    config->encoder.types = 0;
    if (sb_key_integer(k, "relative_attention_num_buckets", SB_DISTANCE_BUCKETS) !=
        SB_DISTANCE_BUCKETS)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "relative_attention_num_buckets must be %d",
                  SB_DISTANCE_BUCKETS);
}

static void make_small_mpnet(sb_config *config, uint32_t block) {
    make_small(config, block);
    count_from(config, 1);
    config->encoder.types = 0;
}

const sb_family sb_mpnet_family = {
    .name = "mpnet",
    .layer_norm = true,
    .pools = true,
    .hf = mpnet_hf,
    .hf_prefix = "mpnet.",
    .hf_layers = "encoder.layer",
    .hf_defaults = "{\"vocab_size\": 30527, " SIZES "}",
    .read_hf = read_mpnet_hf,
    .make_small = make_small_mpnet,
};
