/* A tool as the model is given it: a function, however the request wrapped it. */
#ifndef SB_CHAT_TOOL_H
#define SB_CHAT_TOOL_H

#include "json/json.h"

/* The one parameter of the function that stands for a custom tool. */
#define SB_CUSTOM_INPUT "input"

typedef struct {
    const char *name;            /* that the model knows it by */
    const json_t *definition;    /* {"name", "description", "parameters", ...} */
    const json_t *parameters;    /* may be NULL */
    const char *parameters_path; /* where they are in the request, such as "tools[0].parameters" */
    bool strict;
    bool strict_if_possible; /* its calls are masked as a strict tool's, but it is never refused */
    bool callable;           /* tool_choice allows it */

    /* As the client knows it. */
    const json_t *sent, *sent_namespace;
    const char *own_name;
    const char *namespace_name; /* NULL outside a namespace, as `sent_namespace` is */
    bool custom;                /* it takes free text */
} sb_tool;

/* The tool of that name, or else the only one in a namespace that has it as its own. May be NULL.
 */
const sb_tool *sb_tool_find(const sb_tool *tools, size_t count, const char *name);

/* Whether this type of tool is one that OpenAI runs itself or trains its own models for. */
bool sb_tool_is_hosted(const char *type);

#endif
