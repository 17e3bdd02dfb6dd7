/* {"name": "f", "parameters": {}}, as the whole answer. */
#include "chat/formats/formats.h"

const sb_call_format sb_llama_calls = {
    .shape = SB_CALLS_BARE,
    .arguments_key = "parameters",
    .other_start = "{\"type\": \"function\", \"name\": ",
    .tag = "<|python_tag|>",
    .sign = "\"parameters\"",
    .arguments_start = "\", \"parameters\": {",
    .template_words = {"ipython", "\"parameters\""},
};
