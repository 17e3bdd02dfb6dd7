#include "samebits/blueprint.h"

#include "base/error.h"
#include "base/fpenv.h"
#include "base/model_folder.h"
#include "format/catalogue.h"
#include "model/files/configs.h"
#include "model/rope.h"

#include <string.h>

/* Takes both values, and returns NULL without memory. */
static json_t *appended(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

/* The arguments of sb_ops_rope(), or null if no layer uses it. NULL without memory. */
static json_t *describe_rope(const sb_config *config, int index) {
    const sb_rope_config *rope = sb_config_rope(config, index);
    if (!rope)
        return json_null();
    float frequencies[SB_MAX_HEAD_SIZE / 2];
    sb_rope_frequencies(rope, frequencies);
    json_t *list = json_array();
    for (uint32_t i = 0; i < rope->size / 2; i++)
        list = appended(list, json_real((double)frequencies[i]));
    return json_pack("{s:o, s:f}", "frequencies", list, "magnitude",
                     (double)sb_rope_magnitude(rope));
}

static sb_status describe(json_t *json, sb_buffer *out, sb_error *error) {
    sb_config config;
    SB_TRY(sb_config_from_hf(json, &config, error));
    SB_TRY(sb_config_check(&config, error));
    if (config.arch != SB_ARCH_LLAMA && config.arch != SB_ARCH_MISTRAL &&
        config.arch != SB_ARCH_QWEN2 && config.arch != SB_ARCH_QWEN3)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "the architecture \"%s\" is not one that CausalLM runs; these are: llama, "
                       "mistral, qwen2, qwen3",
                       sb_arch_name(config.arch));
    if (json_object_get(json, "text_config"))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "CausalLM runs no multimodal model, which has a text_config");
    json_t *windows = json_array();
    for (uint32_t i = 0; i < config.layers; i++)
        windows = appended(windows, json_integer(config.layer[i].sliding ? config.window : 0));
    // clang-format off
    json_t *blueprint = json_pack(
        "{si si si si si si si sb sb sb sb sb sf sf so so so}",
        "vocabulary_size", config.vocabulary_size, "hidden_size", config.hidden_size,
        "mlp_size", config.mlp_size, "heads", config.heads, "kv_heads", config.kv_heads,
        "head_size", config.head_size, "activation", config.activation, "tied", config.tied,
        "qkv_bias", config.biased[SB_PART_Q],
        "attention_output_bias", config.biased[SB_PART_MIXER_OUTPUT],
        "mlp_bias", config.biased[SB_PART_UP],
        "normalises_heads", config.arch == SB_ARCH_QWEN3,
        "norm_epsilon", (double)config.norm_epsilon,
        "attention_scale", (double)config.attention_scale, "windows", windows,
        "rope", describe_rope(&config, SB_FULL_ROPE),
        "sliding_rope", describe_rope(&config, SB_SLIDING_ROPE));
    // clang-format on
    if (!blueprint)
        return SB_FAIL_NOMEM(error);
    sb_json_write(out, blueprint, NULL);
    json_decref(blueprint);
    return SB_OK;
}

sb_status sb_blueprint_read(const char *path, char **blueprint, size_t *length, sb_error *error) {
    if (!path)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the config's path is NULL");
    sb_fpenv saved = sb_fpenv_enter();
    json_t *json;
    sb_buffer out = {0};
    sb_status status = sb_json_read_file(path, &json, error);
    if (status == SB_OK) {
        status = sb_error_in(path, describe(json, &out, error), error);
        json_decref(json);
    }
    sb_fpenv_leave(saved);
    return status == SB_OK ? sb_buffer_take(&out, blueprint, length, error) : status;
}

sb_status sb_model_list_weights(const char *folder, char **paths, size_t *length, sb_error *error) {
    SB_TRY(sb_model_folder_refuse_adapter(folder, error));
    sb_catalogue catalogue = {0};
    sb_buffer out = {0};
    sb_status status = sb_catalogue_read_safetensors(&catalogue, folder, error);
    for (size_t i = 0; status == SB_OK && i < catalogue.file_count; i++)
        sb_buffer_append(&out, catalogue.files[i].path, strlen(catalogue.files[i].path) + 1);
    sb_catalogue_free(&catalogue);
    return status == SB_OK ? sb_buffer_take(&out, paths, length, error) : status;
}

sb_status sb_model_check_file(const char *folder, const char *name, sb_error *error) {
    if (!folder || !name)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the folder or the file's name is NULL");
    char *path;
    SB_TRY(sb_model_folder_require(folder, name, &path, error));
    sb_free(path);
    return SB_OK;
}
