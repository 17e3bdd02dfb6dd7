#include "measure/endpoint/quirks.h"

#include "files/report_values.h"

#include <string.h>

/* No query of the probe has it for its own. */
enum { STAND_IN_SEED = 271828 };

bool dialect_only_samples(unsigned dialect, const json_t *extra) {
    const json_t *temperature = json_object_get(extra, "temperature");
    if (json_integer_value(json_object_get(extra, "top_k")) == 1)
        return false;
    return dialect & DIALECT_NO_TEMPERATURE || json_is_null(temperature) ||
           json_number_value(temperature) > 0;
}

bool dialect_sends_seed(unsigned dialect, const json_t *extra) {
    return !(dialect & DIALECT_NO_SEED) && !json_is_null(json_object_get(extra, "seed"));
}

static bool is_chat(unsigned dialect, const endpoint_query *query) {
    return !(dialect & DIALECT_RAW) || json_object_get(query->prompt, "messages");
}

bool dialect_streams(unsigned dialect, const endpoint_query *query) {
    return query->stream && !(dialect & DIALECT_NO_STREAM);
}

static bool asks_for_logprobs(unsigned dialect, const endpoint_query *query) {
    return query->top_logprobs && !(dialect & DIALECT_NO_LOGPROBS) &&
           !(query->stream && dialect & DIALECT_NO_STREAMED_LOGPROBS);
}

static json_t *set_integer(json_t *request, const char *name, int64_t value) {
    return report_merge(request, json_pack("{s:I}", name, (json_int_t)value));
}

static json_t *build(unsigned dialect, const endpoint_query *query, const char *model,
                     const json_t *extra) {
    bool chat = is_chat(dialect, query);
    json_t *request =
        report_merge(json_pack("{s:s}", "model", model), json_deep_copy(query->prompt));
    /* A case may have these. The query holds them too, to be worded for the dialect. */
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
                                              "stream", dialect_streams(dialect, query)));
    if (dialect & DIALECT_NO_TEMPERATURE)
        json_object_del(request, "temperature");
    if (query->max_tokens)
        request = set_integer(request,
                              dialect & DIALECT_MAX_COMPLETION_TOKENS ? "max_completion_tokens"
                                                                      : "max_tokens",
                              query->max_tokens);
    bool needs_seed = query->must_repeat && dialect_only_samples(dialect, extra);
    if ((query->has_seed || needs_seed) && !(dialect & DIALECT_NO_SEED))
        request = set_integer(request, "seed", query->has_seed ? query->seed : STAND_IN_SEED);
    if (!asks_for_logprobs(dialect, query))
        return request;
    if (chat)
        request = report_merge(request, json_pack("{s:b}", "logprobs", true));
    return set_integer(request, chat ? "top_logprobs" : "logprobs", query->top_logprobs);
}

const char *dialect_write(unsigned dialect, const endpoint_query *query, const char *model,
                          const json_t *extra, sb_buffer *body) {
    json_t *request = build(dialect, query, model, extra), *value;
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
    return is_chat(dialect, query) ? "/chat/completions" : "/completions";
}

unsigned dialect_remedy(unsigned dialect, const endpoint_query *query, bool is_first, int status,
                        const char *message) {
    if (status != 400 && (status < 403 || status > 405) && status != 422 && status != 501)
        return 0;
    if (asks_for_logprobs(dialect, query) && strcasestr(message, "logprob"))
        return query->stream ? DIALECT_NO_STREAMED_LOGPROBS : DIALECT_NO_LOGPROBS;
    if (!(dialect & DIALECT_MAX_COMPLETION_TOKENS) && strstr(message, "max_completion_tokens"))
        return DIALECT_MAX_COMPLETION_TOKENS;
    /* Without a temperature a server samples at 1, so leaving that out changes nothing. */
    bool may_sample = query->must_repeat ? is_first : query->temperature == 1;
    if (may_sample && !(dialect & DIALECT_NO_TEMPERATURE) && strcasestr(message, "temperature"))
        return DIALECT_NO_TEMPERATURE;
    if ((query->has_seed || query->must_repeat) && !(dialect & DIALECT_NO_SEED) &&
        strstr(message, "seed"))
        return DIALECT_NO_SEED;
    if (dialect_streams(dialect, query) && strcasestr(message, "stream"))
        return DIALECT_NO_STREAM;
    bool has_no_chat = status == 404 || status == 405 || strcasestr(message, "chat template");
    bool may_be_raw = is_first && is_chat(dialect, query) && !is_chat(DIALECT_RAW, query);
    return has_no_chat && may_be_raw ? DIALECT_RAW : 0;
}

const char *dialect_explain(unsigned change) {
    switch (change) {
    case DIALECT_RAW:
        return "the model has no chat, so it continues each prompt as with --raw";
    case DIALECT_NO_LOGPROBS:
        return "the server refuses to give logprobs";
    case DIALECT_NO_STREAMED_LOGPROBS:
        return "the server refuses to give logprobs in a stream";
    case DIALECT_NO_SEED:
        return "the server refuses a seed";
    case DIALECT_NO_STREAM:
        return "the server refuses to stream, or ends no stream properly, so streamed requests are "
               "sent as whole ones";
    case DIALECT_NO_FINISH_REASON:
        return "the server gives no finish_reason, so an answer that it breaks off cannot be told";
    default:
        return NULL;
    }
}
