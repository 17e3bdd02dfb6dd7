#include "chat/model.h"

#include "base/strings.h"

/* `text` may be NULL. */
static sb_token find_special_token(const sb_vocabulary *vocabulary, const char *text) {
    for (sb_token token = 0; text && (uint32_t)token < vocabulary->count; token++)
        if (sb_token_is_special(vocabulary, token) &&
            sb_strings_equal(sb_token_bytes(vocabulary, token), sb_string_of(text)))
            return token;
    return SB_NO_TOKEN;
}

static void add_markers(sb_chat_model *model, const char *open, const char *close) {
    for (int i = 0; i < 2; i++) {
        sb_token token = find_special_token(sb_text_vocabulary(model->text), i ? close : open);
        if (token != SB_NO_TOKEN)
            model->markers[model->marker_count++] = token;
    }
}

sb_chat_model sb_chat_model_of(const sb_text *text) {
    sb_chat_model model = {.text = text,
                           .plain = sb_template_traits_of(sb_text_chat_template(text, false)),
                           .with_tools = sb_template_traits_of(sb_text_chat_template(text, true))};
    if (model.plain.reasons || model.with_tools.reasons)
        add_markers(&model, SB_THINK_OPEN, SB_THINK_CLOSE);
    model.reasoning_marker_count = model.marker_count;
    for (size_t i = 0; i < SB_CALL_FORMAT_COUNT; i++)
        add_markers(&model, sb_call_formats[i]->open, sb_call_formats[i]->close);
    model.call_tag = find_special_token(sb_text_vocabulary(text), model.with_tools.calls->tag);
    return model;
}
