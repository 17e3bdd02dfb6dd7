#include "models/session.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "files/input.h"
#include "models/gpus.h"
#include "samebits/blueprint.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

sb_compute_options model_compute_options(const model_settings *settings) {
    return (sb_compute_options){.numerics = (sb_numerics)settings->numerics,
                                .isa = (sb_isa)settings->isa,
                                .threads = settings->threads};
}

sb_status model_weight_options(const model_settings *settings, sb_model_options *out,
                               sb_error *error) {
    bool has_none = settings->gpu_layers_given && !settings->gpu_layers;
    *out = (sb_model_options){
        .dtype = (sb_dtype)settings->dtype,
        .threads = settings->threads,
        .gpu_layers = has_none ? SB_NO_GPU_LAYERS : (int32_t)settings->gpu_layers,
        .gpu_kv_tokens = settings->kv_tokens ? settings->kv_tokens : settings->context,
    };
    SB_TRY(gpus_find(settings->device, &out->gpu, error));
    if (settings->gpu_layers && !out->gpu)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "--gpu-layers needs --device cuda");
    return SB_OK;
}

static sb_status find_adapters(model_session *session, const model_settings *settings,
                               const hub_options *fetch, sb_error *error) {
    SB_TRY(adapters_take_from_model(&session->adapter, &session->source, fetch, error));
    if (!settings->picks_adapters && settings->loras.count + (session->adapter != NULL) > 1)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "this command answers with one adapter, and more are given: only the "
                       "requests of serve and batch pick among several");
    for (size_t i = 0; i < settings->loras.count; i++)
        SB_TRY(adapters_add_named(settings->picks_adapters ? &session->adapters : &session->adapter,
                                  settings->loras.items[i], fetch, error));
    if (!session->adapter)
        return sb_model_name(session->source.path, &session->name, NULL, error);
    session->name = sb_strdup(session->adapter->name);
    return session->name ? SB_OK : SB_FAIL_NOMEM(error);
}

/* `adapter` may be NULL. */
static sb_status read_text(const model_session *session, const model_adapter *adapter,
                           sb_text **out, sb_error *error) {
    sb_text_options options = {.chat_template = session->chat_template,
                               .adapter = adapter ? adapter->source.path : NULL};
    return sb_text_load(session->source.path, &options, out, error);
}

static sb_status load_text(model_session *session, const model_settings *settings,
                           session_stage stage, sb_error *error) {
    if (settings->chat_template)
        SB_TRY(input_read_text(settings->chat_template, &session->chat_template, NULL, error));
    else if (settings->template_source &&
             !(session->chat_template = sb_strdup(settings->template_source)))
        return SB_FAIL_NOMEM(error);
    hub_options fetch = {.text_only = stage == SESSION_TEXT,
                         .tokenizer_is_optional = settings->tokenizer_is_optional,
                         .observer = settings->observer};
    SB_TRY(hub_resolve(settings->model, &fetch, &session->source, error));
    SB_TRY(find_adapters(session, settings, &fetch, error));
    sb_status status = read_text(session, session->adapter, &session->text, error);
    return settings->tokenizer_is_optional && status != SB_ERR_NOMEM ? SB_OK : status;
}

/* One that requests pick. Most have nothing of their own, and keep no second tokenizer. */
static sb_status load_adapter(const model_session *session, model_adapter *adapter,
                              sb_error *error) {
    SB_TRY(sb_adapter_load(session->model, adapter->source.path, &adapter->weights, error));
    SB_TRY(read_text(session, adapter, &adapter->text, error));
    if (session->text && sb_digest_equal(sb_text_vocabulary(adapter->text)->hash,
                                         sb_text_vocabulary(session->text)->hash)) {
        sb_text_free(adapter->text);
        adapter->text = NULL;
    }
    return SB_OK;
}

static sb_status load_weights(model_session *session, sb_model_options weights, sb_error *error) {
    model_adapter *own = session->adapter;
    weights.without_adapter = own && strcmp(own->source.path, session->source.path) == 0;
    SB_TRY(sb_model_load(session->source.path, &weights, &session->model, error));
    if (own)
        SB_TRY(sb_adapter_load(session->model, own->source.path, &own->weights, error));
    for (model_adapter *each = session->adapters; each; each = each->next)
        SB_TRY(load_adapter(session, each, error));
    return SB_OK;
}

