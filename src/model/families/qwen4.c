/* Qwen4 and Qwen3.8-Flash-Next: Qwen3.5 with several residual streams in place of its norms, an
 * indexer for attention and, where there are experts, n-gram embeddings. */
#include "model/families/qwen3_5.h"

#include "base/random.h"

#include <assert.h>
#include <string.h>

// clang-format off
#define HF_READ(kind, module)                                            \
    {SB_PART_##kind##_NORM, module ".hc_norm"},                          \
    {SB_PART_##kind##_DOWN, module ".input_mix_weight_down"},            \
    {SB_PART_##kind##_UP, module ".input_mix_weight_up"}

#define HF_COMMON                                                        \
    {SB_PART_EMBEDDINGS, "embed_tokens"},                                \
    {SB_PART_HEAD, "lm_head"},                                           \
    HF_READ(READ, "hyper_connection_mixer"),                             \
    HF_READ(MIXER_READ, "attn_hyper_connection"),                        \
    HF_READ(MLP_READ, "mlp_hyper_connection"),                           \
    {SB_PART_MIXER_SHARES, "attn_hyper_connection.block_inject_weight"}, \
    {SB_PART_MLP_SHARES, "mlp_hyper_connection.block_inject_weight"},    \
    {SB_PART_INDEX_Q, "self_attn.indexer.index_qk_proj"},                \
    {SB_PART_INDEX_K, "self_attn.indexer.index_qk_proj"},                \
    {SB_PART_INDEX_Q_NORM, "self_attn.indexer.q_layernorm"},             \
    {SB_PART_INDEX_K_NORM, "self_attn.indexer.k_layernorm"},             \
    SB_QWEN3_5_HF_MIXERS
// clang-format on

static const sb_origin dense_hf[] = {HF_COMMON, SB_USUAL_MLP, {0}};

static const sb_origin moe_hf[] = {
    HF_COMMON,
    SB_QWEN3_5_HF_EXPERTS,
    {SB_PART_NGRAM_EMBEDDINGS, "ple.ple_embedding.ngram_embedding.shard_#"},
    {SB_PART_NGRAM_EMBEDDINGS, "ple.ple_embedding.ngram_embedding", .band = sb_ngrams_shard_rows},
    {SB_PART_NGRAM_KEY, "ple.key_proj"},
    {SB_PART_NGRAM_VALUE, "ple.value_proj"},
    {SB_PART_NGRAM_KEY_NORM, "ple.norm_key"},
    {SB_PART_NGRAM_QUERY_NORM, "ple.norm_query"},
    {SB_PART_NGRAM_VALUE_NORM, "ple.norm_conv"},
    {SB_PART_NGRAM_CONVOLUTION, "ple.conv1d", .reshaped = true},
    {0},
};

static const sb_origin gguf[] = {
    SB_QWEN3_5_GGUF,
    {SB_PART_MIXER_READ_DOWN, "hc_attn_down"},
    {SB_PART_MIXER_SHARES, "hc_attn_inject"},
    {SB_PART_MLP_READ_DOWN, "hc_ffn_down"},
    {SB_PART_MLP_SHARES, "hc_ffn_inject"},
    {SB_PART_MIXER_READ_DOWN, "hc_attn_down_inject"},
    {SB_PART_MIXER_SHARES, "hc_attn_down_inject"},
    {SB_PART_MLP_READ_DOWN, "hc_ffn_down_inject"},
    {SB_PART_MLP_SHARES, "hc_ffn_down_inject"},
    {SB_PART_NGRAM_EMBEDDINGS, "per_layer_token_embd", .outside = true,
     .band = sb_ngrams_shard_rows},
    {0},
};

/* transformers saves the constants of the hash. */
static size_t derive_buffer(sb_site at, const char *name, uint64_t values[SB_MOST_DERIVED]) {
    static_assert((int)SB_MOST_NGRAM_HEADS <= (int)SB_MOST_DERIVED, "room for every head");
    const sb_ngram_hash *hash = &at.config->ngrams.hash;
    if (!sb_has_ngrams(at))
        return 0;
    if (strcmp(name, "ple.ple_embedding.layer_multipliers") == 0) {
        memcpy(values, hash->multipliers, sizeof hash->multipliers);
        return hash->longest;
    }
    bool offsets = strcmp(name, "ple.ple_embedding.ngram_heads_offsets") == 0;
    if (!offsets && strcmp(name, "ple.ple_embedding.ngram_heads_vocab_sizes") != 0)
        return 0;
    for (size_t i = 0; i < sb_ngram_heads(hash); i++)
        values[i] = offsets ? hash->first_rows[i] : hash->row_counts[i];
    return sb_ngram_heads(hash);
}

static void set_indexer(sb_keys k, sb_config *config, sb_indexer_config indexer, uint32_t budget) {
    uint32_t ratio = indexer.budget.group_size;
    if (!indexer.heads || !ratio || budget % ratio)
        SB_REFUSE(k, SB_ERR_FORMAT,
                  "the indexer needs heads, and a compression ratio that divides its budget");
    config->indexer = indexer;
    config->indexer.budget.chosen = budget / SB_MAX(ratio, 1);
}

static void read_common_hf(sb_keys k, sb_config *config) {
    sb_indexer_config indexer = {.heads = sb_key_size(k, "indexer_n_heads"),
                                 .head_size = sb_key_size(k, "indexer_head_dim"),
                                 .budget.group_size = sb_key_size(k, "indexer_compress_ratio")};
    set_indexer(k, config, indexer, sb_key_size(k, "indexer_budget"));
    if (sb_key_integer(k, "indexer_kv_heads", 1) != 1)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "indexer_kv_heads must be 1");
    sb_qwen3_5_read_hf(k, config, 1);
    config->streams.count = sb_key_integer(k, "hc_count", 4);
    config->streams.rank = sb_key_integer(k, "hc_lowrank", 320);
    config->recurrent.sigmoid_gate = strcmp(sb_key_text(k, "output_gate_type", ""), "sigmoid") == 0;
    if (!config->recurrent.sigmoid_gate)
        sb_hf_require_silu(k, "output_gate_type");
}

/* Returns whether the model has n-gram embeddings whose heads fit the hash's tables. */
static bool start_ngrams(sb_keys k, sb_config *config, const char *layers, uint32_t first_layer,
                         sb_ngram_hash hash) {
    if (sb_key_count(k, layers) == 0)
        return false;
    config->ngrams.layer = sb_key_integer_at(k, layers, 0, 0) - first_layer;
    if (sb_key_count(k, layers) > 1 || config->ngrams.layer >= config->layers)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "%s%s may name only one of the model's layers",
                  k.file->prefix, layers);
    if (hash.longest < 2 || hash.longest > SB_LONGEST_NGRAM || hash.heads_per_length < 1 ||
        hash.heads_per_length > SB_MOST_NGRAM_HEADS / (hash.longest - 1))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "ngram_size must be from 2 to %d, and heads_per_ngram give 1 to %d heads in all",
                  SB_LONGEST_NGRAM, SB_MOST_NGRAM_HEADS);
    config->ngrams.hash = hash;
    return k.file->status == SB_OK;
}

