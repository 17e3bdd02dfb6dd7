/* Golden cases for architectures, their options, weight types and conversions. The loops and
 * switches here take in a new one of any kind, which then fails until it has a digest. */
#include "base/error.h"
#include "base/util.h"
#include "selftest/golden.h"

#include <stdio.h>

enum {
    SHORT_PROMPT = 11,
    WINDOW_PROMPT = 83,   /* past every small model's sliding window */
    EXAMPLE_PROMPT = 261, /* two splits of attention */
    NAME_SIZE = 64,
};

static sb_request scored_request(const sb_golden *self, size_t prompt_count) {
    sb_request request = sb_golden_greedy(self, prompt_count, 4);
    request.prompt_logprobs = 0;
    request.score_from = (uint32_t)prompt_count - 8;
    return request;
}

static sb_status run_model(sb_golden *self, sb_arch arch, sb_type type, size_t prompt_count) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s-%s%s", sb_arch_name(arch), sb_type_describe(type)->name,
             prompt_count == SB_GOLDEN_PROMPT ? "-long" : "");
    sb_config config = sb_config_small(arch, type);
    SB_TRY(sb_golden_use_model(self, &config, type, SB_DTYPE_AUTO));
    return sb_golden_run(self, name, SB_GOLDEN_EVENTS, scored_request(self, prompt_count));
}

/* Of the model that is in use. */
static sb_status run_fingerprint(sb_golden *self, sb_arch arch) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s-fingerprint", sb_arch_name(arch));
    return sb_golden_run(self, name, SB_GOLDEN_FINGERPRINT, sb_golden_greedy(self, 1, 1));
}

static sb_status run_architectures_and_types(sb_golden *self) {
    for (sb_arch arch = 0; arch < SB_DECODER_ARCH_COUNT; arch++) {
        SB_TRY(run_model(self, arch, SB_TYPE_BF16, WINDOW_PROMPT));
        SB_TRY(run_model(self, arch, SB_TYPE_F32, SHORT_PROMPT));
        SB_TRY(run_model(self, arch, SB_TYPE_Q8_0, SHORT_PROMPT));
        SB_TRY(run_fingerprint(self, arch));
    }
    for (sb_type type = 0; type < SB_TYPE_COUNT; type++) {
        if (type != SB_TYPE_BF16 && type != SB_TYPE_F32 && type != SB_TYPE_Q8_0)
            SB_TRY(run_model(self, SB_ARCH_QWEN3, type, SHORT_PROMPT));
    }
    SB_TRY(run_model(self, SB_ARCH_QWEN3_MOE, SB_TYPE_Q4_K, SHORT_PROMPT));
    return run_model(self, SB_ARCH_LLAMA, SB_TYPE_Q8_0, SB_GOLDEN_PROMPT);
}

/* Smaller than small, for cases in which the sizes do not matter. */
static sb_config narrow_config(sb_arch arch) {
    sb_config config = sb_config_small(arch, SB_TYPE_F32);
    config.max_context = 512;
    config.hidden_size = config.mlp_size = 32;
    config.head_size = 16;
    config.heads = 2;
    config.kv_heads = arch == SB_ARCH_GPT2 ? 2 : 1;
    return config;
}

static sb_status run_option(sb_golden *self, const char *name, const sb_config *config) {
    SB_TRY(sb_golden_use_model(self, config, SB_TYPE_F32, SB_DTYPE_AUTO));
    return sb_golden_run(self, name, SB_GOLDEN_EVENTS_AND_FINGERPRINT,
                         scored_request(self, SHORT_PROMPT));
}

static const char *rope_case_name(sb_rope_scaling scaling) {
    switch (scaling) {
    case SB_ROPE_UNSCALED:
        return "rope-unscaled";
    case SB_ROPE_LINEAR:
        return "rope-linear";
    case SB_ROPE_LLAMA3:
        return "rope-llama3";
    case SB_ROPE_YARN:
        return "rope-yarn-untruncated";
    case SB_ROPE_LONG:
        return "rope-long-magnitude";
    }
    return NULL;
}

static sb_status run_ropes(sb_golden *self) {
    sb_config config = narrow_config(SB_ARCH_LLAMA);
    sb_rope_config *rope = &config.ropes[SB_FULL_ROPE];
    *rope = (sb_rope_config){.theta = 700,
                             .factor = 2.5f,
                             .original_context = 300,
                             .low_factor = 1.5f,
                             .high_factor = 9,
                             .beta_fast = 20,
                             .beta_slow = 1.5f,
                             .magnitude = 1.25f};
    for (; rope_case_name(rope->scaling); rope->scaling++)
        SB_TRY(run_option(self, rope_case_name(rope->scaling), &config));
    *rope = (sb_rope_config){
        .theta = 700, .divisor_count = 8, .divisors = {1, 1, 1.25f, 2.5f, 3, 7, 8, 8}};
    return run_option(self, "rope-divisors", &config);
}

