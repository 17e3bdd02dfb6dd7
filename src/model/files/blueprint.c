#include "samebits/blueprint.h"

#include "base/error.h"
#include "base/fpenv.h"
#include "base/model_folder.h"
#include "model/files/configs.h"
#include "model/rope.h"

#include <assert.h>

static_assert((int)SB_BLUEPRINT_LAYERS == (int)SB_MAX_LAYERS, "every layer has a window");
static_assert(SB_BLUEPRINT_FREQUENCIES == SB_MAX_HEAD_SIZE / 2, "every pair has a frequency");

static void describe_rope(const sb_config *config, bool sliding, sb_blueprint_rope *out) {
    const sb_rope_config *rope = sb_config_rope(config, sliding);
    if (!rope)
        return;
    sb_rope_frequencies(rope, config->head_size, out->frequencies);
    out->magnitude = sb_rope_magnitude(rope);
}

static sb_status describe(json_t *json, sb_blueprint *blueprint, sb_error *error) {
    sb_config config;
    SB_TRY(sb_config_from_hf(json, &config, error));
    SB_TRY(sb_config_check(&config, error));
    if (config.arch != SB_ARCH_LLAMA && config.arch != SB_ARCH_MISTRAL &&
        config.arch != SB_ARCH_QWEN2 && config.arch != SB_ARCH_QWEN3)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "the architecture \"%s\" is not a dense Llama-style one; these are: llama, "
                       "mistral, qwen2, qwen3",
                       sb_arch_name(config.arch));
    *blueprint = (sb_blueprint){
        .architecture = sb_arch_name(config.arch),
        .vocabulary_size = config.vocabulary_size,
        .layers = config.layers,
        .hidden_size = config.hidden_size,
        .mlp_size = config.mlp_size,
        .heads = config.heads,
        .kv_heads = config.kv_heads,
        .head_size = config.head_size,
        .tied = config.tied,
        .qkv_bias = config.qkv_bias,
        .attention_output_bias = config.attention_output_bias,
        .mlp_bias = config.mlp_bias,
        .normalises_heads = config.arch == SB_ARCH_QWEN3,
        .activation = config.activation,
        .norm_epsilon = config.norm_epsilon,
        .attention_scale = config.attention_scale,
    };
    for (uint32_t i = 0; i < config.layers; i++)
        blueprint->windows[i] = config.layer[i].sliding ? config.window : 0;
    describe_rope(&config, false, &blueprint->rope);
    describe_rope(&config, true, &blueprint->sliding_rope);
    return SB_OK;
}

sb_status sb_blueprint_read(const char *path, sb_blueprint *blueprint, sb_error *error) {
    if (!path)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the config's path is NULL");
    sb_fpenv saved = sb_fpenv_enter();
    json_t *json;
    sb_status status = sb_json_read_file(path, &json, error);
    if (status == SB_OK) {
        status = describe(json, blueprint, error);
        json_decref(json);
        if (status != SB_OK)
            sb_error_prefix(error, "%s", path);
    }
    sb_fpenv_leave(saved);
    return status;
}

sb_status sb_model_check_file(const char *folder, const char *name, sb_error *error) {
    if (!folder || !name)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the folder or the file's name is NULL");
    char *path;
    SB_TRY(sb_model_folder_require(folder, name, &path, error));
    sb_free(path);
    return SB_OK;
}
