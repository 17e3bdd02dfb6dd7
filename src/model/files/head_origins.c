#include "model/files/head_origins.h"

#include "base/strings.h"
#include "base/util.h"

/* A matrix of one row may be stored as a vector. */
static const sb_origin in_gguf[] = {
    {SB_PART_POOLED_DENSE, "cls"},      {SB_PART_POOLED_DENSE, "dense_2"},
    {SB_PART_POOLED_NORM, "cls.norm"},  {SB_PART_POOLED_OUTPUT, "cls.output", .reshaped = true},
    {SB_PART_POOLED_OUTPUT, "dense_3"}, {0},
};

static const sb_origin in_modules[] = {
    {SB_PART_POOLED_DENSE, SB_DENSE_MODULE "linear", .outermost = true},
    {SB_PART_POOLED_NORM, SB_NORM_MODULE "norm", .outermost = true, .plain_gain = true},
    {SB_PART_POOLED_OUTPUT, SB_OUTPUT_MODULE "linear", .outermost = true},
    {0},
};

static uint32_t scored_token(sb_site at, uint32_t output) {
    return at.config->encoder.head.logits[output];
}

static uint32_t vocabulary(sb_site at) {
    return at.config->vocabulary_size;
}

// clang-format off
#define SCORED_ROWS .stored_row = scored_token, .stored_rows = vocabulary
// clang-format on

static const sb_origin in_own_logits[] = {
    {SB_PART_POOLED_OUTPUT, "lm_head", .outermost = true, SCORED_ROWS},
    {0},
};

static const sb_origin in_tied_logits[] = {
    {SB_PART_POOLED_OUTPUT, "lm_head", .outermost = true, SCORED_ROWS},
    {SB_PART_POOLED_OUTPUT, "embed_tokens", SCORED_ROWS},
    {0},
};

static const sb_origin in_decoder[] = {{SB_PART_POOLED_OUTPUT, "score", .outermost = true}, {0}};

const sb_origin *sb_head_origins(const sb_config *config, sb_part part, bool gguf) {
    const sb_family *family = sb_family_of(config->arch);
    if (part < SB_PART_POOLED_DENSE || part > SB_PART_POOLED_OUTPUT)
        return NULL;
    if (gguf)
        return in_gguf;
    if (config->encoder.head.source == SB_HEAD_OF_MODULES)
        return in_modules;
    if (config->encoder.head.source == SB_HEAD_OF_LOGITS)
        return config->tied ? in_tied_logits : in_own_logits;
    return sb_family_has(family, part) ? family->hf : in_decoder;
}

bool sb_is_of_another_head(const sb_config *config, const char *name) {
    static const char *const starts[] = {
        "cls.predictions.", "cls.seq_relationship.", "decoder.", "head.",
        "lm_head.",         "output.weight",         "pooler.",
    };
    for (size_t i = 0; config->encoder.kind != SB_MODEL_GENERATOR && i < SB_COUNT(starts); i++)
        if (sb_string_starts_with(sb_string_of(name), sb_string_of(starts[i])))
            return true;
    return false;
}