/* What the small models leave out. */
static sb_status run_options(sb_golden *self) {
    sb_config config = narrow_config(SB_ARCH_GPT2);
    config.tied = false;
    config.scale_by_layer = true;
    config.activation = SB_ACTIVATION_RELU;
    SB_TRY(run_option(self, "gpt2-untied-relu-scaled-by-layer", &config));

    config = narrow_config(SB_ARCH_LLAMA);
    sb_config_set_biases(&config, true, true, true);
    config.activation = SB_ACTIVATION_GELU_ERF;
    SB_TRY(run_option(self, "llama-biases-gelu-erf", &config));

    config = narrow_config(SB_ARCH_QWEN3_MOE);
    sb_config_use_experts(&config, 0, false);
    config.experts.routing.renormalise = false;
    SB_TRY(run_option(self, "qwen3_moe-dense-layer-unnormalised", &config));

    config = narrow_config(SB_ARCH_GEMMA3);
    SB_TRY(sb_golden_use_model(self, &config, SB_TYPE_Q8_0, SB_DTYPE_AUTO));
    return sb_golden_run(self, "gemma3_text-window-across-splits", SB_GOLDEN_EVENTS_AND_FINGERPRINT,
                         scored_request(self, EXAMPLE_PROMPT));
}

static const char *dtype_name(sb_dtype dtype) {
    switch (dtype) {
    case SB_DTYPE_AUTO:
        return "auto";
    case SB_DTYPE_F32:
        return "f32";
    case SB_DTYPE_BF16:
        return "bf16";
    case SB_DTYPE_Q8_0:
        return "q8_0";
    }
    return NULL;
}

/* The fingerprint covers every converted weight, so one token is enough. */
static sb_status run_conversion(sb_golden *self, sb_type stored, sb_dtype dtype) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s-as-%s", sb_type_describe(stored)->name, dtype_name(dtype));
    uint32_t block = sb_type_describe(stored)->block_elements;
    sb_config config = narrow_config(SB_ARCH_QWEN3);
    config.layers = 1;
    config.hidden_size = SB_MAX(block, 32);
    config.heads = config.hidden_size / config.head_size;
    config.mlp_size = SB_MAX(block, 19); /* rows of 19 are kept as stored under q8_0 */
    SB_TRY(sb_golden_use_model(self, &config, stored, dtype));
    return sb_golden_run(self, name, SB_GOLDEN_EVENTS_AND_FINGERPRINT,
                         sb_golden_greedy(self, 1, 1));
}

/* A conversion goes by way of f32, so each type meets that, and a few meet every dtype. */
static sb_status run_conversions(sb_golden *self) {
    static const sb_type samples[] = {SB_TYPE_F32, SB_TYPE_F16, SB_TYPE_BF16, SB_TYPE_Q8_0,
                                      SB_TYPE_Q5_1};
    for (sb_type type = 0; type < SB_TYPE_COUNT; type++)
        SB_TRY(run_conversion(self, type, SB_DTYPE_F32));
    for (sb_dtype dtype = SB_DTYPE_BF16; dtype_name(dtype); dtype++) {
        for (size_t i = 0; i < SB_COUNT(samples); i++)
            SB_TRY(run_conversion(self, samples[i], dtype));
    }
    return SB_OK;
}

/* The worked example of docs/spec/numerics.md. */
static sb_status run_examples(sb_golden *self) {
    sb_config config = narrow_config(SB_ARCH_LLAMA);
    config.mlp_size = 288;
    config.attention_scale = 0.25f;
    config.ropes[SB_FULL_ROPE] = (sb_rope_config){.theta = 10000};
    for (sb_dtype dtype = SB_DTYPE_F32; dtype <= SB_DTYPE_Q8_0; dtype++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "example-%s", dtype_name(dtype));
        SB_TRY(sb_golden_use_model(self, &config, SB_TYPE_F32, dtype));
        SB_TRY(sb_golden_run(self, name, SB_GOLDEN_ANSWER_DIGEST,
                             sb_golden_greedy(self, EXAMPLE_PROMPT, 4)));
    }
    return SB_OK;
}

sb_status sb_golden_check_models(sb_golden *self) {
    SB_TRY(run_architectures_and_types(self));
    SB_TRY(run_ropes(self));
    SB_TRY(run_options(self));
    SB_TRY(run_conversions(self));
    return run_examples(self);
}