static uint64_t first_prime_from(uint64_t number) {
    number = SB_MAX(number, 2);
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) {
            number++;
            divisor = 1;
        }
    }
    return number;
}

/* The multipliers are odd, and too small for a product to pass 63 bits. The heads' sizes are
 * consecutive primes. Returns the rows of all heads together. */
static uint64_t derive_hash(sb_ngram_hash *hash, uint32_t vocabulary, uint64_t seed,
                            uint64_t least_rows) {
    uint64_t bound = (uint64_t)INT64_MAX / SB_MAX(vocabulary, 1) / 2, rows = 0;
    sb_random_next(&seed); /* transformers starts at the second number */
    for (size_t i = 0; i < hash->longest; i++)
        hash->multipliers[i] = 2 * (sb_random_next(&seed) % bound) + 1;
    for (size_t i = 0; i < sb_ngram_heads(hash); i++) {
        uint64_t prime = first_prime_from(least_rows);
        hash->first_rows[i] = (uint32_t)rows;
        hash->row_counts[i] = (uint32_t)prime;
        rows += prime;
        least_rows = prime + 1;
    }
    return rows;
}

static void read_ngrams_hf(sb_keys k, sb_config *config) {
    sb_ngrams_config *ngrams = &config->ngrams;
    sb_ngram_hash sizes = {sb_key_integer(k, "ngram_size", 3),
                           sb_key_integer(k, "heads_per_ngram", 8)};
    if (!start_ngrams(k, config, "ple_layer_ids", 1, sizes))
        return;
    ngrams->hash.end_token = sb_key_integer_at(k, sb_key_required(k, "eos_token_id"), 0, 0);
    ngrams->taps = sb_key_integer(k, "ple_conv_kernel_size", 4);
    ngrams->head_size =
        sb_key_integer(k, "ple_embed_dim", config->hidden_size) / sb_ngram_heads(&sizes);
    uint64_t rows =
        derive_hash(&ngrams->hash, config->vocabulary_size, sb_key_integer(k, "seed", 1234),
                    sb_key_integer(k, "ngram_vocab_size_base", 20000000));
    uint32_t unit = sb_key_integer(k, "make_ngram_vocab_size_divisible_by", 128);
    rows = sb_round_up(rows, SB_MAX(unit, 1));
    if (rows > INT32_MAX)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                  "ngram_vocab_size_base gives a table of 2^31 rows or more");
    ngrams->table_rows = (uint32_t)rows;
    /* A table whose shards would differ in size loads only from one tensor. */
    uint32_t shards = sb_key_integer(k, "split_ngram_parts", 512);
    ngrams->shards = shards && rows % shards == 0 ? shards : 1;
}

