/* The members that every API takes, and the steps from JSON to tokenised prompts. */
#include "api/request.h"

#include "base/alloc.h"
#include "base/util.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_CHOICES = 128, MAX_STOP_STRINGS = 256, MAX_STOP_LENGTH = 4096 };

static bool read_token_key(const char *key, uint32_t limit, sb_token *token) {
    uint64_t id = 0;
    const char *at = key;
    for (; *at >= '0' && *at <= '9' && id < limit; at++)
        id = id * 10 + (uint64_t)(*at - '0');
    *token = (sb_token)id;
    return at > key && !*at && id < limit && (key[0] != '0' || !key[1]);
}

/* llama-server bans a token with false. */
static float read_bias(sb_fields *fields, const char *key, const json_t *value) {
    double bias = json_number_value(value);
    if (json_is_false(value))
        return -INFINITY;
    if (json_is_null(value) || (json_is_number(value) && fabs(bias) <= 100))
        return (float)bias;
    sb_field_refuse(fields, key, "must be a number from -100 to 100, or false");
    return 0;
}

static void read_bias_map(sb_fields *fields, uint32_t limit, sb_logit_bias *bias) {
    sb_fields map = sb_field_object(fields, "logit_bias");
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)map.object, key, value) {
        if (!read_token_key(key, limit, &bias->token))
            sb_field_refuse(fields, "logit_bias",
                            "has the key \"%.40s\", not a token id from 0 to %u", key, limit - 1);
        bias++->bias = read_bias(&map, key, value);
    }
}

/* llama-server's form. */
static void read_bias_pairs(sb_fields *fields, uint32_t limit, sb_logit_bias *biases) {
    const json_t *pairs = sb_field(fields, "logit_bias");
    for (size_t i = 0; i < json_array_size(pairs) && !fields->fault->kind; i++) {
        const json_t *pair = json_array_get(pairs, i), *id = json_array_get(pair, 0);
        json_int_t token = json_is_integer(id) ? json_integer_value(id) : -1;
        char key[40];
        snprintf(key, sizeof key, "logit_bias[%zu][1]", i);
        if (json_array_size(pair) != 2 || token < 0 || token >= limit)
            sb_field_refuse(fields, "logit_bias",
                            "must hold pairs of a token id from 0 to %u and a bias", limit - 1);
        biases[i] =
            (sb_logit_bias){(sb_token)token, read_bias(fields, key, json_array_get(pair, 1))};
    }
}

static void read_logit_bias(sb_fields *fields, sb_api_request *request) {
    const json_t *given = sb_field(fields, "logit_bias");
    size_t count = json_object_size(given) + json_array_size(given);
    sb_logit_bias *biases = sb_fields_alloc(fields, count, sizeof *biases);
    if (!biases)
        return;
    uint32_t limit = request->service->model->vocabulary_size;
    (json_is_array(given) ? read_bias_pairs : read_bias_map)(fields, limit, biases);
    request->job.sampling.biases = biases;
    request->job.sampling.bias_count = count;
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

/* In llama-server and Ollama, -1 and -2 mean as many as fit. */
void sb_read_max_tokens(sb_fields *fields, const char *key, sb_api_request *request) {
    int64_t limit = sb_field_integer(fields, key, -2, INT64_MAX, request->job.max_tokens);
    request->job.max_tokens = limit >= 0 && limit < SB_UNLIMITED ? (uint32_t)limit : SB_UNLIMITED;
}

/* Of several names, the last one here wins. */
void sb_read_length(sb_fields *fields, sb_api_request *request) {
    sb_read_max_tokens(fields, "max_tokens", request);
    sb_read_max_tokens(fields, "max_completion_tokens", request);
    sb_read_max_tokens(fields, "n_predict", request);
}

void sb_read_choice_count(sb_fields *fields, sb_api_request *request) {
    uint32_t choices = (uint32_t)sb_field_integer(fields, "n", 1, MAX_CHOICES, 1);
    request->job.choices = choices;
    if (sb_field_integer(fields, "best_of", 1, MAX_CHOICES, choices) > choices)
        sb_field_refuse(fields, "best_of", "is not supported beyond n");
}

sb_string sb_decode_tokens(sb_fields *fields, const char *key, sb_api_request *request,
                           const sb_token *tokens, size_t count, unsigned flags) {
    const sb_text *text = request->service->text;
    if (!fields->fault->kind)
        sb_count_decoded_bytes(fields, key, request, tokens, count);
    sb_buffer decoded = {0};
    sb_error error;
    if (!fields->fault->kind && sb_text_decode(text, tokens, count, flags, &decoded.bytes,
                                               &decoded.length, &error) != SB_OK)
        sb_fault_from_error(fields->fault, key, &error);
    return sb_fields_keep(fields, &decoded);
}

void sb_api_request_read_members(sb_api_request *request, const sb_openai *service,
                                 const json_t *body, sb_request_reader *read, int64_t default_seed,
                                 sb_fault *fault) {
    *request = (sb_api_request){.service = service, .body = body, .job = sb_request_defaults()};
    sb_fields fields = sb_fields_open(body, &request->arena, fault);
    sb_read_hints(&fields, request);
    read_sampling(&fields, request, default_seed);
    read_stop_rules(&fields, request);
    read_reply_options(&fields, request);
    read(&fields, request);
    sb_fields_close(&fields);
}

void sb_api_request_prepare(sb_api_request *request, sb_fault *fault) {
    sb_fields fields = {.object = request->body, .fault = fault, .arena = &request->arena};
    if (!fault->kind && request->conversation.message_count)
        sb_prepare_conversation(&fields, request);
    if (!fault->kind)
        sb_check_sizes(&fields, request);
}

void sb_api_request_read(sb_api_request *request, const sb_openai *service, const json_t *body,
                         sb_request_reader *read, int64_t default_seed, sb_fault *fault) {
    sb_api_request_read_members(request, service, body, read, default_seed, fault);
    sb_api_request_prepare(request, fault);
}

void sb_api_request_free(sb_api_request *request) {
    sb_arena_free(&request->arena);
    sb_free(request->tools);
    json_decref(request->made);
    json_decref(request->omitted_tools);
    json_decref(request->unenforced);
}
