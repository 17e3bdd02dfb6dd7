#include "api/service.h"

#include "base/alloc.h"
#include "base/error.h"
#include "chat/constraint.h"

#include <string.h>

sb_string sb_token_bytes(const sb_vocabulary *vocabulary, sb_token token) {
    if ((uint32_t)token >= vocabulary->count)
        return (sb_string){"", 0};
    const uint32_t *offsets = &vocabulary->offsets[token];
    return (sb_string){vocabulary->bytes + offsets[0], offsets[1] - offsets[0]};
}

bool sb_token_is_special(const sb_vocabulary *vocabulary, sb_token token) {
    return (uint32_t)token < vocabulary->count && (vocabulary->flags[token] & SB_TOKEN_SPECIAL);
}

static sb_token find_special_token(const sb_vocabulary *vocabulary, const char *text) {
    for (sb_token token = 0; (uint32_t)token < vocabulary->count; token++) {
        if (!sb_token_is_special(vocabulary, token))
            continue;
        sb_string bytes = sb_token_bytes(vocabulary, token);
        if (bytes.length == strlen(text) && memcmp(bytes.bytes, text, bytes.length) == 0)
            return token;
    }
    return SB_NO_TOKEN;
}

static void add_marker(sb_openai *service, const char *marker) {
    sb_token token = find_special_token(service->vocabulary, marker);
    if (token != SB_NO_TOKEN)
        service->marker_tokens[service->marker_count++] = token;
}

static void learn_dialects(sb_openai *service) {
    service->plain_dialect = sb_dialect_detect(sb_text_chat_template(service->text, false));
    service->tool_dialect = sb_dialect_detect(sb_text_chat_template(service->text, true));
    if (service->plain_dialect.reasons || service->tool_dialect.reasons) {
        add_marker(service, SB_THINK_OPEN);
        add_marker(service, SB_THINK_CLOSE);
    }
    service->reasoning_marker_count = service->marker_count;
    add_marker(service, SB_HERMES_OPEN);
    add_marker(service, SB_HERMES_CLOSE);
    add_marker(service, SB_MISTRAL_OPEN);
    service->llama_tag = find_special_token(service->vocabulary, SB_LLAMA_TAG);
}

sb_status sb_openai_create(sb_engine *engine, const sb_model *model, const sb_text *text,
                           const sb_openai_options *options, sb_openai **out, sb_error *error) {
    *out = NULL;
    if (!engine || !model || !text)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "a service needs an engine, a model and its text");
    sb_openai_options given = options ? *options : (sb_openai_options){0};
    const char *name = given.model_name ? given.model_name : "samebits";
    sb_openai *service = SB_NEW(sb_openai);
    if (!service)
        return SB_FAIL_NOMEM(error);
    *service = (sb_openai){
        .engine = engine,
        .engine_info = sb_engine_describe(engine),
        .model = sb_model_describe(model),
        .text = text,
        .vocabulary = sb_text_vocabulary(text),
        .model_name = sb_strdup(name),
        .model_source = sb_strdup(given.model_source ? given.model_source : name),
        .chat_template = given.chat_template ? sb_strdup(given.chat_template) : NULL,
        .dtype = given.dtype,
        .max_prompts = given.max_prompts ? given.max_prompts : SB_OPENAI_DEFAULT_MAX_PROMPTS,
        .max_depth = given.max_depth ? given.max_depth : SB_OPENAI_DEFAULT_MAX_DEPTH,
        .context_is_given = given.context_is_given,
        .reads_any_record = given.reads_any_record,
        .grammars = sb_grammar_cache_create(),
    };
    if (!service->model_name || !service->model_source || !service->grammars ||
        (given.chat_template && !service->chat_template)) {
        sb_openai_free(service);
        return SB_FAIL_NOMEM(error);
    }
    learn_dialects(service);
    *out = service;
    return SB_OK;
}

void sb_openai_free(sb_openai *service) {
    if (!service)
        return;
    sb_grammar_cache_release(service->grammars);
    sb_free(service->model_name);
    sb_free(service->model_source);
    sb_free(service->chat_template);
    sb_free(service);
}
