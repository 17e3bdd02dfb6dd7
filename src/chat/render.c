/* A conversation becomes a prompt. The spans that come out of the template show what it has left
 * out, which is then laid out another way and rendered again. */
#include "chat/render.h"

#include "base/alloc.h"
#include "chat/variables.h"

#include <string.h>

/* Each round moves every message that is lost, and a message has only two other places. */
enum { MAX_ROUNDS = 8 };

typedef struct {
    sb_error error; /* SB_OK while there is none */
    sb_about about;
} failure;

typedef struct {
    const sb_text *text;
    sb_layout layout;
    bool *shown;          /* for each source of spans, whether the last rendering has any of it */
    sb_error error;       /* of the last rendering */
    failure fatal, cause; /* another layout may mend the second */
} renderer;

/* The first is kept, since that is about the conversation as it was sent. */
static void note(failure *kept, sb_about about, const sb_error *error) {
    if (kept->error.status == SB_OK)
        *kept = (failure){*error, about};
}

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
    const sb_conversation *conversation = r->layout.conversation;
    sb_variables variables;
    sb_rendering_free(rendering);
    sb_status status = sb_variables_make(&variables, &r->layout, probe)
                           ? sb_text_render_spans(r->text, variables.object, conversation->date,
                                                  variables.spans, rendering, &r->error)
                           : SB_FAIL_NOMEM(&r->error);
    sb_variables_free(&variables);
    if (status != SB_OK)
        return status;
    if (conversation->continue_final_message && !cut_at_continuation(rendering))
        note(&r->fatal, SB_ABOUT_CONTINUATION,
             &(sb_error){SB_ERR_ARGUMENT, "continue_final_message is not possible: the chat "
                                          "template leaves out the final message"});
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
        if (!entry->calls_in_text && has_lost_a_call(r, entry)) {
            sb_layout_write_calls_in_text(&r->layout, entry);
            changed = true;
        }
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
        note(&r->fatal, SB_ABOUT_ALL, &r->error);
    sb_rendering_free(&probed);
    return clear_shown(r);
}

static void note_loss(renderer *r) {
    const sb_entry *entry = r->layout.entries;
    while (!entry->lost)
        entry++;
    sb_error loss = {SB_ERR_ARGUMENT, "the chat template has no turn that can carry tools"};
    if (entry->message)
        sb_error_set(&loss, SB_ERR_ARGUMENT,
                     "the chat template leaves out message %zu of the conversation, and has no "
                     "other turn that can carry it",
                     (size_t)(entry->message - r->layout.conversation->messages) + 1);
    note(&r->cause, entry->message ? SB_ABOUT_MESSAGES : SB_ABOUT_TOOLS, &loss);
}

typedef enum { COMPLETE, REARRANGED, STUCK } outcome;

static outcome try_layout(renderer *r, sb_rendering *prompt) {
    sb_layout *layout = &r->layout;
    bool as_sent = r->layout.conversation->as_sent;
    sb_status status = render(r, false, prompt);
    if (status != SB_OK) {
        bool is_refusal = status == SB_ERR_ARGUMENT && !as_sent;
        note(is_refusal ? &r->cause : &r->fatal, SB_ABOUT_ALL, &r->error);
        return sb_layout_blame(layout) && sb_layout_move_lost(layout, true) ? REARRANGED : STUCK;
    }
    if (as_sent)
        return COMPLETE;
    if (write_lost_calls_as_text(r))
        return REARRANGED;
    if (!find_lost_messages(r))
        return COMPLETE;
    note_loss(r);
    return sb_layout_move_lost(layout, false) ? REARRANGED : STUCK;
}

static void render_every_message(renderer *r, sb_rendering *prompt) {
    outcome result = REARRANGED;
    for (int round = 0; result == REARRANGED && !r->fatal.error.status && round < MAX_ROUNDS;
         round++)
        result = try_layout(r, prompt);
    /* Rounds that only rewrote calls have noted no cause. */
    note(&r->cause, SB_ABOUT_MESSAGES,
         &(sb_error){SB_ERR_ARGUMENT, "the chat template leaves out earlier tool calls"});
    if (result != COMPLETE)
        note(&r->fatal, r->cause.about, &r->cause.error);
}

/* A marker that is a user's text opens and closes nothing. */
static bool ends_with_marker(const sb_rendering *prompt, const char *marker) {
    size_t end = prompt->text.length, length = strlen(marker);
    while (end && sb_is_json_space(prompt->text.bytes[end - 1]))
        end--;
    return end >= length && memcmp(prompt->text.bytes + end - length, marker, length) == 0 &&
           !sb_spans_touch_literal(&prompt->spans, end - length, end);
}

static sb_reasoning reasoning_after(const sb_layout *layout, const sb_rendering *prompt) {
    const sb_reasoning_format *format = layout->traits->reasoning;
    if (!format || (!sb_has_messages(format) && ends_with_marker(prompt, format->close)))
        return SB_REASONING_NONE;
    if (ends_with_marker(prompt, format->open))
        return SB_REASONING_OPEN;
    return layout->conversation->continue_final_message ? SB_REASONING_NONE : SB_REASONING_OPTIONAL;
}

sb_status sb_chat_render(const sb_chat_model *model, const sb_conversation *conversation,
                         sb_chat_prompt *prompt, sb_error *error) {
    *prompt = (sb_chat_prompt){0};
    renderer r = {.text = model->text};
    const sb_template_traits *traits = sb_chat_traits(model, conversation->tool_count);
    if (conversation->tool_count && traits->has_unknown_calls) {
        prompt->failure_is_about = SB_ABOUT_TOOLS;
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "the chat template has tools, but not in a form of calls that samebits can "
                       "read: send no tools, or give the model another with --chat-template");
    }
    if (sb_layout_start(&r.layout, conversation, traits) &&
        (r.shown = sb_alloc(r.layout.source_count, sizeof *r.shown))) {
        render_every_message(&r, &prompt->rendering);
        prompt->reasoning = reasoning_after(&r.layout, &prompt->rendering);
    } else {
        (void)SB_FAIL_NOMEM(&r.fatal.error);
    }
    sb_free(r.layout.entries);
    sb_free(r.shown);
    prompt->failure_is_about = r.fatal.about;
    return r.fatal.error.status ? SB_FAIL(error, r.fatal.error.status, "%s", r.fatal.error.message)
                                : SB_OK;
}
