#include "api/openai/read.h"

#include "base/util.h"

enum { DEFAULT_MAX_TOKENS = 16 };

static void read_prompt(sb_fields *fields, const json_t *value, sb_api_request *request,
                        sb_prompt *prompt) {
    const sb_openai *service = request->service;
    if (json_is_string(value)) {
        prompt->text = (sb_string){json_string_value(value), json_string_length(value)};
        sb_encode_prompt(fields, "prompt", request, prompt);
    } else if (json_is_array(value)) {
        prompt->tokens = sb_field_tokens(fields, "prompt", value, service->model->vocabulary_size);
        prompt->count = json_array_size(value);
        sb_check_prompt_length(fields, service, prompt);
        if (request->echo)
            prompt->text =
                sb_decode_tokens(fields, "prompt", request, prompt->tokens, prompt->count, 0);
    } else {
        sb_field_refuse(fields, "prompt", "must be a string, token ids, or an array of either");
    }
    if (!prompt->count)
        sb_field_refuse(fields, "prompt", "is empty: it needs at least one token");
}

static void read_prompts(sb_fields *fields, sb_api_request *request) {
    sb_field_require(fields, "prompt");
    const json_t *prompt = sb_field(fields, "prompt");
    const json_t *first = json_array_get(prompt, 0);
    bool batched = json_is_string(first) || json_is_array(first);
    size_t count = batched ? json_array_size(prompt) : 1;
    if (count > request->service->max_prompts) {
        sb_field_refuse(fields, "prompt", "holds %zu prompts, and the limit is %u", count,
                        request->service->max_prompts);
        return;
    }
    request->prompts = sb_fields_alloc(fields, count, sizeof *request->prompts);
    for (size_t i = 0; i < count && !fields->fault->kind; i++)
        read_prompt(fields, batched ? json_array_get(prompt, i) : prompt, request,
                    &request->prompts[request->prompt_count++]);
}

/* Some clients send chat's boolean. */
static int32_t read_logprobs(sb_fields *fields) {
    const json_t *value = sb_field(fields, "logprobs");
    if (json_is_boolean(value))
        return json_is_true(value) ? 1 : SB_NO_LOGPROBS;
    return (int32_t)sb_field_integer(fields, "logprobs", 0, SB_MAX_TOP_LOGPROBS, SB_NO_LOGPROBS);
}

void sb_read_completion(sb_fields *fields, sb_api_request *request) {
    sb_read_common(fields, request);
    sb_request *job = &request->job;
    job->max_tokens = DEFAULT_MAX_TOKENS;
    sb_read_length(fields, request);
    sb_read_choice_count(fields, request);
    sb_read_response_format(fields, request);
    sb_field_only(fields, "suffix", "\"\"");
    job->logprobs = read_logprobs(fields);
    request->echo = sb_field_bool(fields, "echo", false);
    if (request->echo)
        job->prompt_logprobs = SB_MAX(job->prompt_logprobs, job->logprobs);
    request->add_special_tokens = sb_field_bool(fields, "add_special_tokens", true);
    sb_field_only(fields, "special_tokens_in_content", "true");
    read_prompts(fields, request);
}
