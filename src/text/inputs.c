#include "text/inputs.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "text/files/files.h"

static sb_status encode_text(const sb_tokenizer *tokenizer, sb_string text, bool lowercase,
                             sb_token_list *tokens, sb_error *error) {
    size_t valid = sb_utf8_valid_prefix(text.bytes, text.length);
    if (valid < text.length)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the text is not UTF-8 at byte %zu", valid);
    sb_encoding_rules rules = {.base = text.bytes, .limit = SIZE_MAX, .lowercase = lowercase};
    return text.length ? sb_tokenizer_encode(tokenizer, text, &rules, tokens, error) : SB_OK;
}

/* The shorter text keeps up to half of the room, and the longer gets the rest. Of equal ones, the
 * second counts as the longer. */
static void share_room(size_t kept[2], size_t room) {
    size_t shorter = kept[0] > kept[1];
    kept[shorter] = SB_MIN(kept[shorter], room / 2);
    kept[!shorter] = room - kept[shorter];
}

static void append_tokens(sb_text_input *input, const sb_token *tokens, size_t start, size_t count,
                          sb_token type) {
    for (size_t i = start; i < start + count; i++) {
        input->tokens[input->count] = tokens[i];
        input->types[input->count++] = (uint8_t)type;
    }
}

static sb_status fill_frame(const sb_frame *frame, const sb_token_list texts[2], bool cuts_start,
                            const sb_input_rules *rules, sb_text_input *input, sb_error *error) {
    size_t kept[2] = {texts[0].count, texts[1].count};
    input->whole_count = input->added_count + kept[0] + kept[1];
    if (input->whole_count > rules->limit) {
        if (!rules->truncate || input->added_count >= rules->limit)
            return SB_FAIL(error, SB_ERR_LIMIT, "the input has %zu tokens, and the limit is %zu",
                           input->whole_count, rules->limit);
        share_room(kept, rules->limit - input->added_count);
    }
    size_t count = input->added_count + kept[0] + kept[1];
    input->tokens = sb_alloc(count, sizeof *input->tokens);
    input->types = sb_alloc(count, sizeof *input->types);
    if (!input->tokens || !input->types)
        return SB_FAIL_NOMEM(error);
    for (size_t i = 0; i < frame->tokens.count; i++) {
        sb_token token = frame->tokens.items[i], type = frame->types.items[i];
        size_t which = token == SB_SECOND_TEXT;
        if (token >= 0)
            append_tokens(input, &token, 0, 1, type);
        else
            append_tokens(input, texts[which].items,
                          cuts_start ? texts[which].count - kept[which] : 0, kept[which], type);
    }
    return SB_OK;
}

sb_status sb_text_encode_input(const sb_text *text, const sb_string *texts, size_t text_count,
                               const sb_input_rules *rules, sb_text_input *input, sb_error *error) {
    const sb_frames *frames = &text->tokenizer.frames;
    const sb_frame *frame = text_count == 2 ? &frames->pair : &frames->single;
    *input = (sb_text_input){0};
    if (text_count != 1 && text_count != 2)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "an input is one text or two, not %zu", text_count);
    if (frame->tokens.count == 0)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "the tokenizer has no valid template for a pair of texts");
    input->added_count = frame->tokens.count - text_count;
    sb_token_list encoded[2] = {{0}};
    sb_status status = SB_OK;
    for (size_t i = 0; i < text_count && status == SB_OK; i++)
        status = encode_text(&text->tokenizer, texts[i], rules->lowercase, &encoded[i], error);
    if (status == SB_OK)
        status = fill_frame(frame, encoded, frames->cuts_start, rules, input, error);
    sb_free(encoded[0].items);
    sb_free(encoded[1].items);
    if (status != SB_OK)
        sb_text_input_free(input);
    return status;
}

void sb_text_input_free(sb_text_input *input) {
    sb_free(input->tokens);
    sb_free(input->types);
    input->tokens = NULL;
    input->types = NULL;
    input->count = 0;
}

void sb_text_hash_input_form(const sb_text *text, sb_hasher *hasher) {
    sb_frames_hash(&text->tokenizer.frames, hasher);
}