/* A model that is worked on without its tokenizer has no text to compare a draft model's with. */
static sb_status load_draft(model_session *session, const model_settings *settings,
                            sb_model_options weights, sb_error *error) {
    if (!settings->draft)
        return settings->draft_dtype
                   ? SB_FAIL(error, SB_ERR_ARGUMENT, "--draft-dtype needs --draft")
                   : SB_OK;
    hub_model source = {0};
    weights.dtype = (sb_dtype)settings->draft_dtype;
    if (weights.gpu_layers > 0) /* that number is the model's */
        weights.gpu_layers = 0;
    sb_status status = hub_resolve(settings->draft, &(hub_options){.observer = settings->observer},
                                   &source, error);
    if (status == SB_OK && session->text)
        status = sb_text_load(source.path, NULL, &session->draft_text, error);
    if (status == SB_OK)
        status = sb_model_load(source.path, &weights, &session->draft, error);
    hub_model_free(&source);
    return sb_error_in("the draft model", status, error);
}

static uint32_t chosen_context(const model_session *session, const model_settings *settings) {
    bool was_capped = settings->for_older_rules &&
                      sb_model_describe(session->model)->max_context > SB_RULES_1_CONTEXT;
    return !settings->context && was_capped ? SB_RULES_1_CONTEXT : settings->context;
}

sb_status session_add_engine(model_session *session, const model_settings *settings,
                             sb_error *error) {
    bool never_drafts = settings->speculate_given && !settings->speculate;
    sb_engine_options options = {
        .compute = model_compute_options(settings),
        .context = chosen_context(session, settings),
        .max_batch = settings->max_batch,
        .prefill_chunk = settings->prefill_chunk,
        .kv_tokens = settings->kv_tokens,
        .no_prefix_cache = settings->no_prefix_cache,
        .speculate = never_drafts ? SB_NO_SPECULATION : (int32_t)settings->speculate,
        .draft = session->draft,
        .draft_vocabulary = session->draft_text ? sb_text_vocabulary(session->draft_text) : NULL,
        .host = settings->host,
    };
    const sb_vocabulary *vocabulary = session->text ? sb_text_vocabulary(session->text) : NULL;
    SB_TRY(sb_engine_create(session->model, vocabulary, &options, &session->engine, error));
    sb_engine_fingerprint(session->engine, session_adapter(session), NULL, session->fingerprint);
    sb_text_free(session->draft_text);
    session->draft_text = NULL;
    const char *warning = sb_engine_describe(session->engine)->warning;
    if (warning)
        observer_note(settings->observer, "warning: %s", warning);
    return SB_OK;
}

static const char *recorded_name(const model_settings *settings, const hub_model *source,
                                 char full_path[PATH_MAX]) {
    return settings->records_full_path && realpath(source->name, full_path) ? full_path
                                                                            : source->name;
}

/* `adapter` may be NULL. */
static sb_status create_service(const model_session *session, const model_settings *settings,
                                const char *name, const model_adapter *adapter, sb_openai **out,
                                sb_error *error) {
    char model_path[PATH_MAX], adapter_path[PATH_MAX];
    sb_openai_options options = settings->service;
    options.model_name = name;
    options.model_source = recorded_name(settings, &session->source, model_path);
    options.adapter = adapter ? adapter->weights : NULL;
    options.adapter_source =
        adapter ? recorded_name(settings, &adapter->source, adapter_path) : NULL;
    options.dtype = (sb_dtype)settings->dtype;
    options.chat_template = session->chat_template;
    options.context_is_given = chosen_context(session, settings) != 0;
    options.reads_any_record |= settings->for_older_rules;
    const sb_text *text = adapter && adapter->text ? adapter->text : session->text;
    return sb_openai_create(session->engine, session->model, text, &options, out, error);
}

static sb_status serve_adapter(const model_session *session, const model_settings *settings,
                               model_adapter *adapter, sb_error *error) {
    const sb_vocabulary *own = adapter->text ? sb_text_vocabulary(adapter->text) : NULL;
    sb_engine_fingerprint(session->engine, adapter->weights, own, adapter->fingerprint);
    return create_service(session, settings, adapter->name, adapter, &adapter->service, error);
}

static const char *name_in_replies(const model_session *session, const model_settings *settings) {
    return settings->service.model_name ? settings->service.model_name : session->name;
}

