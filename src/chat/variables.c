#include "chat/variables.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/util.h"
#include "json/nesting.h"

#include <stdlib.h>
#include <string.h>

/* Each takes far more memory than its text. Any beyond these in one conversation stay text. */
enum { MAX_ANSWER_MARKERS = 1 << 16 };

static const sb_json_style spaced = {.item_separator = ", ", .key_separator = ": "};

typedef struct {
    const sb_conversation *conversation;
    const sb_layout *layout;
    bool probe, failed;
    sb_spans *spans;
    size_t answer_markers;
    sb_buffer text;    /* the string being put together */
    size_t text_spans; /* how many of the spans, at the end, are offsets into it */
} builder;

static void add_span(builder *b, uintptr_t start, size_t length, uint32_t source, bool literal) {
    sb_spans *spans = b->spans;
    literal &= !b->conversation->special_tokens_in_content;
    b->failed |= !SB_RESERVE(spans->items, spans->capacity, spans->count + 1);
    if (length && !b->failed)
        spans->items[spans->count++] = (sb_span){start, start + length, source, literal};
}

/* Makes all of a value's strings and keys literal, and returns it. */
static json_t *literal_value(builder *b, json_t *value, uint32_t source) {
    add_span(b, (uintptr_t)json_string_value(value), json_string_length(value), source, true);
    for (size_t i = 0; i < json_array_size(value); i++)
        literal_value(b, json_array_get(value, i), source);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        add_span(b, (uintptr_t)json_object_iter_key(at), json_object_iter_key_len(at), source,
                 true);
        literal_value(b, json_object_iter_value(at), source);
    }
    return value;
}

/* These two take over `value`. Either argument may be NULL after a failure. */
static void put(builder *b, json_t *object, const char *key, json_t *value) {
    b->failed |= json_object_set_new(object, key, value) != 0;
}

static void push(builder *b, json_t *array, json_t *value) {
    b->failed |= json_array_append_new(array, value) != 0;
}

/* Gives a span to the text from `start` to its end. */
static void mark_text(builder *b, size_t start, uint32_t source, bool literal) {
    size_t count = b->spans->count;
    add_span(b, start, b->text.length - start, source, literal);
    b->text_spans += b->spans->count - count;
}

static void append(builder *b, const char *bytes, size_t length, uint32_t source, bool literal) {
    size_t start = b->text.length;
    sb_buffer_append(&b->text, bytes, length);
    mark_text(b, start, source, literal);
}

/* Takes over `value`. */
static void append_json(builder *b, json_t *value, uint32_t source) {
    size_t start = b->text.length;
    b->failed |= !value;
    if (value)
        sb_json_write(&b->text, value, &spaced);
    mark_text(b, start, source, true);
    json_decref(value);
}

static void separate(builder *b, size_t start, const char *separator) {
    if (b->text.length > start)
        sb_buffer_append_text(&b->text, separator);
}

static json_t *take_text(builder *b) {
    json_t *string = json_stringn_nocheck(sb_buffer_text(&b->text), b->text.length);
    for (; b->text_spans; b->text_spans--) {
        sb_span *span = &b->spans->items[b->spans->count - b->text_spans];
        span->start += (uintptr_t)json_string_value(string);
        span->end += (uintptr_t)json_string_value(string);
    }
    b->failed |= b->text.failed;
    sb_buffer_free(&b->text);
    return string;
}

/* A model can be led to quote a control token, which comes back in the next request. */
static void append_answer(builder *b, sb_string answer, uint32_t source) {
    size_t done = 0;
    for (size_t at = 0; at < answer.length && b->answer_markers < MAX_ANSWER_MARKERS;) {
        size_t length = sb_marker_length((sb_string){answer.bytes + at, answer.length - at});
        if (length) {
            append(b, answer.bytes + done, at - done, source, true);
            append(b, answer.bytes + at, length, source, false);
            done = at + length;
            b->answer_markers++;
        }
        at += SB_MAX(length, 1);
    }
    if (done < answer.length)
        append(b, answer.bytes + done, answer.length - done, source, true);
}

/* In chat's shape, whichever API it came by. */
static json_t *make_tool(builder *b, const sb_tool *tool) {
    json_t *wrapper = json_object();
    put(b, wrapper, "type", json_string("function"));
    put(b, wrapper, "function", json_incref((json_t *)tool->definition));
    return wrapper;
}

