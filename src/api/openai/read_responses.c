/* A Responses request. The items of its `input` become the messages that chat would have sent. */
#include "api/openai/read.h"

#include "base/util.h"

#include <string.h>

typedef struct {
    sb_api_request *request;
    sb_past_call *free_calls; /* room for every call, so that a message's calls lie together */
} item_reader;

/* The call of a hosted tool, from a turn that another server answered. */
typedef struct {
    const char *type, *name, *arguments_key;
    const char *result_key; /* NULL if the result is an item of its own */
} hosted_call;

static const hosted_call hosted_calls[] = {
    {"apply_patch_call", "apply_patch", "operation", NULL},
    {"code_interpreter_call", "code_interpreter", "code", "outputs"},
    {"file_search_call", "file_search", "queries", "results"},
    {"local_shell_call", "local_shell", "action", NULL},
    {"mcp_call", "mcp", "arguments", "output"},
    {"shell_call", "shell", "action", NULL},
    {"tool_search_call", "tool_search", "arguments", NULL},
    {"web_search_call", "web_search", "action", "results"},
};

static sb_message *add_message(item_reader *reader, sb_role role) {
    sb_conversation *conversation = &reader->request->conversation;
    sb_message *message = &conversation->messages[conversation->message_count++];
    *message = (sb_message){.role = role, .calls = reader->free_calls};
    return message;
}

/* Reasoning, text and calls that follow each other are one turn of the assistant's. */
static sb_message *open_turn(item_reader *reader) {
    sb_conversation *conversation = &reader->request->conversation;
    size_t count = conversation->message_count;
    bool is_open = count && conversation->messages[count - 1].role == SB_ROLE_ASSISTANT;
    return is_open ? &conversation->messages[count - 1] : add_message(reader, SB_ROLE_ASSISTANT);
}

static void read_message(sb_fields *item, item_reader *reader) {
    sb_role role = sb_read_role(item);
    sb_field_require(item, "content");
    sb_message *message = role == SB_ROLE_ASSISTANT ? open_turn(reader) : NULL;
    if (!message || message->content.bytes)
        message = add_message(reader, role);
    message->content = sb_read_content(item, "content");
}

/* Reasoning that another server has encrypted holds nothing for this model. */
static void read_reasoning(sb_fields *item, item_reader *reader) {
    sb_string text = sb_read_content(item, "content");
    if (!text.length)
        text = sb_read_content(item, "summary");
    if (text.length)
        add_message(reader, SB_ROLE_ASSISTANT)->reasoning = text;
}

/* Some items have only the one id, and some only the other. */
static const char *read_call_id(sb_fields *item) {
    return sb_field_text(item, "call_id", sb_field_text(item, "id", ""));
}

static void add_call(sb_fields *item, item_reader *reader, const char *name, sb_string arguments) {
    open_turn(reader)->call_count++;
    name = sb_qualified_name(item, sb_field_text(item, "namespace", NULL), name);
    *reader->free_calls++ = (sb_past_call){read_call_id(item), name, arguments};
}

static void add_result(sb_fields *item, item_reader *reader, sb_string content) {
    sb_message *message = add_message(reader, SB_ROLE_TOOL);
    message->call_id = read_call_id(item);
    message->content = content;
}

static void read_function_call(sb_fields *item, item_reader *reader) {
    add_call(item, reader, sb_field_name(item, "name"), sb_field_as_text(item, "arguments"));
}

static void read_custom_call(sb_fields *item, item_reader *reader) {
    add_call(item, reader, sb_field_name(item, "name"), sb_read_as_arguments(item, "input"));
}

static void read_result(sb_fields *item, item_reader *reader) {
    sb_field_require(item, "output");
    add_result(item, reader, sb_read_content(item, "output"));
}

static void add_hosted_result(sb_fields *item, item_reader *reader, const char *key) {
    if (!sb_field(item, key))
        key = sb_field(item, "error") ? "error" : "status";
    add_result(item, reader, sb_field_as_text(item, key));
}

static void read_hosted_call(sb_fields *item, item_reader *reader, const hosted_call *call) {
    const char *key = call->arguments_key;
    bool is_whole = json_is_object(sb_field(item, key)) || strcmp(key, "arguments") == 0;
    add_call(item, reader, sb_field_text(item, "name", call->name),
             is_whole ? sb_field_as_text(item, key) : sb_read_as_arguments(item, key));
    if (call->result_key)
        add_hosted_result(item, reader, call->result_key);
}

static void read_hosted_result(sb_fields *item, item_reader *reader) {
    add_hosted_result(item, reader, "output");
}

static void read_additional_tools(sb_fields *item, item_reader *reader) {
    sb_read_further_tools(item, reader->request);
}

static void read_found_tools(sb_fields *item, item_reader *reader) {
    sb_read_further_tools(item, reader->request);
    add_hosted_result(item, reader, "status");
}