sb_status session_add_service(model_session *session, const model_settings *settings,
                              sb_error *error) {
    const char *name = name_in_replies(session, settings);
    for (model_adapter *each = session->adapters; each; each = each->next) {
        bool is_taken = strcmp(each->name, name) == 0;
        for (const model_adapter *other = each->next; other; other = other->next)
            is_taken |= strcmp(each->name, other->name) == 0;
        if (is_taken)
            return SB_FAIL(error, SB_ERR_ARGUMENT,
                           "two models are called %s; give --lora NAME=ADAPTER another name",
                           each->name);
        SB_TRY(serve_adapter(session, settings, each, error));
    }
    return create_service(session, settings, name, session->adapter, &session->service, error);
}

size_t session_list_members(const model_session *session, const model_settings *settings,
                            session_member members[SESSION_MOST_MEMBERS]) {
    members[0] = (session_member){name_in_replies(session, settings),
                                  session->fingerprint,
                                  session,
                                  {.service = session->service, .spelling = settings->model}};
    size_t count = 1;
    for (const model_adapter *each = session->adapters; each && count <= settings->loras.count;
         each = each->next)
        members[count++] =
            (session_member){each->name, each->fingerprint, session, {.service = each->service}};
    return count;
}

sb_status session_find_adapter(model_session *session, const model_settings *settings,
                               const char *source, sb_openai **service, sb_error *error) {
    model_adapter *adapter = session->adapters;
    while (adapter && strcmp(adapter->source.name, source) != 0)
        adapter = adapter->next;
    if (!adapter) {
        observer_note(settings->observer, "loading the adapter %s (--lora gives another)", source);
        hub_options fetch = {.observer = settings->observer};
        SB_TRY(adapters_add(&session->adapters, source, &fetch, &adapter, error));
        SB_TRY(load_adapter(session, adapter, error));
        SB_TRY(serve_adapter(session, settings, adapter, error));
    }
    *service = adapter->service;
    return SB_OK;
}

sb_status session_open(const model_settings *settings, session_stage stage, model_session *session,
                       sb_error *error) {
    *session = (model_session){0};
    if (!settings->model)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "name a model with -m: a folder, a GGUF file, or a name such as "
                       "HuggingFaceTB/SmolLM2-135M-Instruct");
    sb_model_options weights = {0};
    if (stage >= SESSION_MODEL) /* before any download */
        SB_TRY(model_weight_options(settings, &weights, error));
    sb_status status = load_text(session, settings, stage, error);
    if (status == SB_OK && stage >= SESSION_MODEL)
        status = load_draft(session, settings, weights, error);
    if (status == SB_OK && stage >= SESSION_MODEL)
        status = load_weights(session, weights, error);
    if (status == SB_OK && stage >= SESSION_ENGINE)
        status = session_add_engine(session, settings, error);
    if (status == SB_OK && stage >= SESSION_SERVICE)
        status = session_add_service(session, settings, error);
    if (status != SB_OK)
        session_close(session);
    return status;
}

sb_status session_require_kind(const model_session *session, sb_model_kind wanted,
                               sb_error *error) {
    static const struct {
        const char *name, *use;
    } kinds[] = {
        [SB_MODEL_GENERATOR] = {"a language model", "`samebits run`"},
        [SB_MODEL_EMBEDDER] = {"an embedder", "`samebits embed`"},
        [SB_MODEL_RERANKER] = {"a reranker", "/v1/rerank, through `samebits serve` or `batch`"},
    };
    sb_model_kind kind = sb_model_describe(session->model)->kind;
    if (kind == wanted)
        return SB_OK;
    return SB_FAIL(error, SB_ERR_ARGUMENT, "%s is %s: use it with %s, or name %s", session->name,
                   kinds[kind].name, kinds[kind].use, kinds[wanted].name);
}

void session_close(model_session *session) {
    adapters_free_services(session->adapters);
    sb_openai_free(session->service);
    sb_engine_free(session->engine);
    adapters_free(session->adapters);
    adapters_free(session->adapter);
    sb_model_free(session->model);
    sb_model_free(session->draft);
    sb_text_free(session->draft_text);
    sb_text_free(session->text);
    sb_free(session->name);
    sb_free(session->chat_template);
    hub_model_free(&session->source);
    *session = (model_session){0};
}