static void read_moe_hf(sb_keys k, sb_config *config) {
    read_common_hf(k, config);
    sb_qwen3_5_read_experts(k, config);
    config->experts.routing.renormalise = sb_key_flag(k, "norm_topk_prob", true);
    read_ngrams_hf(k, config);
}

static void read_ngrams_gguf(sb_keys k, sb_config *config) {
    sb_ngrams_config *ngrams = &config->ngrams;
    sb_ngram_hash sizes = {sb_key_integer(k, "ple.ngram_size", 0),
                           sb_key_integer(k, "ple.heads_per_ngram", 0)};
    if (!start_ngrams(k, config, "ple.layers", 0, sizes))
        return;
    sb_ngram_hash *hash = &ngrams->hash;
    hash->end_token = sb_key_size(k, "ple.eos_token_id");
    ngrams->taps = sb_key_size(k, "ple.conv_kernel");
    ngrams->head_size = sb_key_size(k, "embedding_length_per_layer_input");
    ngrams->table_rows = k.file->count_rows(k.file, "per_layer_token_embd.weight");
    ngrams->shards = 1;
    for (size_t i = 0; i < hash->longest; i++)
        hash->multipliers[i] = sb_key_wide_at(k, sb_key_required(k, "ple.layer_multipliers"), i);
    for (size_t i = 0; i < sb_ngram_heads(hash); i++) {
        hash->first_rows[i] = sb_key_integer_at(k, sb_key_required(k, "ple.head_offsets"), i, 0);
        hash->row_counts[i] =
            sb_key_integer_at(k, sb_key_required(k, "ple.head_vocab_sizes"), i, 0);
    }
}

