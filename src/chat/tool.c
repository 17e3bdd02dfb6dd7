#include "chat/tool.h"

#include "base/util.h"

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

/* A type may go on with a variant or a date, as in web_search_preview_2025_03_11. */
bool sb_tool_is_hosted(const char *type) {
    static const char *const families[] = {
        "apply_patch", "code_interpreter",          "computer", "file_search", "image_generation",
        "local_shell", "programmatic_tool_calling", "mcp",      "shell",       "tool_search",
        "web_search",
    };
    for (size_t i = 0; i < SB_COUNT(families); i++) {
        size_t length = strlen(families[i]);
        if (strncmp(type, families[i], length) == 0 && (!type[length] || type[length] == '_'))
            return true;
    }
    return false;
}
