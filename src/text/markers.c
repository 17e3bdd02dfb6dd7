#include "text/markers.h"

#include "base/alloc.h"
#include "base/util.h"
#include "text/prompt.h"
#include "text/unicode/unicode.h"

enum { TAG_LENGTH_LIMIT = 64 };

/* Any model may be given tools in this form, whatever its template has. */
static const char hermes_tags[] = "<tool_call></tool_call><tool_response></tool_response>";

/* The tag, such as <end_of_turn> or [INST], with which `text` starts; or an empty piece. */
static sb_string leading_tag(sb_string text) {
    const char *close = NULL;
    if (text.length && (text.bytes[0] == '<' || text.bytes[0] == '['))
        close = memchr(text.bytes, text.bytes[0] == '<' ? '>' : ']',
                       SB_MIN(text.length, (size_t)TAG_LENGTH_LIMIT));
    return sb_piece_between(text.bytes, close && close > text.bytes + 1 ? close + 1 : text.bytes);
}

sb_status sb_text_make_control(sb_text *text, sb_string content, sb_token *id, sb_error *error) {
    sb_added_tokens *added = &text->tokenizer.added;
    *id = sb_tokenizer_find(&text->tokenizer, content);
    if (*id == SB_NO_TOKEN)
        *id = sb_piece_table_find(&text->unused_tokens, content);
    if (*id == SB_NO_TOKEN || sb_added_tokens_find(added, content) != SB_NO_TOKEN)
        return SB_OK;
    return sb_added_tokens_add(added, content, *id, SB_ADDED_SPECIAL, error);
}

/* The longest special token with which `rest` starts, or else a tag, which may be no token. */
static sb_string leading_marker(const sb_added_tokens *added, sb_string rest) {
    for (size_t length = SB_MIN(rest.length, (size_t)TAG_LENGTH_LIMIT); length; length--) {
        sb_token index = sb_piece_table_find(&added->contents, (sb_string){rest.bytes, length});
        if (index != SB_NO_TOKEN && added->items[index].flags & SB_ADDED_SPECIAL)
            return (sb_string){rest.bytes, length};
    }
    return leading_tag(rest);
}

/* Renders a question and its answer, and maybe another question. *rest is what follows the answer,
 * without leading white space. Its bytes stay NULL if the template does not show the answer. */
static sb_status render_answer(const sb_text *text, bool with_tools, bool goes_on,
                               sb_rendering *rendering, sb_string *rest, sb_error *error) {
    static const char chat[] = "{\"tools\": [], \"messages\": ["
                               "{\"role\": \"user\", \"content\": \"Who?\"},"
                               "{\"role\": \"assistant\", \"content\": \"Me\"},"
                               "{\"role\": \"user\", \"content\": \"Why?\"}]}";
    json_t *variables;
    *rest = (sb_string){0};
    SB_TRY(sb_json_parse(chat, sizeof chat - 1, &variables, error));
    json_t *messages = json_object_get(variables, "messages");
    if (!goes_on)
        json_array_remove(messages, 2);
    if (!with_tools)
        json_object_del(variables, "tools");
    const json_t *answer = json_object_get(json_array_get(messages, 1), "content");
    uintptr_t start = (uintptr_t)json_string_value(answer);
    sb_span span = {.start = start, .end = start + json_string_length(answer)};
    sb_status status =
        sb_text_render_spans(text, variables, NULL, (sb_spans){&span, 1, 1}, rendering, NULL);
    json_decref(variables);
    if (status == SB_OK && rendering->spans.count) {
        const char *bytes = rendering->text.bytes, *end = bytes + rendering->text.length;
        bytes += rendering->spans.items[rendering->spans.count - 1].end;
        *rest = sb_piece_between(sb_skip_classes(bytes, end, SB_CLASS_SPACE), end);
    }
    /* A template's other failures are reported to whoever sends it a chat. */
    return status == SB_ERR_NOMEM ? SB_FAIL_NOMEM(error) : SB_OK;
}

static sb_status add_turn_end(sb_text *text, bool with_tools, bool make_control, sb_error *error) {
    sb_rendering rendering = {0};
    sb_string rest;
    sb_status status = render_answer(text, with_tools, false, &rendering, &rest, error);
    /* Some templates close a turn only when another follows, or by opening it. */
    if (rest.bytes && !rest.length) {
        sb_rendering_free(&rendering);
        status = render_answer(text, with_tools, true, &rendering, &rest, error);
    }
    sb_string marker = leading_marker(&text->tokenizer.added, rest);
    if (marker.length) {
        sb_token id = sb_tokenizer_find(&text->tokenizer, marker);
        if (make_control)
            status = sb_text_make_control(text, marker, &id, error);
        sb_token_list_add(&text->end_tokens, id);
    }
    sb_rendering_free(&rendering);
    return status;
}

sb_status sb_text_add_turn_ends(sb_text *text, bool make_control, sb_error *error) {
    if (text->templates.standard.source)
        SB_TRY(add_turn_end(text, false, make_control, error));
    return text->templates.tool_use.source ? add_turn_end(text, true, make_control, error) : SB_OK;
}

static void mark_tags(sb_tokenizer *tokenizer, const char *text, size_t length) {
    for (size_t at = 0; at < length; at++) {
        sb_string tag = leading_tag((sb_string){text + at, length - at});
        sb_token id = tag.length ? sb_added_tokens_find(&tokenizer->added, tag) : SB_NO_TOKEN;
        if (id != SB_NO_TOKEN)
            tokenizer->markers[id] = true;
    }
}

/* Files often leave <|file_sep|> and its like without the flag, and a template may spell such a
 * token in parts, as '<|' + role + '|>'. DeepSeek's ｜DSML｜ stands inside its tags. */
static bool is_spelled_as_control(sb_string content) {
    return sb_string_starts_with(content, (sb_string){"<|", 2}) ||
           sb_string_starts_with(content, sb_string_of("<｜")) ||
           sb_string_starts_with(content, sb_string_of("｜DSML｜"));
}

sb_status sb_text_find_markers(sb_text *text, sb_error *error) {
    sb_tokenizer *tokenizer = &text->tokenizer;
    const sb_added_tokens *added = &tokenizer->added;
    bool *markers = tokenizer->markers = sb_alloc_zeroed(tokenizer->decoder.count, sizeof *markers);
    if (!markers)
        return SB_FAIL_NOMEM(error);
    mark_tags(tokenizer, hermes_tags, sizeof hermes_tags - 1);
    mark_tags(tokenizer, text->templates.standard.source, text->templates.standard.length);
    mark_tags(tokenizer, text->templates.tool_use.source, text->templates.tool_use.length);
    const char *name;
    const json_t *named;
    json_object_foreach (text->special_tokens, name, named) {
        mark_tags(tokenizer, json_string_value(named), json_string_length(named));
    }
    for (size_t i = 0; i < added->count; i++) {
        const sb_added_token *token = &added->items[i];
        markers[token->id] |=
            token->flags & SB_ADDED_SPECIAL ||
            is_spelled_as_control(sb_piece_table_get(&added->contents, (sb_token)i));
        tokenizer->has_normalized_markers |=
            markers[token->id] && token->flags & SB_ADDED_NORMALIZED;
    }
    return SB_OK;
}
