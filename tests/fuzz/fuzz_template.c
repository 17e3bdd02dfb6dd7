/* The input is a chat template. What it renders must be UTF-8. */
#include "support/fuzz.h"

#include "text/jinja/jinja.h"

static const char variables_text[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" Be\\r\\nbrief. \"},"
    " {\"role\": \"user\", \"content\": \"\\u00c9\\u03a3 <a> \\u0000\\ud83d\\ude00\"},"
    " {\"role\": \"assistant\", \"content\": null,"
    "  \"tool_calls\": [{\"function\": {\"name\": \"f\", \"arguments\": {\"x\": [1.5, -2]}}}]}],"
    " \"tools\": [{\"name\": \"f\", \"parameters\": {}}], \"add_generation_prompt\": true,"
    " \"bos_token\": \"<s>\", \"most\": 9223372036854775807, \"least\": -9223372036854775808}";

bool fuzz_input(sb_string input) {
    static json_t *variables;
    sb_error error = {0};
    if (!variables)
        require(sb_json_parse(variables_text, strlen(variables_text), &variables, &error) == SB_OK,
                error.message);
    sb_buffer output = {0};
    sb_spans none = {0};
    sb_status status =
        sb_jinja_render(input.bytes, input.length, variables, NULL, none, &output, &none, &error);
    if (status == SB_OK)
        fuzz_require_utf8(sb_buffer_text(&output), output.length);
    sb_buffer_free(&output);
    return fuzz_succeeded(status, &error);
}
