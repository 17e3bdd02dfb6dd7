#include "model/keys/recurrent.h"

#include "base/strings.h"
#include "base/util.h"
#include "math/functions.h"
#include "model/keys/gguf.h"
#include "model/keys/hf.h"

#include <math.h>
#include <string.h>

void sb_hf_read_mixers(sb_keys k, sb_config *config, const sb_block *mixer, const char *type,
                       const char *old_type) {
    static const char *const full[] = {"full_attention", "attention", NULL};
    static const char *const indexed[] = {"indexed_attention", "qwen_sparse_attention", NULL};
    uint32_t count = sb_key_count_layers(k, "layer_types", config->layers);
    for (uint32_t i = 0; i < count; i++) {
        const char *given = sb_key_text_at(k, "layer_types", i, "");
        bool recurs = strcmp(given, type) == 0 || (old_type && strcmp(given, old_type) == 0);
        bool slides = config->window && strcmp(given, "sliding_attention") == 0;
        config->layer[i].mixer = recurs ? mixer : &sb_attention_block;
        sb_config_slide(config, i, slides);
        bool attends =
            sb_is_among(given, full) || (config->indexer.heads && sb_is_among(given, indexed));
        if (!recurs && !slides && !attends)
            SB_REFUSE(k, SB_ERR_UNSUPPORTED,
                      "the layer type \"%.64s\" is not supported; these are: %s, full_attention%s",
                      given, type, config->window ? ", sliding_attention" : "");
    }
}

void sb_hf_read_step_limits(sb_keys k, sb_config *config, const char *name) {
    if (sb_key_count(k, name) != 2 && sb_key_has(k, name))
        SB_REFUSE(k, SB_ERR_FORMAT, "%s must be two numbers", name);
    config->recurrent.least_step = sb_key_real_at(k, name, 0, 0);
    config->recurrent.most_step = sb_key_real_at(k, name, 1, INFINITY);
}

void sb_hf_require_silu(sb_keys k, const char *name) {
    if (sb_hf_activation(k, name, "silu") != SB_ACTIVATION_SILU)
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "the %s of a model with recurrent layers may only be silu",
                  name);
}

void sb_refuse_flag(sb_keys k, const char *name) {
    if (sb_key_flag(k, name, false))
        SB_REFUSE(k, SB_ERR_UNSUPPORTED, "%s%s is not supported in this family", k.file->prefix,
                  name);
}

void sb_gguf_read_mixers(sb_keys k, sb_config *config, const sb_block *mixer) {
    sb_key_required(k, "attention.head_count_kv");
    for (uint32_t i = 0; i < SB_MAX_LAYERS; i++)
        if (config->layer[i].kv_heads == 0)
            config->layer[i].mixer = mixer;
}

void sb_gguf_read_scan(sb_keys k, sb_config *config) {
    sb_scan_shape *scan = &config->recurrent.scan;
    config->recurrent.taps = sb_key_size(k, "ssm.conv_kernel");
    scan->heads = sb_key_size(k, "ssm.time_step_rank");
    scan->groups = sb_key_size(k, "ssm.group_count");
    scan->key_size = sb_key_size(k, "ssm.state_size");
    scan->value_size = sb_key_size(k, "ssm.inner_size") / SB_MAX(scan->heads, 1);
}

void sb_gguf_read_mamba(sb_keys k, sb_config *config) {
    sb_gguf_read_scan(k, config);
    sb_gguf_read_mixers(k, config, &sb_mamba_block);
    config->recurrent.most_step = INFINITY;
    for (uint32_t i = 0; i < config->layers && i < SB_MAX_LAYERS; i++)
        if (sb_gguf_layer_has(k, i, "ssm_conv1d.bias"))
            config->biased[SB_PART_CONVOLUTION] = true;
}

float sb_rate_from_log(float a_log) {
    return (float)-sb_exp_f64((double)a_log);
}

float sb_checked_rate(float rate) {
    return rate <= 0 ? rate : NAN;
}
