/* <tool_call>{"name": "f", "arguments": {}}</tool_call>, for each call. */
#include "chat/formats/formats.h"

const sb_call_format sb_hermes_calls = {
    .shape = SB_CALLS_TAGGED,
    .open = "<tool_call>",
    .close = "</tool_call>",
    .arguments_key = "arguments",
    .template_words = {"<tool_call>"},
    .history_word = "tool_calls",
};

const char sb_hermes_tools_opening[] =
    "# Tools\n\nYou can call these functions, each described by one line of JSON:\n<tools>\n";
const char sb_hermes_tools_closing[] =
    "</tools>\n\nTo call one, write:\n"
    "<tool_call>\n{\"name\": <function name>, \"arguments\": <JSON object>}\n</tool_call>\n"
    "Its result will come back between <tool_response> and </tool_response>.";
