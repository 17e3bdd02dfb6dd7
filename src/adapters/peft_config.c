#include "adapters/peft_config.h"

#include "base/strings.h"
#include "base/util.h"
#include "grammar/regex/regex.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { PATTERN_WORK = 1 << 28 };

static bool is_off(const json_t *value) {
    return json_is_null(value) || json_is_false(value) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

static bool is_implemented(const char *key, const json_t *value) {
    static const char *const read[] = {
        "alpha_pattern", "exclude_modules", "layers_to_transform", "lora_alpha", "r",
        "rank_pattern",  "target_modules",  "use_rslora",          NULL,
    };
    /* PEFT sets fan_in_fan_out by the kind of module, and stores the factors alike either way. */
    static const char *const harmless[] = {
        "astra_config",
        "auto_mapping",
        "base_model_name_or_path",
        "corda_config",
        "eva_config",
        "fan_in_fan_out",
        "inference_mode",
        "layers_pattern",
        "loftq_config",
        "lora_dropout",
        "lora_ga_config",
        "megatron_core",
        "peft_version",
        "qalora_group_size",
        "revision",
        "runtime_config",
        "unsloth_training_method",
        NULL,
    };
    /* The other ways to start change the base's weights. */
    static const char *const starts[] = {"eva", "gaussian", "mica", "nora", "orthogonal", NULL};
    if (strcmp(key, "init_lora_weights") == 0)
        return json_is_boolean(value) ||
               (json_is_string(value) && sb_is_among(json_string_value(value), starts));
    return is_off(value) || sb_is_among(key, read) || sb_is_among(key, harmless) ||
           (strcmp(key, "peft_type") == 0 && sb_json_is_text(value, "LORA")) ||
           (strcmp(key, "task_type") == 0 && sb_json_is_text(value, "CAUSAL_LM")) ||
           (strcmp(key, "bias") == 0 && sb_json_is_text(value, "none"));
}

static sb_status refuse_unimplemented(const char *key, const json_t *value, sb_error *error) {
    if (is_implemented(key, value))
        return SB_OK;
    sb_buffer text = {0};
    sb_json_write(&text, value, &(sb_json_style){", ", ": ", .ensure_ascii = true});
    sb_error_set(
        error, SB_ERR_UNSUPPORTED,
        "%.64s is %.96s, which is not supported: only plain LoRA is. If this kind can be merged "
        "into its base, do that with merge_and_unload()",
        key, sb_buffer_text(&text));
    sb_buffer_free(&text);
    return SB_ERR_UNSUPPORTED;
}

/* The names that end with a match, which follows whatever `start` matches. */
static sb_dfa compile(sb_effort *effort, const char *start, const char *pattern) {
    sb_buffer text = {0};
    sb_buffer_printf(&text, "^%s(%s)$", start, pattern);
    if (text.failed)
        sb_effort_out_of_memory(effort);
    sb_dfa dfa = sb_regex_compile(effort, sb_string_of(sb_buffer_text(&text)));
    sb_buffer_free(&text);
    return dfa;
}

static bool matches(const sb_dfa *pattern, sb_string module) {
    return sb_dfa_accepts(&(sb_effort){.work = SIZE_MAX}, pattern, module);
}

static sb_status read_number(const json_t *json, const char *key, const char *patterns_key,
                             sb_peft_number *number, sb_error *error) {
    enum { PEFTS_DEFAULT = 8 };
    json_t *usual = json_object_get(json, key), *patterns = sb_json_member(json, patterns_key);
    if (usual && !json_is_number(usual))
        return SB_FAIL(error, SB_ERR_FORMAT, "%s must be a number", key);
    if (patterns && !json_is_object(patterns))
        return SB_FAIL(error, SB_ERR_FORMAT, "%s must be an object", patterns_key);
    number->usual = usual ? json_number_value(usual) : PEFTS_DEFAULT;
    number->exceptions = sb_alloc(json_object_size(patterns) + 1, sizeof *number->exceptions);
    if (!number->exceptions)
        return SB_FAIL_NOMEM(error);
    sb_effort effort = {.work = PATTERN_WORK};
    const char *pattern;
    json_t *value;
    json_object_foreach (patterns, pattern, value) {
        if (!json_is_number(value))
            return SB_FAIL(error, SB_ERR_FORMAT, "%s must hold numbers", patterns_key);
        number->exceptions[number->count++] = (struct sb_peft_exception){
            compile(&effort, "(.*\\.)?", pattern), json_number_value(value)};
        if (effort.status == SB_ERR_NOMEM)
            return SB_FAIL_NOMEM(error);
        if (!sb_effort_ok(&effort))
            return SB_FAIL(error, SB_ERR_UNSUPPORTED, "%s has the pattern %.96s, but %s",
                           patterns_key, pattern, effort.problem);
    }
    return SB_OK;
}

/* These only confirm what the file's tensors say, so a pattern beyond our dialect is no loss. */
static sb_status read_modules(const json_t *json, const char *key, sb_peft_modules *modules,
                              sb_error *error) {
    const json_t *value = sb_json_member(json, key);
    if (value && !json_is_array(value) && !json_is_string(value))
        return SB_FAIL(error, SB_ERR_FORMAT, "%s must be a list or a pattern", key);
    modules->endings = json_is_array(value) ? value : NULL;
    if (!json_is_string(value) || strcasecmp(json_string_value(value), "all-linear") == 0)
        return SB_OK;
    sb_effort effort = {.work = PATTERN_WORK};
    modules->pattern = compile(&effort, "", json_string_value(value));
    modules->has_pattern = sb_effort_ok(&effort);
    return effort.status == SB_ERR_NOMEM ? SB_FAIL_NOMEM(error) : SB_OK;
}

sb_status sb_peft_config_read(sb_peft_config *config, json_t *json, sb_error *error) {
    config->json = json;
    const json_t *type = sb_json_member(json, "peft_type");
    if (!type)
        return SB_FAIL(error, SB_ERR_FORMAT, "peft_type is missing");
    SB_TRY(refuse_unimplemented("peft_type", type, error));
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value)
        SB_TRY(refuse_unimplemented(key, value, error));
    const json_t *stabilised = sb_json_member(json, "use_rslora");
    if (stabilised && !json_is_boolean(stabilised))
        return SB_FAIL(error, SB_ERR_FORMAT, "use_rslora must be true or false");
    config->is_rank_stabilised = json_is_true(stabilised);
    SB_TRY(read_number(json, "r", "rank_pattern", &config->rank, error));
    SB_TRY(read_number(json, "lora_alpha", "alpha_pattern", &config->alpha, error));
    SB_TRY(read_modules(json, "target_modules", &config->targets, error));
    return read_modules(json, "exclude_modules", &config->excluded, error);
}

