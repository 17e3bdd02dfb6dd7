#include "chat/model.h"

#include "base/strings.h"
#include "base/util.h"
#include "text/prompt.h"

/* Adds each special token that is a marker in one of these texts, any of which may be NULL. */
static void add_markers(sb_chat_model *model, const char *const *texts, size_t count) {
    const sb_vocabulary *vocabulary = sb_text_vocabulary(model->text);
    for (sb_token token = 0; (uint32_t)token < vocabulary->count; token++) {
        sb_string bytes = sb_token_bytes(vocabulary, token);
        if (!sb_token_is_special(vocabulary, token) || bytes.length < 3 ||
            strchr(SB_ALPHANUMERICS " \n", bytes.bytes[0]))
            continue;
        bool wanted = false;
        for (size_t i = 0; i < count; i++)
            wanted |= texts[i] && memmem(texts[i], strlen(texts[i]), bytes.bytes, bytes.length);
        for (size_t i = 0; i < model->marker_count; i++)
            wanted &= model->markers[i] != token;
        if (wanted && model->marker_count < SB_MARKER_LIMIT)
            model->markers[model->marker_count++] = token;
    }
}

static void add_reasoning_markers(sb_chat_model *model, const sb_reasoning_format *f) {
    if (!f)
        return;
    const char *texts[] = {f->open, f->close, f->start, f->answer_header, f->other_header};
    add_markers(model, texts, SB_COUNT(texts));
}

static void add_call_markers(sb_chat_model *model, const sb_call_format *f) {
    const sb_notation *n = &f->notation;
    /* Under any template, the text shows a call that a model writes with the commonest markers. */
    const char *texts[] = {sb_hermes_calls.open,
                           sb_hermes_calls.close,
                           sb_mistral_calls.open,
                           f->open,
                           f->heads[0],
                           f->heads[1],
                           f->next,
                           f->tail,
                           n->quote,
                           n->key_open,
                           n->key_close,
                           n->value_close,
                           n->end};
    add_markers(model, texts, SB_COUNT(texts));
}

static void find_markers(sb_chat_model *model) {
    add_reasoning_markers(model, model->plain.reasoning);
    add_reasoning_markers(model, model->with_tools.reasoning);
    model->reasoning_marker_count = model->marker_count;
    add_call_markers(model, model->with_tools.calls);
    sb_token tag = sb_text_added_token(model->text, model->with_tools.calls->tag);
    model->call_tag = sb_token_is_special(sb_text_vocabulary(model->text), tag) ? tag : SB_NO_TOKEN;
}

bool sb_chat_model_find(const sb_text *text, sb_chat_model *model) {
    *model = (sb_chat_model){.text = text};
    if (!sb_template_traits_find(text, true, &model->with_tools))
        return false;
    model->plain = model->with_tools;
    if (sb_text_chat_template(text, false) != sb_text_chat_template(text, true) &&
        !sb_template_traits_find(text, false, &model->plain))
        return false;
    find_markers(model);
    return true;
}

static sb_template_traits traits_of_rules_1(const sb_template_traits *traits) {
    sb_template_traits old = {.calls = &sb_hermes_calls};
    if (traits->calls->shape != SB_CALLS_PATTERNED)
        old = *traits;
    old.reasoning = traits->reasoning == &sb_think_tags ? &sb_think_tags : NULL;
    old.wants = 0;
    old.reasons_if_asked = old.reads_thinking_parts = old.has_unknown_calls = false;
    return old;
}

sb_chat_model sb_chat_model_of_rules_1(const sb_chat_model *model) {
    sb_chat_model old = {.text = model->text,
                         .plain = traits_of_rules_1(&model->plain),
                         .with_tools = traits_of_rules_1(&model->with_tools)};
    find_markers(&old);
    return old;
}

/* The formats that release 0.1.0 knew are left out of the hash, so that it stays as it was. */
static sb_status amend(sb_text *text, const sb_template_traits *traits, sb_error *error) {
    const sb_call_format *calls = traits->calls;
    const sb_reasoning_format *reasoning = traits->reasoning;
    if (calls->shape == SB_CALLS_PATTERNED)
        SB_TRY(sb_text_amend(text, calls->name, calls->end_tokens, NULL, error));
    if (reasoning && reasoning != &sb_think_tags)
        SB_TRY(sb_text_amend(text, reasoning->open, reasoning->end_tokens,
                             sb_has_messages(reasoning) ? reasoning->close : NULL, error));
    return SB_OK;
}

/* It is here because the formats decide some end tokens, and are part of the fingerprint. */
sb_status sb_text_load(const char *path, const sb_text_options *options, sb_text **out,
                       sb_error *error) {
    SB_TRY(sb_text_read(path, options, out, error));
    sb_chat_model model;
    sb_status status = sb_chat_model_find(*out, &model) ? amend(*out, &model.with_tools, error)
                                                        : SB_FAIL_NOMEM(error);
    if (status != SB_OK) {
        sb_text_free(*out);
        *out = NULL;
    }
    return status;
}
