/* The limits on a request that keep a small body from taking much memory. */
#include "api/request.h"

#include "base/util.h"

/* Each choice repeats its prompt's ids and logprobs, so a small body could ask for a vast reply. */
enum { MAX_PROMPT_ENTRIES = 1 << 24 };

/* Each prompt gets its own copy of these: 32 bytes for a byte of a stop string, and 8 for a bias.
 */
enum { MAX_STOP_BYTES = 1 << 20, MAX_RULE_ENTRIES = 1 << 22 };

/* An id of a few bytes can stand for hundreds. */
enum { MAX_DECODED_BYTES = 16 << 20 };

/* What a template is given for each, however few values it was sent as. */
enum { MESSAGE_VALUES = 3, CALL_VALUES = 5 };

static size_t count_template_values(const sb_api_request *request) {
    const sb_conversation *conversation = &request->conversation;
    size_t count = sb_json_count_values(conversation->variables);
    for (size_t i = 0; i < request->output.tool_count; i++)
        count += sb_json_count_values(request->output.tools[i].definition);
    for (size_t i = 0; i < conversation->message_count; i++) {
        const sb_message *message = &conversation->messages[i];
        count += MESSAGE_VALUES;
        for (size_t k = 0; k < message->call_count; k++) {
            sb_string arguments = message->calls[k].arguments;
            sb_json_size size = sb_json_measure(arguments.bytes, arguments.length);
            count += CALL_VALUES + size.values + size.token_ids;
        }
    }
    return count;
}

/* The code is the one on which an agent shortens its history. */
void sb_prepare_conversation(sb_fields *fields, sb_api_request *request) {
    size_t count = count_template_values(request);
    if (count <= SB_MAX_INNER_VALUES)
        sb_render_conversation(fields, request);
    else
        sb_fault_set(fields->fault, SB_FAILURE_CONTEXT_LENGTH, NULL,
                     "the messages, tools and chat_template_kwargs come to %zu JSON values, and "
                     "the limit is %d",
                     count, SB_MAX_INNER_VALUES);
}

void sb_check_prompt_length(sb_fields *fields, const sb_openai *service, const sb_prompt *prompt) {
    uint32_t context = service->engine_info->options.context;
    if (prompt->count > context)
        sb_fault_set(fields->fault, SB_FAILURE_CONTEXT_LENGTH, NULL,
                     "the prompt has %zu tokens, but the context holds %u", prompt->count, context);
}

void sb_count_decoded_bytes(sb_fields *fields, const char *key, sb_api_request *request,
                            const sb_token *tokens, size_t count) {
    for (size_t i = 0; i < count; i++)
        request->decoded_bytes += sb_token_bytes(request->service->vocabulary, tokens[i]).length;
    if (request->decoded_bytes > MAX_DECODED_BYTES)
        sb_field_refuse(fields, key, "has ids that decode to more than %d bytes",
                        MAX_DECODED_BYTES);
}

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

void sb_check_sizes(sb_fields *fields, const sb_api_request *request) {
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