static void free_number(sb_peft_number *number) {
    for (size_t i = 0; i < number->count; i++)
        sb_dfa_free(&number->exceptions[i].pattern);
    sb_free(number->exceptions);
}

void sb_peft_config_free(sb_peft_config *config) {
    free_number(&config->rank);
    free_number(&config->alpha);
    sb_dfa_free(&config->targets.pattern);
    sb_dfa_free(&config->excluded.pattern);
    json_decref(config->json);
}

static double number_for(const sb_peft_number *number, sb_string module) {
    for (size_t i = 0; i < number->count; i++)
        if (matches(&number->exceptions[i].pattern, module))
            return number->exceptions[i].value;
    return number->usual;
}

typedef enum { UNLISTED, LISTED_BY_ENDING, LISTED } listing;

static listing find_module(const sb_peft_modules *modules, sb_string module, listing if_unknown) {
    if (modules->has_pattern)
        return matches(&modules->pattern, module) ? LISTED : UNLISTED;
    listing found = modules->endings ? UNLISTED : if_unknown;
    for (size_t i = 0; found != LISTED && i < json_array_size(modules->endings); i++) {
        const json_t *ending = json_array_get(modules->endings, i);
        size_t length = json_string_length(ending);
        if (!length || length > module.length)
            continue;
        const char *end = module.bytes + module.length - length;
        if (memcmp(end, json_string_value(ending), length) == 0)
            found = end == module.bytes ? LISTED : end[-1] == '.' ? LISTED_BY_ENDING : found;
    }
    return found;
}

static bool is_layer(const json_t *index, sb_site at) {
    return at.layer && json_is_integer(index) && json_integer_value(index) == at.index;
}

static bool is_targeted(const sb_peft_config *config, sb_string module, sb_site at) {
    if (find_module(&config->excluded, module, UNLISTED) != UNLISTED)
        return false;
    listing found = find_module(&config->targets, module, LISTED);
    const json_t *layers = sb_json_member(config->json, "layers_to_transform");
    if (found != LISTED_BY_ENDING || !layers || is_off(layers))
        return found != UNLISTED;
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (is_layer(json_array_get(layers, i), at))
            return true;
    return is_layer(layers, at);
}

sb_status sb_peft_scale(const sb_peft_config *config, sb_string module, sb_site at, uint32_t rank,
                        float *scale, sb_error *error) {
    int length = (int)module.length;
    if (!is_targeted(config, module, at))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "there are factors for %.*s, which target_modules, exclude_modules or "
                       "layers_to_transform leaves out",
                       length, module.bytes);
    double stated = number_for(&config->rank, module);
    if (stated != rank)
        return SB_FAIL(error, SB_ERR_FORMAT, "%.*s has the rank %u, but the config calls for %g",
                       length, module.bytes, rank, stated);
    double exact =
        number_for(&config->alpha, module) / (config->is_rank_stabilised ? sqrt(stated) : stated);
    if (!(fabs(exact) <= (double)FLT_MAX))
        return SB_FAIL(error, SB_ERR_FORMAT, "the alpha of %.*s is too large", length,
                       module.bytes);
    *scale = (float)exact;
    return SB_OK;
}
