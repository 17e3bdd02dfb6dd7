/* The members that every API takes, and the steps from JSON to tokenised prompts. */
#include "openai/request.h"

#include "base/util.h"

#include <string.h>

enum { MAX_CHOICES = 128, MAX_STOP_STRINGS = 256, MAX_STOP_LENGTH = 4096 };

/* Each choice repeats its prompt's ids and logprobs, so a small body could ask for a vast reply. */
enum { MAX_PROMPT_ENTRIES = 1 << 24 };

/* Each prompt gets its own copy of the stop rules and biases. */
enum { MAX_RULE_ENTRIES = 1 << 22 };

/* These cannot change an answer. */
static const char *const harmless_members[] = {
    "model",
    "user",
    "metadata",
    "store",
    "service_tier",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
    "prediction",
    "cache_prompt",
    "priority",
    "request_id",
};

static bool read_token_key(const char *key, uint32_t limit, sb_token *token) {
    uint64_t id = 0;
    const char *at = key;
    for (; *at >= '0' && *at <= '9' && id < limit; at++)
        id = id * 10 + (uint64_t)(*at - '0');
    *token = (sb_token)id;
    return at > key && !*at && id < limit && (key[0] != '0' || !key[1]);
}

static void read_logit_bias(sb_fields *fields, sb_api_request *request) {
    sb_fields map = sb_field_object(fields, "logit_bias");
    sb_logit_bias *biases = sb_fields_alloc(fields, json_object_size(map.object), sizeof *biases);
    if (!biases)
        return;
    uint32_t limit = request->service->model->vocabulary_size;
    sb_sampling *sampling = &request->job.sampling;
    sampling->biases = biases;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)map.object, key, value) {
        sb_logit_bias *bias = &biases[sampling->bias_count++];
        if (!read_token_key(key, limit, &bias->token))
            sb_field_refuse(fields, "logit_bias", "has the key \"%s\", not a token id from 0 to %u",
                            key, limit - 1);
        bias->bias = sb_field_real(&map, key, -100, 100, 0);
    }
}

static void read_sampling(sb_fields *fields, sb_api_request *request, int64_t default_seed) {
    sb_sampling *sampling = &request->job.sampling;
    sampling->temperature = sb_field_real(fields, "temperature", 0, 2, 1);
    sampling->top_p = sb_field_real(fields, "top_p", 0, 1, 1);
    sampling->min_p = sb_field_real(fields, "min_p", 0, 1, 0);
    int64_t top_k = sb_field_integer(fields, "top_k", -1, INT32_MAX, 0);
    sampling->top_k = (uint32_t)SB_MAX(top_k, 0);
    sampling->frequency_penalty = sb_field_real(fields, "frequency_penalty", -2, 2, 0);
    sampling->presence_penalty = sb_field_real(fields, "presence_penalty", -2, 2, 0);
    sampling->repetition_penalty = sb_field_real(fields, "repetition_penalty", 0.01, 100, 1);
    sampling->seed = sb_field_integer(fields, "seed", INT64_MIN, INT64_MAX, default_seed);
    read_logit_bias(fields, request);
    sb_field_only(fields, "use_beam_search", "false");
}

static void read_stop_strings(sb_fields *fields, sb_request *job) {
    const json_t *stop = sb_field(fields, "stop");
    size_t count = json_is_array(stop) ? json_array_size(stop) : stop != NULL;
    if (count > MAX_STOP_STRINGS) {
        sb_field_refuse(fields, "stop", "has more than %d strings", MAX_STOP_STRINGS);
        return;
    }
    sb_string *strings = sb_fields_alloc(fields, count, sizeof *strings);
    job->stop_strings = strings;
    for (size_t i = 0; strings && i < count; i++) {
        const json_t *item = json_is_array(stop) ? json_array_get(stop, i) : stop;
        sb_string string = {json_string_value(item), json_string_length(item)};
        if (!string.bytes || string.length > MAX_STOP_LENGTH)
            sb_field_refuse(fields, "stop",
                            "must be a string of at most %d bytes, or an array of them",
                            MAX_STOP_LENGTH);
        else if (string.length)
            strings[job->stop_string_count++] = string;
    }
}

