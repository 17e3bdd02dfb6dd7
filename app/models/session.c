#include "models/session.h"

#include "base/alloc.h"
#include "files/input.h"
#include "samebits/blueprint.h"

#include <stdlib.h>
#include <string.h>

static sb_status load(const model_flags *flags, session_stage stage, model_session *session,
                      sb_error *error) {
    const char *path = session->source.path;
    SB_TRY(sb_model_name(path, &session->name, NULL, error));
    sb_text_options text_options = {.chat_template = session->chat_template};
    sb_status status = sb_text_load(path, &text_options, &session->text, error);
    if (status != SB_OK && !(flags->tokenizer_is_optional && status != SB_ERR_NOMEM))
        return status;
    if (stage == SESSION_TEXT)
        return SB_OK;

    sb_model_options weights = {.dtype = (sb_dtype)flags->dtype, .threads = flags->threads};
    return sb_model_load(path, &weights, &session->model, error);
}

exit_status session_open_with_template(const model_flags *flags, const char *chat_template,
                                       session_stage stage, model_session *session) {
    *session = (model_session){0};
    if (!flags->model)
        return report_bad_input("name a model with -m: a folder, a GGUF file, or a name such as "
                                "HuggingFaceTB/SmolLM2-135M-Instruct");
    sb_error error;
    if (flags->chat_template &&
        input_read_text(flags->chat_template, &session->chat_template, NULL, &error) != SB_OK)
        return report_error(&error);
    if (!flags->chat_template && chat_template &&
        !(session->chat_template = sb_strdup(chat_template)))
        return report_no_memory();

    exit_status status = EXIT_OK;
    hub_options fetch = {.text_only = stage == SESSION_TEXT, .observer = &console};
    if (hub_resolve(flags->model, &fetch, &session->source, &error) != SB_OK)
        status = report_external_error(&error);
    else if (load(flags, stage, session, &error) != SB_OK)
        status = report_error(&error);
    else if (stage >= SESSION_ENGINE)
        status = session_add_engine(session, flags);
    if (status == EXIT_OK && stage == SESSION_SERVICE)
        status = session_add_service(session, flags, (sb_openai_options){0});
    if (status != EXIT_OK)
        session_close(session);
    return status;
}

exit_status session_open(const model_flags *flags, session_stage stage, model_session *session) {
    return session_open_with_template(flags, NULL, stage, session);
}

exit_status session_open_for_older_rules(const model_flags *flags, model_session *session) {
    exit_status status = session_open(flags, SESSION_MODEL, session);
    if (status != EXIT_OK)
        return status;
    model_flags older = *flags;
    if (!older.context && sb_model_describe(session->model)->max_context > SB_RULES_1_CONTEXT)
        older.context = SB_RULES_1_CONTEXT;
    status = session_add_engine(session, &older);
    if (status == EXIT_OK)
        status =
            session_add_service(session, &older, (sb_openai_options){.reads_any_record = true});
    if (status != EXIT_OK)
        session_close(session);
    return status;
}

exit_status session_add_engine(model_session *session, const model_flags *flags) {
    sb_error error;
    sb_engine_options options = model_flags_engine_options(flags);
    const sb_vocabulary *vocabulary = session->text ? sb_text_vocabulary(session->text) : NULL;
    if (sb_engine_create(session->model, vocabulary, &options, &session->engine, &error) != SB_OK)
        return report_error(&error);
    const char *warning = sb_engine_describe(session->engine)->warning;
    if (warning)
        report_note("warning: %s", warning);
    return EXIT_OK;
}

exit_status session_add_service(model_session *session, const model_flags *flags,
                                sb_openai_options options) {
    if (!options.model_name)
        options.model_name = session->name;
    if (!options.model_source)
        options.model_source = session->source.name;
    if (!options.dtype)
        options.dtype = (sb_dtype)flags->dtype;
    options.chat_template = session->chat_template;
    options.context_is_given = flags->context != 0;
    sb_error error;
    if (sb_openai_create(session->engine, session->model, session->text, &options,
                         &session->service, &error) != SB_OK)
        return report_error(&error);
    return EXIT_OK;
}

void session_close(model_session *session) {
    sb_openai_free(session->service);
    sb_engine_free(session->engine);
    sb_model_free(session->model);
    sb_text_free(session->text);
    sb_free(session->name);
    sb_free(session->chat_template);
    hub_model_free(&session->source);
    *session = (model_session){0};
}
