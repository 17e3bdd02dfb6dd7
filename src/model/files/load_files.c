#include "base/alloc.h"
#include "base/file.h"
#include "base/fpenv.h"
#include "base/model_folder.h"
#include "base/util.h"
#include "format/mxfp4_pairs.h"
#include "model/files/configs.h"
#include "model/files/file_source.h"
#include "model/files/modules.h"
#include "samebits/blueprint.h"

typedef struct {
    sb_catalogue catalogue;
    sb_config config;
    sb_prompts prompts;
} model_files;

static void free_files(model_files *files) {
    sb_catalogue_free(&files->catalogue);
    sb_arena_free(&files->prompts.memory);
}

/* With these keys, transformers takes the config or the weights from other files. */
static sb_status refuse_other_files(const json_t *config, sb_error *error) {
    if (json_array_size(json_object_get(config, "configuration_files")))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "configuration_files is not supported: use the file that is meant as "
                       "config.json");
    const json_t *weights = sb_json_member(config, "transformers_weights");
    if (weights && !sb_json_is_text(weights, "model.safetensors") &&
        !sb_json_is_text(weights, "model.safetensors.index.json"))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "transformers_weights may name only model.safetensors or "
                       "model.safetensors.index.json: rename the file that it names");
    return SB_OK;
}

static sb_status read_config_json(const char *path, sb_config *config, sb_error *error) {
    json_t *json;
    SB_TRY(sb_json_read_file(path, &json, error));
    sb_status status = refuse_other_files(json, error);
    if (status == SB_OK)
        status = sb_config_from_hf(json, config, error);
    json_decref(json);
    return sb_error_in(path, status, error);
}

static sb_status read_folder_config(const char *folder, sb_config *config, sb_error *error) {
    char *path;
    SB_TRY(sb_model_folder_require_config(folder, &path, error));
    sb_status status = read_config_json(path, config, error);
    sb_free(path);
    return status;
}

static sb_status open_folder(const char *folder, model_files *files, sb_error *error) {
    SB_TRY(read_folder_config(folder, &files->config, error));
    SB_TRY(sb_catalogue_read_safetensors(&files->catalogue, folder, error));
    return sb_modules_read(folder, &files->config, &files->prompts, &files->catalogue, error);
}

static sb_status read_pair_template(const sb_gguf *gguf, sb_prompts *prompts, sb_error *error) {
    sb_string template = {0};
    SB_TRY(sb_gguf_get_string(gguf, "tokenizer.chat_template.rerank", &template, error));
    if (!template.bytes)
        return SB_OK;
    prompts->pair_template = sb_arena_strndup(&prompts->memory, template.bytes, template.length);
    return prompts->pair_template ? SB_OK : SB_FAIL_NOMEM(error);
}

/* Without all the tensors, only the architecture and these tensors' types can be judged. */
static sb_status read_gguf_config(const sb_gguf *gguf, model_files *files, sb_error *error) {
    if (!files->catalogue.incomplete)
        return sb_config_from_gguf(gguf, &files->catalogue, &files->config, error);
    SB_TRY(sb_arch_of_gguf(gguf, &files->config.arch, error));
    return sb_gguf_check_types(&files->catalogue, error);
}

static sb_status open_gguf(const char *path, model_files *files, sb_error *error) {
    sb_gguf *gguf;
    SB_TRY(sb_gguf_open(path, &gguf, error));
    sb_status status = sb_catalogue_read_gguf(&files->catalogue, path, gguf, error);
    if (status == SB_OK)
        status = sb_error_in(path, read_gguf_config(gguf, files, error), error);
    if (status == SB_OK && files->config.encoder.kind == SB_MODEL_RERANKER)
        status = sb_error_in(path, read_pair_template(gguf, &files->prompts, error), error);
    sb_gguf_free(gguf);
    return status;
}

/* YaRN is switched on by adding it to a config, whose stated context then stays as it was. */
static void extend_context_for_yarn(sb_config *config) {
    const sb_rope_config *rope = &config->ropes[SB_FULL_ROPE];
    double extended = rope->original_context * (double)rope->factor;
    if (rope->scaling == SB_ROPE_YARN && extended > config->max_context)
        config->max_context = (uint32_t)SB_MIN(extended, SB_MAX_CONTEXT);
}