static void read_stop_rules(sb_fields *fields, sb_api_request *request) {
    sb_request *job = &request->job;
    read_stop_strings(fields, job);
    const json_t *ids = sb_field_array(fields, "stop_token_ids");
    job->stop_tokens =
        sb_field_tokens(fields, "stop_token_ids", ids, request->service->model->vocabulary_size);
    job->stop_token_count = json_array_size(ids);
    if (job->stop_token_count > request->service->model->vocabulary_size)
        sb_field_refuse(fields, "stop_token_ids", "has more ids than the vocabulary has");
    job->min_tokens = (uint32_t)sb_field_integer(fields, "min_tokens", 0, INT32_MAX, 0);
    job->ignore_end_tokens = sb_field_bool(fields, "ignore_eos", false);
    job->include_stop_string = sb_field_bool(fields, "include_stop_str_in_output", false);
    job->skip_special_tokens = sb_field_bool(fields, "skip_special_tokens", true);
}

static void read_reply_options(sb_fields *fields, sb_api_request *request) {
    request->stream = sb_field_bool(fields, "stream", false);
    sb_fields stream_options = sb_field_object(fields, "stream_options");
    request->stream_usage = sb_field_bool(&stream_options, "include_usage", false);
    request->return_token_ids = sb_field_bool(fields, "return_token_ids", false);
    request->tokens_as_ids = sb_field_bool(fields, "return_tokens_as_token_ids", false);
    request->prompt_logprobs = (int32_t)sb_field_integer(fields, "prompt_logprobs", 0,
                                                         SB_MAX_TOP_LOGPROBS, SB_NO_LOGPROBS);
    request->job.prompt_logprobs = request->prompt_logprobs;

    const char *mode = sb_field_text(fields, "logprobs_mode", "raw");
    request->job.processed_logprobs = strcmp(mode, "processed") == 0;
    if (!request->job.processed_logprobs && strcmp(mode, "raw") != 0)
        sb_field_refuse(fields, "logprobs_mode", "must be \"raw\" or \"processed\"");
}

static void check_expectations(sb_fields *fields, const sb_openai *service) {
    const char *ours = service->engine_info->fingerprint;
    const char *expected = sb_field_text(fields, "expect_fingerprint", ours);
    if (strcmp(expected, ours) != 0)
        sb_fault_set(fields->fault, 409, "fingerprint_mismatch", "expect_fingerprint",
                     "the fingerprint here is %s, and expect_fingerprint is %s", ours, expected);
    int64_t rules = sb_field_integer(fields, "expect_text_rules", 0, INT32_MAX, SB_TEXT_RULES);
    if (rules != SB_TEXT_RULES)
        sb_fault_set(fields->fault, 409, "text_rules_mismatch", "expect_text_rules",
                     "the text rules here are %d, and expect_text_rules is %d", SB_TEXT_RULES,
                     (int)rules);
}

void sb_read_max_tokens(sb_fields *fields, const char *key, sb_api_request *request) {
    int64_t limit = sb_field_integer(fields, key, 0, INT64_MAX, request->job.max_tokens);
    request->job.max_tokens = (uint32_t)SB_MIN(limit, (int64_t)SB_UNLIMITED);
}

void sb_read_choice_count(sb_fields *fields, sb_api_request *request) {
    uint32_t choices = (uint32_t)sb_field_integer(fields, "n", 1, MAX_CHOICES, 1);
    request->job.choices = choices;
    if (sb_field_integer(fields, "best_of", 1, MAX_CHOICES, choices) > choices)
        sb_field_refuse(fields, "best_of", "is not supported beyond n");
}

void sb_read_format(sb_fields *format, sb_fields *details, sb_api_request *request) {
    const char *type = format->object ? sb_field_name(format, "type") : "text";
    if (strcmp(type, "json_object") == 0) {
        request->format.kind = SB_FORMAT_JSON_OBJECT;
        /* Some servers take a schema here, so its sender expects it to be enforced. */
        if (sb_field(format, "schema") || sb_field(format, "json_schema"))
            sb_field_refuse(format, "type", "must be \"json_schema\" for a schema to apply");
    } else if (strcmp(type, "json_schema") == 0) {
        sb_field_require(details, "schema");
        sb_buffer path = {0};
        sb_buffer_printf(&path, "%s.schema", details->path);
        request->format = (sb_format){.kind = SB_FORMAT_JSON_SCHEMA,
                                      .schema = sb_field_object(details, "schema").object,
                                      .strict = sb_field_bool(details, "strict", false),
                                      .path = sb_fields_keep(details, &path).bytes};
    } else if (strcmp(type, "text") != 0) {
        sb_field_refuse(format, "type", "must be \"text\", \"json_object\" or \"json_schema\"");
    }
    request->output.calls_come_first = request->format.kind != SB_FORMAT_TEXT;
}