static void read_item(sb_fields *item, item_reader *reader) {
    static const struct {
        const char *type;
        void (*read)(sb_fields *item, item_reader *reader);
    } kinds[] = {
        {"message", read_message},
        {"reasoning", read_reasoning},
        {"function_call", read_function_call},
        {"function_call_output", read_result},
        {"custom_tool_call", read_custom_call},
        {"custom_tool_call_output", read_result},
        {"additional_tools", read_additional_tools},
        {"tool_search_output", read_found_tools},
        {"apply_patch_call_output", read_hosted_result},
        {"local_shell_call_output", read_hosted_result},
        {"shell_call_output", read_hosted_result},
    };
    const char *type = sb_field_text(item, "type", "message");
    for (size_t i = 0; i < SB_COUNT(kinds); i++) {
        if (strcmp(type, kinds[i].type) == 0) {
            kinds[i].read(item, reader);
            return;
        }
    }
    for (size_t i = 0; i < SB_COUNT(hosted_calls); i++) {
        if (strcmp(type, hosted_calls[i].type) == 0) {
            read_hosted_call(item, reader, &hosted_calls[i]);
            return;
        }
    }
    if (strcmp(type, "mcp_list_tools") != 0) /* it describes a tool that is left out */
        sb_field_refuse(item, "type", "is \"%s\", which is not supported", type);
}

/* Many templates take just one system message, so instructions join one that is there. */
static void put_instructions_first(sb_fields *fields, sb_conversation *conversation) {
    sb_string instructions = sb_field_string(fields, "instructions");
    sb_message *first = conversation->messages;
    if (!instructions.length || fields->fault->kind)
        return;
    if (conversation->message_count && first->role == SB_ROLE_SYSTEM) {
        sb_buffer joined = {0};
        sb_buffer_append(&joined, instructions.bytes, instructions.length);
        sb_buffer_append_text(&joined, "\n\n");
        sb_buffer_append(&joined, first->content.bytes, first->content.length);
        instructions = sb_fields_keep(fields, &joined);
    } else {
        memmove(first + 1, first, conversation->message_count++ * sizeof *first);
    }
    *first = (sb_message){.role = SB_ROLE_SYSTEM, .content = instructions};
}

static void read_input(sb_fields *fields, sb_api_request *request) {
    sb_conversation *conversation = &request->conversation;
    const json_t *input = sb_field(fields, "input");
    size_t count = json_array_size(input);
    if (input && !json_is_array(input) && !json_is_string(input))
        sb_field_refuse(fields, "input", "must be a string or an array of items, not %s",
                        sb_json_type_name(input));
    /* An item makes two messages at most. */
    conversation->messages = sb_fields_alloc(fields, 2 * count + 2, sizeof(sb_message));
    item_reader reader = {request, sb_fields_alloc(fields, count, sizeof(sb_past_call))};
    if (!conversation->messages || !reader.free_calls)
        return;
    if (json_is_string(input))
        add_message(&reader, SB_ROLE_USER)->content = sb_field_string(fields, "input");
    for (size_t i = 0; i < count && !fields->fault->kind; i++) {
        sb_fields item = sb_field_item(fields, "input", i);
        read_item(&item, &reader);
    }
    put_instructions_first(fields, conversation);
    if (!conversation->message_count)
        sb_field_refuse(fields, "input", "is required, with at least one message");
}

static void read_logprobs(sb_fields *fields, sb_request *job) {
    int32_t top = (int32_t)sb_field_integer(fields, "top_logprobs", 0, SB_MAX_TOP_LOGPROBS, 0);
    const json_t *include = sb_field_array(fields, "include");
    bool wanted = top > 0;
    for (size_t i = 0; i < json_array_size(include); i++)
        wanted |= sb_json_is_text(json_array_get(include, i), "message.output_text.logprobs");
    job->logprobs = wanted ? top : SB_NO_LOGPROBS;
}

static void refuse_stored_state(sb_fields *fields) {
    static const char *const keys[] = {"previous_response_id", "conversation", "prompt"};
    for (size_t i = 0; i < SB_COUNT(keys); i++)
        if (sb_field(fields, keys[i]))
            sb_field_refuse(fields, keys[i],
                            "is not supported: nothing is stored, so send everything as input");
    sb_field_only(fields, "background", "false");
}

/* Nothing is ever cut: with "auto" too, an input that does not fit is refused. */
static void read_truncation(sb_fields *fields) {
    const char *strategy = sb_field_text(fields, "truncation", "disabled");
    if (strcmp(strategy, "disabled") != 0 && strcmp(strategy, "auto") != 0)
        sb_field_refuse(fields, "truncation", "must be \"disabled\" or \"auto\"");
}

void sb_read_responses(sb_fields *fields, sb_api_request *request) {
    sb_read_common(fields, request);
    refuse_stored_state(fields);
    request->strict_by_default = true;
    sb_read_tools(fields, request);
    read_input(fields, request);
    sb_read_tool_choice(fields, "tool_choice", request);
    sb_read_max_tokens(fields, "max_output_tokens", request);
    read_logprobs(fields, &request->job);
    sb_read_template_options(fields, request);
    read_truncation(fields);
    sb_field_object(fields, "metadata");

    sb_fields text = sb_field_object(fields, "text");
    sb_fields format = sb_field_object(&text, "format");
    sb_read_format(&format, request);
    sb_read_other_formats(fields, request);

    sb_fields reasoning = sb_field_object(fields, "reasoning");
    sb_read_reasoning_effort(&reasoning, "effort", request);
}
