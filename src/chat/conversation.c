#include "chat/conversation.h"

#include "json/size.h"

#include <string.h>

const sb_tool *sb_tool_find(const sb_tool *tools, size_t count, const char *name) {
    const sb_tool *namesake = NULL;
    size_t namesakes = 0;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(tools[i].name, name) == 0)
            return &tools[i];
        if (tools[i].namespace_name && strcmp(tools[i].own_name, name) == 0) {
            namesake = &tools[i];
            namesakes++;
        }
    }
    return namesakes == 1 ? namesake : NULL;
}

bool sb_wants_no_reasoning(const sb_conversation *conversation) {
    return conversation->reasoning_effort && strcmp(conversation->reasoning_effort, "none") == 0;
}

/* What a template is given for each, however few values it was sent as. */
enum { MESSAGE_VALUES = 3, CALL_VALUES = 5 };

size_t sb_conversation_count_values(const sb_conversation *conversation) {
    size_t count = sb_json_count_values(conversation->variables);
    for (size_t i = 0; i < conversation->tool_count; i++)
        count += sb_json_count_values(conversation->tools[i].definition);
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
