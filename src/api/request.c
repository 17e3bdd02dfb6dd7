#include "api/request.h"

#include "base/alloc.h"
#include "base/util.h"

/* Each choice repeats its prompt's ids and logprobs, so a small body could ask for a vast reply. */
enum { MAX_PROMPT_ENTRIES = 1 << 24 };

/* Each prompt has a copy of these: 32 bytes for a byte of a stop string, and 8 for a bias. */
enum { MAX_STOP_BYTES = 1 << 20, MAX_RULE_ENTRIES = 1 << 22 };

static void check_rule_sizes(sb_fields *fields, const sb_api_request *request) {
    const sb_request *job = &request->job;
    uint64_t stop_bytes = 0, entries = job->stop_token_count + job->sampling.bias_count;
    for (size_t i = 0; i < job->stop_string_count; i++)
        stop_bytes += job->stop_strings[i].length;
    if (stop_bytes * request->prompt_count > MAX_STOP_BYTES)
        sb_field_refuse(fields, "stop",
                        "has too many bytes: times the number of prompts, at most %d",
                        MAX_STOP_BYTES);
    if (entries * request->prompt_count > MAX_RULE_ENTRIES)
        sb_fault_set(fields->fault, SB_FAILURE_BAD_REQUEST, NULL,
                     "the entries of stop_token_ids and logit_bias, times the number of prompts, "
                     "must be at most %d in one request",
                     MAX_RULE_ENTRIES);
}

/* A small body must not take much memory. */
static void check_sizes(sb_fields *fields, const sb_api_request *request) {
    const sb_request *job = &request->job;
    if (job->min_tokens > job->max_tokens)
        sb_field_refuse(fields, "min_tokens", "must not exceed the most tokens allowed, %u",
                        job->max_tokens);
    uint32_t max_prompts = request->service->max_prompts;
    if (request->prompt_count * job->choices > max_prompts)
        sb_field_refuse(fields, "n", "times the number of prompts must be at most %u", max_prompts);

    uint64_t entries = 0;
    for (size_t i = 0; i < request->prompt_count; i++) {
        sb_check_prompt_length(fields, request->service, &request->prompts[i]);
        entries += request->prompts[i].count;
    }
    entries *= (uint64_t)job->choices * (uint64_t)(1 + SB_MAX(job->prompt_logprobs, 0));
    if (entries > MAX_PROMPT_ENTRIES)
        sb_fault_set(
            fields->fault, SB_FAILURE_BAD_REQUEST, NULL,
            "prompt tokens times n times prompt logprobs must be at most %d in one request",
            MAX_PROMPT_ENTRIES);
    check_rule_sizes(fields, request);
}

void sb_api_request_read_members(sb_api_request *request, const sb_openai *service,
                                 const json_t *body, sb_request_reader *read, int64_t default_seed,
                                 sb_fault *fault) {
    *request = (sb_api_request){.service = service, .body = body, .job = sb_request_defaults()};
    sb_require_model_kind(service, SB_MODEL_GENERATOR, fault);
    sb_fields fields = sb_fields_open(body, &request->arena, fault);
    request->job.sampling.seed = default_seed;
    read(&fields, request);
    sb_fields_close(&fields);
}

void sb_api_request_prepare(sb_api_request *request, sb_fault *fault) {
    sb_fields fields = {.object = request->body, .fault = fault, .arena = &request->arena};
    if (!fault->kind && request->conversation.message_count)
        sb_prepare_conversation(&fields, request);
    if (!fault->kind)
        check_sizes(&fields, request);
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
