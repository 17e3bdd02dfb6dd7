#include "openai/request.h"

#include "base/util.h"

#include <string.h>

sb_role sb_read_role(sb_fields *message) {
    static const struct {
        const char *name;
        sb_role role;
    } roles[] = {
        {"system", SB_ROLE_SYSTEM},       {"developer", SB_ROLE_SYSTEM}, {"user", SB_ROLE_USER},
        {"assistant", SB_ROLE_ASSISTANT}, {"tool", SB_ROLE_TOOL},        {"function", SB_ROLE_TOOL},
    };
    const char *name = sb_field_name(message, "role");
    for (size_t i = 0; i < SB_COUNT(roles); i++)
        if (strcmp(name, roles[i].name) == 0)
            return roles[i].role;
    sb_field_refuse(message, "role",
                    "must be system, developer, user, assistant or tool, not \"%s\"", name);
    return SB_ROLE_USER;
}

static sb_string read_content_part(sb_fields *part) {
    static const char *const text_types[] = {"text", "input_text", "output_text", "reasoning_text"};
    const char *type = sb_field_name(part, "type");
    const char *key = strcmp(type, "refusal") == 0 ? "refusal" : NULL;
    for (size_t i = 0; i < SB_COUNT(text_types); i++)
        if (strcmp(type, text_types[i]) == 0)
            key = "text";
    if (!key) {
        sb_field_refuse(part, "type", "is \"%s\", and only text is supported", type);
        return (sb_string){0};
    }
    sb_field_require(part, key);
    return sb_field_string(part, key);
}

sb_string sb_read_content(sb_fields *fields, const char *key) {
    const json_t *content = sb_field(fields, key);
    if (json_is_string(content))
        return sb_field_string(fields, key);
    if (content && !json_is_array(content))
        sb_field_refuse(fields, key, "must be a string or an array of parts, not %s",
                        sb_json_type_name(content));
    sb_buffer joined = {0};
    for (size_t i = 0; i < json_array_size(content) && !fields->fault->status; i++) {
        sb_fields part = sb_field_item(fields, key, i);
        sb_string text = read_content_part(&part);
        if (i)
            sb_buffer_append_byte(&joined, '\n');
        if (text.length)
            sb_buffer_append(&joined, text.bytes, text.length);
    }
    return sb_fields_keep(fields, &joined);
}

static void read_past_calls(sb_fields *fields, sb_message *message) {
    size_t count = json_array_size(sb_field_array(fields, "tool_calls"));
    message->calls = sb_fields_alloc(fields, count, sizeof *message->calls);
    for (size_t i = 0; i < count && !fields->fault->status; i++) {
        sb_fields call = sb_field_item(fields, "tool_calls", i);
        sb_field_only(&call, "type", "\"function\"");
        sb_fields function = sb_field_object(&call, "function");
        sb_past_call *past = &message->calls[message->call_count++];
        past->id = sb_field_text(&call, "id", "");
        past->name = sb_field_name(&function, "name");
        past->arguments = sb_field_string(&function, "arguments");
    }
}

static void read_message(sb_fields *fields, sb_message *message) {
    message->role = sb_read_role(fields);
    if (message->role != SB_ROLE_ASSISTANT)
        sb_field_require(fields, "content");
    message->content = sb_read_content(fields, "content");
    message->name = sb_field_text(fields, "name", NULL);
    sb_field_only(fields, "audio", "null");
    sb_field_only(fields, "function_call", "null");
    if (message->role == SB_ROLE_TOOL)
        message->call_id = sb_field_text(fields, "tool_call_id", "");
    if (message->role != SB_ROLE_ASSISTANT)
        return;
    message->reasoning = sb_field_string(fields, "reasoning_content");
    if (!message->reasoning.bytes)
        message->reasoning = sb_field_string(fields, "reasoning");
    read_past_calls(fields, message);
}

void sb_read_messages(sb_fields *fields, sb_api_request *request) {
    sb_conversation *conversation = &request->conversation;
    size_t count = json_array_size(sb_field_array(fields, "messages"));
    if (!count)
        sb_field_refuse(fields, "messages", "is required, with at least one message");
    conversation->messages = sb_fields_alloc(fields, count, sizeof *conversation->messages);
    for (size_t i = 0; i < count && !fields->fault->status; i++) {
        sb_fields message = sb_field_item(fields, "messages", i);
        read_message(&message, &conversation->messages[conversation->message_count++]);
    }
}

void sb_read_template_options(sb_fields *fields, sb_api_request *request) {
    static const char *const reserved[] = {"messages", "tools", "add_generation_prompt"};
    sb_conversation *conversation = &request->conversation;
    sb_fields variables = sb_field_object(fields, "chat_template_kwargs");
    for (size_t i = 0; i < SB_COUNT(reserved); i++)
        if (json_object_get(variables.object, reserved[i]))
            sb_field_refuse(&variables, reserved[i], "must be given in the request itself");
    conversation->variables = variables.object;
    conversation->date = sb_field_text(fields, "template_date", NULL);

    bool continues = sb_field_bool(fields, "continue_final_message", false);
    conversation->continue_final_message = continues;
    conversation->add_generation_prompt =
        sb_field_bool(fields, "add_generation_prompt", !continues);
    if (continues && conversation->add_generation_prompt)
        sb_field_refuse(fields, "continue_final_message", "contradicts add_generation_prompt");
    conversation->special_tokens_in_content =
        sb_field_bool(fields, "special_tokens_in_content", false);
    request->add_special_tokens = sb_field_bool(fields, "add_special_tokens", false);
}

void sb_read_reasoning_effort(sb_fields *fields, const char *key, sb_api_request *request) {
    const sb_dialect *dialect = sb_api_request_dialect(request);
    const char *effort = sb_field_text(fields, key, NULL);
    request->conversation.reasoning_effort = effort;
    /* "medium" is OpenAI's default, and so stands for whatever the model does by itself. */
    if (!effort || dialect->reads_reasoning_effort || strcmp(effort, "medium") == 0)
        return;
    if (strcmp(effort, "none") != 0)
        sb_field_refuse(fields, key,
                        "must be \"none\" or \"medium\": this model has no other levels");
}

static void read_logprobs(sb_fields *fields, sb_request *job) {
    int32_t top = (int32_t)sb_field_integer(fields, "top_logprobs", 0, SB_MAX_TOP_LOGPROBS, 0);
    if (sb_field_bool(fields, "logprobs", false))
        job->logprobs = top;
    else if (top)
        sb_field_refuse(fields, "top_logprobs", "needs logprobs to be true");
}

void sb_read_chat(sb_fields *fields, sb_api_request *request) {
    sb_read_messages(fields, request);
    sb_read_max_tokens(fields, "max_tokens", request);
    sb_read_max_tokens(fields, "max_completion_tokens", request);
    sb_read_choice_count(fields, request);
    read_logprobs(fields, &request->job);
    sb_read_tools(fields, request);
    sb_read_response_format(fields, request);
    sb_read_template_options(fields, request);
    sb_read_reasoning_effort(fields, "reasoning_effort", request);
    sb_field_only(fields, "modalities", "[\"text\"]");
    sb_field_only(fields, "verbosity", "\"medium\"");
    sb_field_only(fields, "echo", "false");
}
