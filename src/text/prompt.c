#include "text/prompt.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "text/files/files.h"
#include "text/jinja/characters.h"

sb_status sb_text_render_spans(const sb_text *text, const json_t *variables, const char *date,
                               sb_spans spans, sb_rendering *rendering, sb_error *error) {
    return sb_chat_templates_render_spans(&text->templates, text->special_tokens, variables, date,
                                          spans, &rendering->text, &rendering->spans, error);
}

static size_t length_without_spaces(const char *bytes, size_t length) {
    for (size_t at = length; at > 0; length = at)
        if (!sb_jinja_character_is(previous_character(make_string(bytes, length), &at),
                                   CHARACTER_SPACE))
            break;
    return length;
}

void sb_rendering_cut(sb_rendering *rendering, size_t length, bool trim) {
    if (trim)
        length = length_without_spaces(rendering->text.bytes, length);
    sb_buffer_truncate(&rendering->text, length);
    sb_spans_cut(&rendering->spans, length);
}

void sb_rendering_free(sb_rendering *rendering) {
    sb_buffer_free(&rendering->text);
    sb_free(rendering->spans.items);
    *rendering = (sb_rendering){0};
}

/* How many bytes at the start are a BOS that the template wrote. */
static size_t written_bos_length(const sb_text *text, sb_string input, const sb_spans *spans) {
    const json_t *name = json_object_get(text->special_tokens, "bos_token");
    sb_string bos = {json_string_value(name), json_string_length(name)};
    bool written = bos.length && sb_string_starts_with(input, bos) &&
                   !sb_spans_touch_literal(spans, 0, bos.length);
    return written ? bos.length : 0;
}

static sb_status encode(const sb_text *text, sb_string input, const sb_prompt_rules *rules,
                        sb_token_list *tokens, sb_error *error) {
    const sb_tokenizer *tokenizer = &text->tokenizer;
    sb_encoding_rules stages = {.spans = rules->spans, .base = input.bytes, .limit = rules->limit};
    bool gets_bos = rules->is_chat && text->chats_start_with_bos;
    if (gets_bos)
        input = sb_piece_between(input.bytes + written_bos_length(text, input, &rules->spans),
                                 input.bytes + input.length);
    if (gets_bos || rules->add_special)
        sb_token_list_extend(tokens, &tokenizer->before);
    SB_TRY(sb_tokenizer_encode(tokenizer, input, &stages, tokens, error));
    if (rules->add_special)
        sb_token_list_extend(tokens, &tokenizer->after);
    return tokens->failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

sb_status sb_text_encode_prompt(const sb_text *text, const char *input, size_t length,
                                const sb_prompt_rules *rules, sb_token **tokens, size_t *count,
                                sb_error *error) {
    *tokens = NULL;
    *count = 0;
    size_t valid = sb_utf8_valid_prefix(input, length);
    if (valid < length)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the text is not UTF-8 at byte %zu", valid);
    sb_token_list list = {0};
    if (!SB_RESERVE(list.items, list.capacity, SB_MIN(length / 4, rules->limit) + 1))
        return SB_FAIL_NOMEM(error);
    sb_status status = encode(text, (sb_string){length ? input : "", length}, rules, &list, error);
    if (status == SB_OK)
        *tokens = list.items;
    else
        sb_free(list.items);
    if (status == SB_OK || list.count > rules->limit)
        *count = list.count;
    return status;
}
