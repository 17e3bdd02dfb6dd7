/* The members of a Responses request that its reply repeats. */
#include "api/openai/reply.h"
#include "base/util.h"

#include <string.h>

static void repeat_member(sb_buffer *out, const json_t *object, const char *key,
                          const char *otherwise) {
    sb_emit_json(out, key, sb_json_member(object, key), otherwise);
}

static bool was_strict(const sb_api_request *request, const sb_tool *tool) {
    if (!tool->strict_if_possible || !tool->callable)
        return tool->strict;
    size_t length = strlen(tool->parameters_path);
    for (size_t i = 0; i < json_array_size(request->unenforced); i++) {
        const char *path = json_string_value(json_array_get(request->unenforced, i));
        if (strncmp(path, tool->parameters_path, length) == 0)
            return false;
    }
    return true;
}

static void echo_tool(sb_buffer *out, const sb_api_request *request, const sb_tool *tool) {
    sb_emit_object(out, NULL);
    sb_emit_text(out, "type", tool->custom ? "custom" : "function");
    sb_emit_text(out, "name", tool->own_name);
    if (tool->custom) {
        repeat_member(out, tool->sent, "description", "\"\"");
        repeat_member(out, tool->sent, "format", "{\"type\":\"text\"}");
    } else {
        repeat_member(out, tool->sent, "description", "null");
        sb_emit_json(out, "parameters", tool->parameters, "null");
        sb_emit_bool(out, "strict", was_strict(request, tool));
    }
    sb_emit_object_end(out);
}

/* Writes the tools from `first` on that share its namespace, and returns where they end. */
static size_t echo_namespace(sb_buffer *out, const sb_api_request *request, size_t first) {
    const sb_tool *tools = request->tools;
    const json_t *sent = tools[first].sent_namespace;
    sb_emit_object(out, NULL);
    sb_emit_text(out, "type", "namespace");
    sb_emit_text(out, "name", tools[first].namespace_name);
    repeat_member(out, sent, "description", "\"\"");
    sb_emit_array(out, "tools");
    size_t end = first;
    while (end < request->tool_count && tools[end].sent_namespace == sent)
        echo_tool(out, request, &tools[end++]);
    sb_emit_array_end(out);
    sb_emit_object_end(out);
    return end;
}

static void echo_tools(sb_buffer *out, const sb_api_request *request) {
    sb_emit_array(out, "tools");
    for (size_t i = 0; i < request->tool_count;) {
        if (request->tools[i].sent_namespace)
            i = echo_namespace(out, request, i);
        else
            echo_tool(out, request, &request->tools[i++]);
    }
    sb_emit_array_end(out);
}

void sb_echo_settings(sb_buffer *out, const sb_api_request *request) {
    static const char *const defaults[][2] = {
        {"instructions", "null"},
        {"max_output_tokens", "null"},
        {"metadata", "{}"},
        {"parallel_tool_calls", "true"},
        {"reasoning", "null"},
        {"temperature", "1.0"},
        {"text", "{\"format\":{\"type\":\"text\"}}"},
        {"tool_choice", "\"auto\""},
        {"top_p", "1.0"},
    };
    for (size_t i = 0; i < SB_COUNT(defaults); i++)
        repeat_member(out, request->body, defaults[i][0], defaults[i][1]);
    sb_emit_text(out, "truncation", "disabled"); /* whatever was asked */
    echo_tools(out, request);
}