void sb_read_response_format(sb_fields *fields, sb_api_request *request) {
    sb_fields format = sb_field_object(fields, "response_format");
    sb_fields details = sb_field_object(&format, "json_schema");
    sb_read_format(&format, &details, request);
}

void sb_encode_prompt(sb_fields *fields, const char *key, const sb_api_request *request,
                      sb_prompt *prompt) {
    sb_token *tokens;
    size_t count;
    sb_error error;
    if (sb_text_encode(request->service->text, prompt->text.bytes, prompt->text.length,
                       request->add_special_tokens ? SB_ENCODE_ADD_SPECIAL : 0, &tokens, &count,
                       &error) != SB_OK) {
        sb_fault_from_error(fields->fault, key, &error);
        return;
    }
    sb_token *kept = sb_fields_alloc(fields, count, sizeof *kept);
    if (kept && count) {
        prompt->tokens = memcpy(kept, tokens, count * sizeof *kept);
        prompt->count = count;
    }
    sb_free(tokens);
}

sb_string sb_decode_tokens(sb_fields *fields, const char *key, const sb_text *text,
                           const sb_token *tokens, size_t count, unsigned flags) {
    sb_buffer decoded = {0};
    sb_error error;
    if (!fields->fault->status && sb_text_decode(text, tokens, count, flags, &decoded.bytes,
                                                 &decoded.length, &error) != SB_OK)
        sb_fault_from_error(fields->fault, key, &error);
    return sb_fields_keep(fields, &decoded);
}

static void check_rule_sizes(sb_fields *fields, const sb_api_request *request) {
    const sb_request *job = &request->job;
    uint64_t entries = job->stop_token_count + job->sampling.bias_count;
    for (size_t i = 0; i < job->stop_string_count; i++)
        entries += job->stop_strings[i].length;
    if (entries * request->prompt_count > MAX_RULE_ENTRIES)
        sb_fault_set(fields->fault, 400, NULL, NULL,
                     "the bytes of stop and the entries of stop_token_ids and logit_bias, times "
                     "the number of prompts, must be at most %d in one request",
                     MAX_RULE_ENTRIES);
}

static void check_sizes(sb_fields *fields, const sb_api_request *request) {
    const sb_request *job = &request->job;
    if (job->min_tokens > job->max_tokens)
        sb_field_refuse(fields, "min_tokens", "must not exceed the most tokens allowed, %u",
                        job->max_tokens);
    uint32_t max_prompts = request->service->max_prompts;
    if (request->prompt_count * job->choices > max_prompts)
        sb_field_refuse(fields, "n", "times the number of prompts must be at most %u", max_prompts);

    uint64_t entries = 0;
    for (size_t i = 0; i < request->prompt_count; i++)
        entries += request->prompts[i].count;
    entries *= (uint64_t)job->choices * (uint64_t)(1 + SB_MAX(job->prompt_logprobs, 0));
    if (entries > MAX_PROMPT_ENTRIES)
        sb_fault_set(
            fields->fault, 400, NULL, NULL,
            "prompt tokens times n times prompt logprobs must be at most %d in one request",
            MAX_PROMPT_ENTRIES);
    check_rule_sizes(fields, request);
}

void sb_api_request_read_members(sb_api_request *request, const sb_openai *service,
                                 const json_t *body, sb_request_reader *read, int64_t default_seed,
                                 sb_fault *fault) {
    *request = (sb_api_request){.service = service, .body = body, .job = sb_request_defaults()};
    sb_fields fields = sb_fields_open(body, &request->arena, fault);
    for (size_t i = 0; i < SB_COUNT(harmless_members); i++)
        sb_field(&fields, harmless_members[i]);
    check_expectations(&fields, service);
    request->cache_salt = sb_field_string(&fields, "cache_salt");
    read_sampling(&fields, request, default_seed);
    read_stop_rules(&fields, request);
    read_reply_options(&fields, request);
    read(&fields, request);
    sb_fields_close(&fields);
}

void sb_api_request_prepare(sb_api_request *request, sb_fault *fault) {
    sb_fields fields = {.object = request->body, .fault = fault, .arena = &request->arena};
    if (!fault->status && request->conversation.message_count)
        sb_render_conversation(&fields, request);
    if (!fault->status)
        check_sizes(&fields, request);
}

void sb_api_request_read(sb_api_request *request, const sb_openai *service, const json_t *body,
                         sb_request_reader *read, int64_t default_seed, sb_fault *fault) {
    sb_api_request_read_members(request, service, body, read, default_seed, fault);
    sb_api_request_prepare(request, fault);
}

void sb_api_request_free(sb_api_request *request) {
    sb_arena_free(&request->arena);
}
