#include "text/chat_templates.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/model_folder.h"
#include "base/utf8.h"
#include "base/util.h"
#include "text/jinja/jinja.h"

#include <string.h>

enum { FILE_LIMIT = 16 << 20 };

static sb_chat_template *find(sb_chat_templates *templates, const char *name) {
    if (strcmp(name, "default") == 0)
        return &templates->standard;
    return strcmp(name, "tool_use") == 0 ? &templates->tool_use : NULL;
}

sb_status sb_chat_templates_set(sb_chat_templates *templates, const char *name, const char *source,
                                size_t length, sb_error *error) {
    sb_chat_template *slot = find(templates, name);
    if (!slot)
        return SB_OK;
    char *copy = sb_strndup(source, length);
    if (!copy)
        return SB_FAIL_NOMEM(error);
    sb_free(slot->source);
    *slot = (sb_chat_template){copy, length};
    return SB_OK;
}

/* Jinja reads every line end as \n, so the fingerprint should not depend on an editor's choice. */
static void unify_line_ends(sb_chat_template *slot) {
    char *end = slot->source;
    for (size_t i = 0; i < slot->length; i++)
        if (slot->source[i] != '\r' || slot->source[i + 1] != '\n')
            *end++ = (char)(slot->source[i] == '\r' ? '\n' : slot->source[i]);
    *end = '\0';
    slot->length = (size_t)(end - slot->source);
}

sb_status sb_chat_templates_replace(sb_chat_templates *templates, const char *source,
                                    sb_error *error) {
    sb_chat_templates_free(templates);
    size_t length = strlen(source), mark = sb_utf8_bom_length(source, length);
    SB_TRY(sb_chat_templates_set(templates, "default", source + mark, length - mark, error));
    unify_line_ends(&templates->standard);
    return SB_OK;
}

static sb_status load_file(sb_chat_template *slot, const char *folder, const char *file,
                           sb_error *error) {
    char *path;
    sb_status status = sb_model_folder_find(folder, file, &path, error);
    if (path)
        status = sb_file_read(path, FILE_LIMIT, &slot->source, &slot->length, error);
    if (slot->source)
        unify_line_ends(slot);
    sb_free(path);
    return status;
}

static sb_status set_from_json(sb_chat_templates *templates, const char *name, const json_t *source,
                               sb_error *error) {
    if (!name || !json_is_string(source))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "tokenizer_config.json: chat_template must be a string, or a list of "
                       "objects with a name and a template");
    return sb_chat_templates_set(templates, name, json_string_value(source),
                                 json_string_length(source), error);
}

sb_status sb_chat_templates_load(sb_chat_templates *templates, const char *folder,
                                 const json_t *tokenizer_config, sb_error *error) {
    sb_chat_templates_free(templates);
    SB_TRY(load_file(&templates->standard, folder, "chat_template.jinja", error));
    SB_TRY(
        load_file(&templates->tool_use, folder, "additional_chat_templates/tool_use.jinja", error));
    const json_t *given = sb_json_member(tokenizer_config, "chat_template");
    if (templates->standard.source || templates->tool_use.source || !given)
        return SB_OK;
    if (!json_is_array(given))
        return set_from_json(templates, "default", given, error);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *entry = json_array_get(given, i);
        SB_TRY(set_from_json(templates, json_string_value(json_object_get(entry, "name")),
                             json_object_get(entry, "template"), error));
    }
    return SB_OK;
}

void sb_chat_templates_free(sb_chat_templates *templates) {
    sb_free(templates->standard.source);
    sb_free(templates->tool_use.source);
    *templates = (sb_chat_templates){0};
}

static const sb_chat_template *pick(const sb_chat_templates *templates, bool with_tools) {
    return with_tools && templates->tool_use.source ? &templates->tool_use : &templates->standard;
}

const char *sb_chat_templates_pick(const sb_chat_templates *templates, bool with_tools) {
    return pick(templates, with_tools)->source;
}

/* Jinja drops one final newline, which some editors add and others do not. */
static size_t length_that_counts(const sb_chat_template *slot) {
    return slot->length - (slot->length && slot->source[slot->length - 1] == '\n');
}

void sb_chat_templates_hash(const sb_chat_templates *templates, sb_hasher *hasher) {
    const sb_chat_template *both[] = {&templates->standard, &templates->tool_use};
    for (size_t i = 0; i < SB_COUNT(both); i++) {
        sb_hasher_add_u32(hasher, both[i]->source != NULL);
        if (both[i]->source)
            sb_hasher_add_field(hasher, both[i]->source, length_that_counts(both[i]));
    }
}

/* transformers always defines the first three. */
static json_t *gather_variables(const json_t *special_tokens, json_t *given) {
    json_t *all = json_pack("{s:n, s:n, s:b}", "tools", "documents", "add_generation_prompt", 0);
    /* A copy, since threads must not share the reference counts of the tokens. */
    if ((special_tokens && json_object_update_new(all, json_deep_copy(special_tokens))) ||
        json_object_update(all, given)) {
        json_decref(all);
        return NULL;
    }
    return all;
}

sb_status sb_chat_templates_render_spans(const sb_chat_templates *templates,
                                         const json_t *special_tokens, const json_t *given,
                                         const char *date, sb_spans spans, sb_buffer *output,
                                         sb_spans *found, sb_error *error) {
    if (!json_is_object(given))
        return SB_FAIL(error, SB_ERR_ARGUMENT, "a chat template's variables are an object, not %s",
                       sb_json_type_name(given));
    const sb_chat_template *chosen = pick(templates, sb_json_member(given, "tools") != NULL);
    if (!chosen->source)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "the model has no chat template");
    json_t *variables = gather_variables(special_tokens, (json_t *)given);
    if (!variables)
        return SB_FAIL_NOMEM(error);
    sb_status status = sb_jinja_render(chosen->source, chosen->length, variables, date, spans,
                                       output, found, error);
    json_decref(variables);
    if (status != SB_OK && status != SB_ERR_NOMEM)
        sb_error_prefix(error, "chat template");
    return status;
}

sb_status sb_chat_templates_render(const sb_chat_templates *templates, const json_t *special_tokens,
                                   const char *variables, size_t variables_length, const char *date,
                                   char **output, size_t *length, sb_error *error) {
    *output = NULL;
    json_t *given;
    SB_TRY(sb_json_parse(variables, variables_length, &given, error));
    sb_buffer text = {0};
    sb_spans none = {0};
    sb_status status = sb_chat_templates_render_spans(templates, special_tokens, given, date, none,
                                                      &text, &none, error);
    if (status == SB_OK)
        status = sb_buffer_take(&text, output, length, error);
    sb_buffer_free(&text);
    json_decref(given);
    return status;
}