static sb_status build(model_files *files, bool gguf, const sb_model_options *options,
                       sb_model **out, sb_error *error) {
    extend_context_for_yarn(&files->config);
    SB_TRY(sb_mxfp4_pairs_join(&files->catalogue, error));
    sb_file_source source;
    SB_TRY(sb_file_source_start(&source, &files->catalogue, gguf, &files->config, error));
    SB_TRY(sb_model_from_source(&files->config, &source.base, options, out, error));
    sb_model_take_prompts(*out, &files->prompts);
    return SB_OK;
}

static sb_status load(const char *path, model_files *files, const sb_model_options *options,
                      sb_model **out, sb_error *error) {
    bool gguf = !sb_path_is_folder(path);
    if (!gguf && !(options && options->without_adapter))
        SB_TRY(sb_model_folder_refuse_adapter(path, error));
    SB_TRY(gguf ? open_gguf(path, files, error) : open_folder(path, files, error));
    return sb_error_in(path, build(files, gguf, options, out, error), error);
}

sb_status sb_model_load(const char *path, const sb_model_options *options, sb_model **out,
                        sb_error *error) {
    *out = NULL;
    if (!path)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the model's path is NULL");
    model_files files = {0};
    sb_fpenv saved = sb_fpenv_enter();
    sb_status status = load(path, &files, options, out, error);
    sb_fpenv_leave(saved);
    free_files(&files);
    return status;
}

static sb_status check_gguf_tensors(model_files *files, sb_error *error) {
    SB_TRY(sb_config_check(&files->config, error));
    sb_file_source source;
    SB_TRY(sb_file_source_start(&source, &files->catalogue, true, &files->config, error));
    sb_weight *weights;
    size_t count;
    SB_TRY(sb_weights_list(&files->config, &weights, &count, error));
    sb_status status = SB_OK;
    for (size_t i = 0; status == SB_OK && i < count; i++)
        status = source.base.select(&source.base, &weights[i], &(sb_source_tensor){0}, error);
    sb_free(weights);
    return status == SB_OK ? source.base.check_all_selected(&source.base, error) : status;
}

static sb_status check(const char *path, model_files *files, sb_error *error) {
    if (sb_path_is_folder(path)) {
        SB_TRY(read_folder_config(path, &files->config, error));
        SB_TRY(sb_modules_read(path, &files->config, &files->prompts, NULL, error));
        return sb_error_in(path, sb_config_check(&files->config, error), error);
    }
    SB_TRY(open_gguf(path, files, error));
    return files->catalogue.incomplete ? SB_OK
                                       : sb_error_in(path, check_gguf_tensors(files, error), error);
}

sb_status sb_model_check(const char *path, sb_error *error) {
    if (!path)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the model's path is NULL");
    model_files files = {.catalogue.header_only = true};
    sb_fpenv saved = sb_fpenv_enter();
    sb_status status = check(path, &files, error);
    sb_fpenv_leave(saved);
    free_files(&files);
    return status;
}

static sb_status parse_config(const char *text, size_t length, sb_config *config, sb_error *error) {
    json_t *json;
    sb_status status = sb_json_parse(text, length, &json, error);
    if (status == SB_OK) {
        status = sb_config_from_hf(json, config, error);
        json_decref(json);
    }
    return sb_error_in("the config", status, error);
}

sb_status sb_model_from_tensors(const char *config, size_t config_length,
                                const sb_named_tensor *tensors, size_t tensor_count,
                                const sb_model_options *options, sb_model **out, sb_error *error) {
    *out = NULL;
    if (!config)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the config is NULL");
    model_files files = {0};
    sb_fpenv saved = sb_fpenv_enter();
    sb_status status = parse_config(config, config_length, &files.config, error);
    if (status == SB_OK)
        status = sb_catalogue_list_tensors(&files.catalogue, tensors, tensor_count, error);
    if (status == SB_OK)
        status = build(&files, false, options, out, error);
    sb_fpenv_leave(saved);
    free_files(&files);
    return status;
}