static void read_gguf(sb_keys k, sb_config *config) {
    const char *ratios = sb_key_required(k, "attention.compress_ratios");
    sb_qwen3_5_read_moe_gguf(k, config);
    config->streams.count = sb_key_size(k, "hyper_connection.count");
    config->streams.rank = sb_key_size(k, "hyper_connection.low_rank");
    config->recurrent.sigmoid_gate = true;
    sb_indexer_config indexer = {.heads = sb_key_size(k, "attention.indexer.head_count"),
                                 .head_size = sb_key_size(k, "attention.indexer.key_length")};
    for (uint32_t i = 0, seen = 0; i < config->layers && i < SB_MAX_LAYERS; i++) {
        if (config->layer[i].mixer != &sb_attention_block)
            continue;
        uint32_t ratio = sb_key_integer_at(k, ratios, i, 0);
        if (seen++ && ratio != indexer.budget.group_size)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED, "%s%s must be the same in all layers that attend",
                      k.file->prefix, ratios);
        indexer.budget.group_size = ratio;
    }
    set_indexer(k, config, indexer, sb_key_size(k, "attention.indexer.top_k"));
    read_ngrams_gguf(k, config);
}

static void make_small_dense(sb_config *config, uint32_t block) {
    sb_config_make_small_hybrid(config, &sb_delta_block, block);
    config->ropes[SB_FULL_ROPE].size = 6;
    config->streams = (sb_streams_config){.count = 3, .rank = (uint32_t)sb_round_up(13, block)};
    config->indexer = (sb_indexer_config){.heads = 2, .head_size = 10, .budget = {3, .chosen = 91}};
}

static void make_small_moe(sb_config *config, uint32_t block) {
    make_small_dense(config, block);
    sb_qwen3_5_add_small_experts(config, block);
    config->recurrent.sigmoid_gate = true;
    config->indexer.budget = (sb_index_budget){4, .chosen = 11};
}

static void make_small_with_ngrams(sb_config *config, uint32_t block) {
    make_small_moe(config, block);
    config->ngrams =
        (sb_ngrams_config){.layer = 2,
                           .table_rows = 256,
                           .shards = 2,
                           .head_size = (uint32_t)sb_round_up(7, block),
                           .taps = 4,
                           .hash = {.longest = 3, .heads_per_length = 2, .end_token = 5}};
    derive_hash(&config->ngrams.hash, config->vocabulary_size, 1, 50);
}

#define DEFAULTS                                                                                   \
    "{\"max_position_embeddings\": 32768, \"head_dim\": 256, \"num_key_value_heads\": 2"
#define MOE_DEFAULTS                                                                               \
    DEFAULTS ", \"intermediate_size\": 0, \"num_experts\": 512, \"num_experts_per_tok\": 10"
#define INDEXER_DEFAULTS                                                                           \
    ", \"indexer_head_dim\": 256, \"indexer_budget\": 2048, \"indexer_compress_ratio\": 4"

const sb_family sb_qwen4_family = {
    .name = "qwen4_text",
    .wrapper_name = "qwen4",
    .hf = dense_hf,
    .hf_gain_less_one = true,
    .hf_defaults = DEFAULTS INDEXER_DEFAULTS ", \"indexer_n_heads\": 16}",
    .read_hf = read_common_hf,
    .make_small = make_small_dense,
};

const sb_family sb_qwen4_moe_family = {
    .name = "qwen4_moe_text",
    .wrapper_name = "qwen4_moe",
    .hf = moe_hf,
    .hf_gain_less_one = true,
    .derives = derive_buffer,
    .hf_defaults = MOE_DEFAULTS INDEXER_DEFAULTS ", \"indexer_n_heads\": 4}",
    .read_hf = read_moe_hf,
    .make_small = make_small_moe,
};

const sb_family sb_qwen4_exp_family = {
    .name = "qwen4_exp_text",
    .wrapper_name = "qwen4_exp",
    .gguf_name = "qwen4exp",
    .hf = moe_hf,
    .hf_gain_less_one = true,
    .gguf = gguf,
    .derives = derive_buffer,
    .hf_defaults = MOE_DEFAULTS "}",
    .read_hf = read_moe_hf,
    .read_gguf = read_gguf,
    .make_small = make_small_with_ngrams,
};