/* Templates expect an object. Arguments that are none, as after a cut answer, stay a string. */
static json_t *make_arguments(builder *b, sb_string text) {
    json_t *parsed = NULL;
    if (!text.length)
        return json_object();
    sb_json_reading how = {.max_nesting = b->conversation->max_depth};
    b->failed |= sb_json_parse_with(text.bytes, text.length, how, &parsed, NULL) == SB_ERR_NOMEM;
    if (json_is_object(parsed))
        return parsed;
    json_decref(parsed);
    return json_stringn_nocheck(text.bytes, text.length);
}

static json_t *make_function(builder *b, const sb_past_call *call) {
    json_t *function = json_object();
    put(b, function, "name", json_string_nocheck(call->name));
    put(b, function, "arguments", make_arguments(b, call->arguments));
    return function;
}

static json_t *make_call_id(builder *b, const char *id) {
    const sb_call_format *format = b->layout->traits->calls;
    char derived[SB_CALL_ID_SIZE];
    if (format->accepts_id && !format->accepts_id(id)) {
        sb_call_id(format, sb_hash(id, strlen(id)), derived);
        id = derived;
    }
    return literal_value(b, json_string_nocheck(id), SB_SOURCE_OTHER);
}

static json_t *make_calls(builder *b, const sb_entry *entry) {
    json_t *calls = json_array();
    for (size_t i = 0; i < entry->message->call_count; i++) {
        const sb_past_call *past = &entry->message->calls[i];
        json_t *call = json_object(), *function = make_function(b, past);
        put(b, call, "id", make_call_id(b, past->id));
        put(b, call, "type", json_string("function"));
        put(b, call, "function", literal_value(b, function, entry->source + 1 + (uint32_t)i));
        push(b, calls, call);
    }
    return calls;
}

static void append_tool_prompt(builder *b, uint32_t source) {
    sb_buffer_append_text(&b->text, sb_hermes_tools_opening);
    for (size_t i = 0; i < b->conversation->tool_count; i++) {
        append_json(b, make_tool(b, &b->conversation->tools[i]), source);
        sb_buffer_append_byte(&b->text, '\n');
    }
    sb_buffer_append_text(&b->text, sb_hermes_tools_closing);
}

static void append_message(builder *b, const sb_entry *entry, uint32_t source) {
    const sb_message *message = entry->message;
    bool is_elsewhere = entry->host->role != message->role;
    bool wrapped = is_elsewhere && message->role == SB_ROLE_TOOL;
    if (is_elsewhere && message->role == SB_ROLE_ASSISTANT)
        sb_buffer_append_text(&b->text, "Assistant: ");
    size_t start = b->text.length;
    sb_buffer_append_text(&b->text, wrapped ? "<tool_response>\n" : "");
    if (message->role == SB_ROLE_ASSISTANT)
        append_answer(b, message->content, source);
    else
        append(b, message->content.bytes, message->content.length, source,
               message->role != SB_ROLE_SYSTEM);
    sb_buffer_append_text(&b->text, wrapped ? "\n</tool_response>" : "");
    for (size_t i = 0; entry->calls_in_text && i < message->call_count; i++) {
        separate(b, start, "\n");
        sb_buffer_printf(&b->text, "%s\n", sb_hermes_calls.open);
        append_json(b, make_function(b, &message->calls[i]), source);
        sb_buffer_printf(&b->text, "\n%s", sb_hermes_calls.close);
    }
}

static void append_turn(builder *b, const sb_entry *host) {
    size_t start = b->text.length;
    for (const sb_entry *entry = host->first_member; entry; entry = entry->next_member) {
        uint32_t source = entry->source;
        if (!entry->message || entry->message->content.length || entry->message->call_count)
            separate(b, start, "\n\n");
        if (entry->message)
            append_message(b, entry, source);
        else
            append_tool_prompt(b, source);
        if (b->probe && entry->lost)
            append(b, "x", 1, source, false);
    }
    if (host->continued)
        append(b, SB_CONTINUATION_TAG " ", sizeof SB_CONTINUATION_TAG, SB_SOURCE_CONTINUATION,
               false);
}

/* With the text so far for its content. `details` has all else that a message brings, or is NULL.
 */
