/* A conversation becomes a prompt. The spans that come out of the template show what it has left
 * out, which is then laid out another way and rendered again. */
#include "base/util.h"
#include "chat/variables.h"
#include "text/prompt.h"

#include <string.h>

/* Each round moves every message that is lost, and a message has only two other places. */
enum { MAX_ROUNDS = 8 };

typedef struct {
    sb_fields *fields;
    const sb_api_request *request;
    sb_layout layout;
    bool *shown; /* for each source of spans, whether the last rendering has any of it */
    sb_rendering prompt;
    sb_error error;
} renderer;

/* As in transformers, white space before the cut goes if the template trims it after the tag. */
static bool cut_at_continuation(sb_rendering *rendering) {
    for (size_t i = rendering->spans.count; i-- > 0;) {
        const sb_span *span = &rendering->spans.items[i];
        if (span->source != SB_SOURCE_CONTINUATION)
            continue;
        size_t after = span->start + strlen(SB_CONTINUATION_TAG);
        bool trims = after >= rendering->text.length || rendering->text.bytes[after] != ' ';
        sb_rendering_cut(rendering, span->start, trims);
        return true;
    }
    return false;
}

static sb_status render(renderer *r, bool probe, sb_rendering *rendering) {
    const sb_conversation *conversation = &r->request->conversation;
    sb_variables variables;
    sb_rendering_free(rendering);
    sb_status status =
        sb_variables_make(&variables, r->request, &r->layout, probe)
            ? sb_text_render_spans(r->request->service->text, variables.object, conversation->date,
                                   variables.spans, rendering, &r->error)
            : SB_FAIL_NOMEM(&r->error);
    sb_variables_free(&variables);
    if (status != SB_OK)
        return status;
    if (conversation->continue_final_message && !cut_at_continuation(rendering))
        sb_field_refuse(r->fields, "continue_final_message",
                        "is not possible: the chat template leaves out the final message");
    memset(r->shown, 0, r->layout.source_count * sizeof *r->shown);
    for (size_t i = 0; i < rendering->spans.count; i++)
        r->shown[rendering->spans.items[i].source] = true;
    return SB_OK;
}

static bool has_text(const sb_layout *layout, const sb_entry *entry) {
    const sb_message *message = entry->message;
    if (!message)
        return sb_layout_has(layout, entry);
    for (size_t i = 0; i < message->content.length; i++)
        if (!sb_is_json_space(message->content.bytes[i]))
            return true;
    return message->call_count && entry->calls_in_text;
}

static bool has_lost_a_call(const renderer *r, const sb_entry *entry) {
    for (size_t i = 0; entry->message && i < entry->message->call_count; i++)
        if (!r->shown[entry->source + 1 + i])
            return true;
    return false;
}

/* Whether anything changed, so that the conversation must be rendered again. */
static bool write_lost_calls_as_text(renderer *r) {
    bool changed = false;
    for (size_t i = 0; i < r->layout.count; i++) {
        sb_entry *entry = &r->layout.entries[i];
        if (!entry->calls_in_text && has_lost_a_call(r, entry))
            changed = entry->calls_in_text = true;
    }
    return changed;
}

/* Leaves `lost` on those entries that had it and are not shown, and tells whether there are any. */
static bool clear_shown(renderer *r) {
    bool any = false;
    for (size_t i = 0; i < r->layout.count; i++) {
        sb_entry *entry = &r->layout.entries[i];
        entry->lost &= !r->shown[entry->source];
        any |= entry->lost;
    }
    return any;
}

/* A template may use up a message on purpose, such as a system's "/no_think" or an answer that is
 * all reasoning. It is lost only if a word that is added to it does not come through either. */
static bool find_lost_messages(renderer *r) {
    for (size_t i = 0; i < r->layout.count; i++)
        r->layout.entries[i].lost = has_text(&r->layout, &r->layout.entries[i]);
    if (!clear_shown(r))
        return false;
    sb_rendering probed = {0};
    if (render(r, true, &probed) == SB_ERR_NOMEM)
        sb_fault_out_of_memory(r->fields->fault);
    sb_rendering_free(&probed);
    return clear_shown(r);
}

static void describe_loss(const renderer *r, sb_fault *fault) {
    const sb_entry *entry = r->layout.entries;
    while (!entry->lost)
        entry++;
    if (entry->message)
        sb_fault_set(fault, SB_FAILURE_BAD_REQUEST, "messages",
                     "the chat template leaves out message %zu of the conversation, and has no "
                     "other turn that can carry it",
                     (size_t)(entry->message - r->request->conversation.messages) + 1);
    else
        sb_fault_set(fault, SB_FAILURE_BAD_REQUEST, "tools",
                     "the chat template has no turn that can carry tools");
}

