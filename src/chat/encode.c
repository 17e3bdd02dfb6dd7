/* A prompt's text becomes its ids, unless it has far too many. */
#include "api/request.h"
#include "base/alloc.h"
#include "base/util.h"

#include <string.h>

/* A prompt that misses the context by little is counted to its end, so that its refusal can say by
 * how much. */
enum { ALWAYS_COUNTED = 1 << 16 };

static void encode(sb_fields *fields, const char *key, const sb_api_request *request,
                   sb_string text, sb_prompt_rules rules, sb_prompt *prompt) {
    uint32_t context = request->service->engine_info->options.context;
    bool only_counts = !request->body; /* /tokenize, whose text need not fit */
    rules.add_special = request->add_special_tokens;
    rules.limit = only_counts ? SB_MAX(context, (uint32_t)SB_MAX_REQUEST_TOKEN_IDS)
                              : SB_MAX(2 * (size_t)context, (size_t)ALWAYS_COUNTED);
    sb_token *tokens;
    size_t count;
    sb_error error;
    sb_status status = sb_text_encode_prompt(request->service->text, text.bytes, text.length,
                                             &rules, &tokens, &count, &error);
    if (count > rules.limit) {
        sb_fault_set(fields->fault, SB_FAILURE_CONTEXT_LENGTH, NULL,
                     "the prompt has more than %zu tokens, but the context holds %u", rules.limit,
                     context);
    } else if (status != SB_OK) {
        sb_fault_from_error(fields->fault, key, &error);
    } else {
        sb_token *kept = sb_fields_alloc(fields, count, sizeof *kept);
        if (kept && count) {
            prompt->tokens = memcpy(kept, tokens, count * sizeof *kept);
            prompt->count = count;
        }
    }
    sb_free(tokens);
}

void sb_encode_prompt(sb_fields *fields, const char *key, const sb_api_request *request,
                      sb_prompt *prompt) {
    encode(fields, key, request, prompt->text, (sb_prompt_rules){0}, prompt);
}

void sb_encode_chat(sb_fields *fields, const sb_api_request *request, const sb_rendering *rendering,
                    sb_prompt *prompt) {
    sb_string text = {sb_buffer_text(&rendering->text), rendering->text.length};
    prompt->text = (sb_string){"", 0};
    encode(fields, NULL, request, text,
           (sb_prompt_rules){.is_chat = true, .spans = rendering->spans}, prompt);
}