static json_t *make_message(builder *b, sb_role role, const sb_entry *details) {
    static const char *const role_names[] = {"system", "user", "assistant", "tool"};
    const sb_message *message = details ? details->message : NULL;
    json_t *made = json_object();
    put(b, made, "role", json_string(role_names[role]));
    put(b, made, "content", take_text(b));
    if (!message)
        return made;
    if (message->name)
        put(b, made, "name", literal_value(b, json_string_nocheck(message->name), SB_SOURCE_OTHER));
    if (message->reasoning.length) {
        append(b, message->reasoning.bytes, message->reasoning.length, SB_SOURCE_OTHER, true);
        json_t *reasoning = take_text(b);
        put(b, made, "thinking", json_incref(reasoning));
        put(b, made, "reasoning_content", reasoning);
    }
    if (role == SB_ROLE_TOOL && message->call_id)
        put(b, made, "tool_call_id", make_call_id(b, message->call_id));
    if (message->call_count && !details->calls_in_text)
        put(b, made, "tool_calls", make_calls(b, details));
    return made;
}

static bool has_calls_apart(const sb_entry *entry) {
    return entry->placed != SB_PLACED_AS_SENT && entry->message && entry->message->call_count &&
           !entry->calls_in_text;
}

/* What became the user's turn shares it with what follows, so that roles still alternate. */
static bool shares_turn_with_next(const builder *b, const sb_entry *entry) {
    const sb_entry *next = entry + 1, *end = b->layout->entries + b->layout->count;
    if (entry->role != SB_ROLE_USER || (entry->message && entry->message->role == SB_ROLE_USER))
        return false;
    while (next < end && !next->first_member && !has_calls_apart(next))
        next++;
    return next < end && next->first_member && next->role == SB_ROLE_USER;
}

static json_t *make_messages(builder *b) {
    json_t *messages = json_array();
    for (size_t i = 0; i < b->layout->count && !b->failed; i++) {
        const sb_entry *entry = &b->layout->entries[i];
        if (entry->first_member) {
            separate(b, 0, "\n");
            append_turn(b, entry);
            if (!shares_turn_with_next(b, entry))
                push(b, messages,
                     make_message(b, entry->role, has_calls_apart(entry) ? NULL : entry));
        }
        if (has_calls_apart(entry))
            push(b, messages, make_message(b, SB_ROLE_ASSISTANT, entry));
    }
    return messages;
}

static json_t *make_tools(builder *b) {
    json_t *tools = json_array();
    for (size_t i = 0; i < b->conversation->tool_count; i++) {
        const sb_tool *tool = &b->conversation->tools[i];
        literal_value(b, (json_t *)tool->definition, SB_SOURCE_OTHER);
        push(b, tools, make_tool(b, tool));
    }
    return tools;
}

static int compare_spans(const void *first, const void *second) {
    const sb_span *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

bool sb_variables_make(sb_variables *variables, sb_layout *layout, bool probe) {
    const sb_conversation *conversation = layout->conversation;
    json_t *object = json_object(), *given = (json_t *)conversation->variables;
    *variables = (sb_variables){.object = object};
    builder b = {
        .conversation = conversation, .layout = layout, .probe = probe, .spans = &variables->spans};
    sb_layout_link(layout);
    put(&b, object, "messages", make_messages(&b));
    if (conversation->tool_count && !layout->tools_in_text)
        put(&b, object, "tools", make_tools(&b));
    put(&b, object, "add_generation_prompt", json_boolean(conversation->add_generation_prompt));
    if (conversation->reasoning_effort)
        put(&b, object, "reasoning_effort", json_string_nocheck(conversation->reasoning_effort));
    if (sb_wants_no_reasoning(conversation))
        put(&b, object, "enable_thinking", json_false());
    b.failed |= given && json_object_update(object, given) != 0;
    literal_value(&b, json_object_get(given, "documents"), SB_SOURCE_OTHER);
    sb_buffer_free(&b.text);
    if (!b.failed && b.spans->count)
        qsort(b.spans->items, b.spans->count, sizeof *b.spans->items, compare_spans);
    return !b.failed;
}

void sb_variables_free(sb_variables *variables) {
    json_decref(variables->object);
    sb_free(variables->spans.items);
}
