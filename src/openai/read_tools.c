/* `tools`, `tool_choice` and `parallel_tool_calls`, in the shapes of both chat and Responses. */
#include "openai/request.h"

#include <string.h>

enum { MAX_TOOLS = 1024 };

typedef struct {
    sb_tool *tools;
    size_t count;
    bool flat;
} tool_list;

/* Chat puts under a key what Responses has in the object itself. */
static sb_fields details_of(const tool_list *list, sb_fields *fields, const char *key) {
    return list->flat ? *fields : sb_field_object(fields, key);
}

static sb_tool *find_tool(const tool_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->tools[i].name, name) == 0)
            return &list->tools[i];
    return NULL;
}

static void read_tool(sb_fields *fields, tool_list *list) {
    sb_field_only(fields, "type", "\"function\"");
    sb_fields function = details_of(list, fields, "function");
    const char *name = sb_field_name(&function, "name");
    if (find_tool(list, name))
        sb_field_refuse(&function, "name", "repeats \"%s\"", name);
    sb_buffer path = {0};
    sb_buffer_printf(&path, "%s.parameters", function.path);
    list->tools[list->count++] =
        (sb_tool){.name = name,
                  .definition = function.object,
                  .parameters = sb_field(&function, "parameters"),
                  .parameters_path = sb_fields_keep(fields, &path).bytes,
                  .strict = sb_field_bool(&function, "strict", false),
                  .strict_if_possible = list->flat && !sb_field(&function, "strict")};
}

static void allow_named_tool(sb_fields *fields, const tool_list *list) {
    sb_field_only(fields, "type", "\"function\"");
    sb_fields function = details_of(list, fields, "function");
    const char *name = sb_field_name(&function, "name");
    sb_tool *tool = find_tool(list, name);
    if (tool)
        tool->callable = true;
    else
        sb_field_refuse(&function, "name", "is \"%s\", which is not among the tools", name);
}

static void read_mode(sb_fields *fields, const char *key, const char *mode,
                      sb_api_request *request) {
    request->call_required = strcmp(mode, "required") == 0;
    if (!request->call_required && strcmp(mode, "auto") != 0)
        sb_field_refuse(fields, key, "is \"%s\", which is not a way to choose tools", mode);
}

static void read_allowed_tools(sb_fields *choice, const tool_list *list, sb_api_request *request) {
    sb_fields allowed = details_of(list, choice, "allowed_tools");
    read_mode(&allowed, "mode", sb_field_name(&allowed, "mode"), request);
    size_t count = json_array_size(sb_field_array(&allowed, "tools"));
    if (!count || count > MAX_TOOLS)
        sb_field_refuse(&allowed, "tools", "must name from 1 to %d tools", MAX_TOOLS);
    for (size_t i = 0; i < count && !choice->fault->status; i++) {
        sb_fields tool = sb_field_item(&allowed, "tools", i);
        allow_named_tool(&tool, list);
    }
}

static void read_tool_choice(sb_fields *fields, tool_list *list, sb_api_request *request) {
    const json_t *value = sb_field(fields, "tool_choice");
    if (sb_json_is_text(value, "none")) {
        list->count = 0;
    } else if (!json_is_object(value)) {
        read_mode(fields, "tool_choice", sb_field_text(fields, "tool_choice", "auto"), request);
        for (size_t i = 0; i < list->count; i++)
            list->tools[i].callable = true;
    } else {
        sb_fields choice = sb_field_object(fields, "tool_choice");
        if (sb_json_is_text(sb_field(&choice, "type"), "allowed_tools")) {
            read_allowed_tools(&choice, list, request);
        } else {
            allow_named_tool(&choice, list);
            request->call_required = request->single_call = true;
        }
    }
    if (request->call_required && !list->count)
        sb_field_refuse(fields, "tool_choice", "requires a call, but there are no tools");
}

void sb_read_tools(sb_fields *fields, sb_api_request *request) {
    size_t count = json_array_size(sb_field_array(fields, "tools"));
    if (count > MAX_TOOLS) {
        sb_field_refuse(fields, "tools", "has more than %d tools", MAX_TOOLS);
        return;
    }
    tool_list list = {.tools = sb_fields_alloc(fields, count, sizeof(sb_tool)),
                      .flat = request->flat_tools};
    for (size_t i = 0; list.tools && i < count && !fields->fault->status; i++) {
        sb_fields tool = sb_field_item(fields, "tools", i);
        read_tool(&tool, &list);
    }
    read_tool_choice(fields, &list, request);
    request->output.tools = list.tools;
    request->output.tool_count = list.count;
    const sb_dialect *dialect = sb_api_request_dialect(request);
    request->output.form = dialect->form;
    /* Forced into a form that it was never taught, a model tends to repeat its call without end. */
    bool parallel = dialect->writes_tools || !request->call_required;
    request->single_call |= !sb_field_bool(fields, "parallel_tool_calls", parallel);
}

const sb_dialect *sb_api_request_dialect(const sb_api_request *request) {
    const sb_openai *service = request->service;
    return request->output.tool_count ? &service->tool_dialect : &service->plain_dialect;
}