typedef enum { COMPLETE, REARRANGED, STUCK } outcome;

/* `cause` keeps the first failure, since that is about the conversation as it was sent. */
static outcome try_layout(renderer *r, sb_fault *cause) {
    sb_layout *layout = &r->layout;
    bool as_sent = r->request->conversation.as_sent;
    sb_status status = render(r, false, &r->prompt);
    if (status != SB_OK) {
        bool is_refusal = status == SB_ERR_ARGUMENT && !as_sent;
        sb_fault_from_error(is_refusal ? cause : r->fields->fault, NULL, &r->error);
        return sb_layout_blame(layout) && sb_layout_move_lost(layout, true) ? REARRANGED : STUCK;
    }
    if (as_sent)
        return COMPLETE;
    if (write_lost_calls_as_text(r))
        return REARRANGED;
    if (!find_lost_messages(r))
        return COMPLETE;
    describe_loss(r, cause);
    return sb_layout_move_lost(layout, false) ? REARRANGED : STUCK;
}

static void render_every_message(renderer *r) {
    sb_fault cause = {0}, *fault = r->fields->fault;
    outcome result = REARRANGED;
    for (int round = 0; result == REARRANGED && !fault->kind && round < MAX_ROUNDS; round++)
        result = try_layout(r, &cause);
    if (result == COMPLETE || fault->kind)
        return;
    /* Rounds that only rewrote calls have noted no cause. */
    sb_fault_set(&cause, SB_FAILURE_BAD_REQUEST, "messages",
                 "the chat template leaves out earlier tool calls");
    *fault = cause;
}

static bool ends_with(sb_string text, const char *ending) {
    size_t length = strlen(ending);
    return text.length >= length && memcmp(text.bytes + text.length - length, ending, length) == 0;
}

/* A marker that is a user's text opens and closes nothing. */
static bool ends_with_marker(sb_string text, const sb_spans *spans, const char *marker) {
    return ends_with(text, marker) &&
           !sb_spans_touch_literal(spans, text.length - strlen(marker), text.length);
}

static sb_reasoning reasoning_after(const sb_api_request *request, const sb_rendering *prompt) {
    sb_string text = {sb_buffer_text(&prompt->text), prompt->text.length};
    while (text.length && sb_is_json_space(text.bytes[text.length - 1]))
        text.length--;
    if (!sb_api_request_dialect(request)->reasons ||
        ends_with_marker(text, &prompt->spans, SB_THINK_CLOSE))
        return SB_REASONING_NONE;
    if (ends_with_marker(text, &prompt->spans, SB_THINK_OPEN))
        return SB_REASONING_OPEN;
    return request->conversation.continue_final_message ? SB_REASONING_NONE : SB_REASONING_OPTIONAL;
}

static void set_output_rules(sb_fields *fields, sb_api_request *request,
                             const sb_rendering *prompt) {
    const sb_openai *service = request->service;
    request->output.reasoning = reasoning_after(request, prompt);
    if (request->output.reasoning == SB_REASONING_OPEN &&
        sb_wants_no_reasoning(&request->conversation))
        sb_field_refuse(fields, "reasoning_effort",
                        "cannot be \"none\": this model always reasons");
    request->job.shown_tokens = service->marker_tokens;
    request->job.shown_token_count =
        request->output.tool_count ? service->marker_count : service->reasoning_marker_count;
}

void sb_render_conversation(sb_fields *fields, sb_api_request *request) {
    const sb_openai *service = request->service;
    if (!sb_text_chat_template(service->text, request->output.tool_count)) {
        sb_fault_set(fields->fault, SB_FAILURE_BAD_REQUEST, NULL,
                     "%s has no chat template: use /v1/completions, or give it one with "
                     "--chat-template",
                     service->model_name);
        return;
    }
    renderer r = {.fields = fields, .request = request};
    if (!sb_layout_start(&r.layout, fields, request) ||
        !(r.shown = sb_fields_alloc(fields, r.layout.source_count, sizeof *r.shown)) ||
        !(request->prompts = sb_fields_alloc(fields, 1, sizeof *request->prompts)))
        return;
    request->prompt_count = 1;
    render_every_message(&r);
    if (!fields->fault->kind)
        set_output_rules(fields, request, &r.prompt);
    if (!fields->fault->kind)
        sb_encode_chat(fields, request, &r.prompt, request->prompts);
    sb_rendering_free(&r.prompt);
}
