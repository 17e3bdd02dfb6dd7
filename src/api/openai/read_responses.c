#include "api/request.h"

#include "base/util.h"

#include <string.h>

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
    refuse_stored_state(fields);
    request->flat_tools = true;
    sb_read_tools(fields, request);
    sb_read_input(fields, request);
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
