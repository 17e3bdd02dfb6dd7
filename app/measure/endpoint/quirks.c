#include "measure/endpoint/quirks.h"

#include "base/util.h"
#include "files/report_values.h"

#include <string.h>

/* No query of the probe has it for its own. */
enum { STAND_IN_SEED = 271828 };

bool quirks_only_samples(unsigned quirks, const json_t *extra) {
    const json_t *temperature = json_object_get(extra, "temperature");
    if (json_integer_value(json_object_get(extra, "top_k")) == 1)
        return false;
    return quirks & QUIRK_NO_TEMPERATURE || json_is_null(temperature) ||
           json_number_value(temperature) > 0;
}

bool quirks_sends_seed(unsigned quirks, const json_t *extra) {
    return !(quirks & QUIRK_NO_SEED) && !json_is_null(json_object_get(extra, "seed"));
}

static bool is_chat(unsigned quirks, const endpoint_query *query) {
    return !(quirks & QUIRK_RAW) || json_object_get(query->prompt, "messages");
}

bool quirks_streams(unsigned quirks, const endpoint_query *query) {
    return query->stream && !(quirks & QUIRK_NO_STREAM);
}

static bool asks_for_logprobs(unsigned quirks, const endpoint_query *query) {
    return query->top_logprobs && !(quirks & QUIRK_NO_LOGPROBS) &&
           !(query->stream && quirks & QUIRK_NO_STREAMED_LOGPROBS);
}

static json_t *set_integer(json_t *request, const char *name, int64_t value) {
    return report_merge(request, json_pack("{s:I}", name, (json_int_t)value));
}

static json_t *build(unsigned quirks, const endpoint_query *query, const char *model,
                     const json_t *extra) {
    bool chat = is_chat(quirks, query);
    json_t *request =
        report_merge(json_pack("{s:s}", "model", model), json_deep_copy(query->prompt));
    /* A case may have these. The query holds them too, to be worded for the quirks. */
    json_object_del(request, "seed");
    json_object_del(request, "max_tokens");
    json_object_del(request, "max_completion_tokens");
    const json_t *text = json_object_get(query->prompt, "prompt");
    if (chat && text) {
        json_object_del(request, "prompt");
        request = report_merge(
            request, json_pack("{s:[{s:s, s:O}]}", "messages", "role", "user", "content", text));
    }
    request = report_merge(request, json_pack("{s:f, s:b}", "temperature", query->temperature,
                                              "stream", quirks_streams(quirks, query)));
    if (quirks & QUIRK_NO_TEMPERATURE)
        json_object_del(request, "temperature");
    if (query->max_tokens)
        request = set_integer(
            request, quirks & QUIRK_MAX_COMPLETION_TOKENS ? "max_completion_tokens" : "max_tokens",
            query->max_tokens);
    bool needs_seed = query->must_repeat && quirks_only_samples(quirks, extra);
    if ((query->has_seed || needs_seed) && !(quirks & QUIRK_NO_SEED))
        request = set_integer(request, "seed", query->has_seed ? query->seed : STAND_IN_SEED);
    if (!asks_for_logprobs(quirks, query))
        return request;
    if (chat)
        request = report_merge(request, json_pack("{s:b}", "logprobs", true));
    return set_integer(request, chat ? "top_logprobs" : "logprobs", query->top_logprobs);
}

const char *quirks_write(unsigned quirks, const endpoint_query *query, const char *model,
                         const json_t *extra, sb_buffer *body) {
    json_t *value, *request = query->texts ? json_pack("{s:s, s:o}", "model", model, "input",
                                                       json_deep_copy(query->texts))
                                           : build(quirks, query, model, extra);
    const char *name;
    json_object_foreach ((json_t *)extra, name, value) {
        if (json_is_null(value))
            json_object_del(request, name);
        else
            request = report_merge(request, json_pack("{s:o}", name, json_deep_copy(value)));
    }
    if (request)
        sb_json_write(body, request, NULL);
    body->failed |= !request;
    json_decref(request);
    if (query->texts)
        return "/embeddings";
    return is_chat(quirks, query) ? "/chat/completions" : "/completions";
}

/* Servers share no error codes, so a quirk can be known only from a word in the refusal. This is
 * the one place that reads a message, and a local model's never comes here. The first remedy that
 * applies is tried first. */
static const struct {
    unsigned quirk;
    bool any_case; /* "Seed" is also in the names of models */
    const char *word, *note;
} known[] = {
    {QUIRK_NO_LOGPROBS, true, "logprob", "the server refuses to give logprobs"},
    {QUIRK_NO_STREAMED_LOGPROBS, true, "logprob",
     "the server refuses to give logprobs in a stream"},
    {QUIRK_MAX_COMPLETION_TOKENS, false, "max_completion_tokens", NULL},
    {QUIRK_NO_TEMPERATURE, true, "temperature", NULL},
    {QUIRK_NO_SEED, false, "seed", "the server refuses a seed"},
    {QUIRK_NO_STREAM, true, "stream",
     "the server refuses to stream, or ends no stream properly, so streamed requests are sent as "
     "whole ones"},
    {QUIRK_RAW, true, "chat template",
     "the model has no chat route or template, so it continues each prompt as with --raw"},
    {QUIRK_NO_FINISH_REASON, false, NULL,
     "the server gives no finish_reason, so an answer that it breaks off looks like a whole one"},
};

unsigned quirks_hinted(int status, const char *message) {
    if (status != 400 && (status < 403 || status > 405) && status != 422 && status != 501)
        return 0;
    unsigned hinted = status == 404 || status == 405 ? QUIRK_RAW : 0;
    for (size_t i = 0; i < SB_COUNT(known); i++)
        if (known[i].word && (known[i].any_case ? strcasestr : strstr)(message, known[i].word))
            hinted |= known[i].quirk;
    return hinted;
}

unsigned quirks_remedy(unsigned quirks, unsigned hinted, const endpoint_query *query,
                       bool is_first) {
    unsigned possible = QUIRK_MAX_COMPLETION_TOKENS;
    if (asks_for_logprobs(quirks, query))
        possible |= query->stream ? QUIRK_NO_STREAMED_LOGPROBS : QUIRK_NO_LOGPROBS;
    /* Without a temperature a server samples at 1, so leaving that out changes nothing. */
    if (query->must_repeat ? is_first : query->temperature == 1)
        possible |= QUIRK_NO_TEMPERATURE;
    if (query->has_seed || query->must_repeat)
        possible |= QUIRK_NO_SEED;
    if (query->stream)
        possible |= QUIRK_NO_STREAM;
    if (is_first && !is_chat(QUIRK_RAW, query))
        possible |= QUIRK_RAW;
    for (size_t i = 0; i < SB_COUNT(known); i++)
        if (known[i].quirk & hinted & possible & ~quirks)
            return known[i].quirk;
    return 0;
}

void quirks_explain(unsigned quirks, const observer *to) {
    for (size_t i = 0; i < SB_COUNT(known); i++)
        if (known[i].quirk & quirks && known[i].note)
            observer_note(to, "%s", known[i].note);
}
