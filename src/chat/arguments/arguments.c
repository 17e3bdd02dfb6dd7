#include "chat/arguments/arguments.h"

#include "base/util.h"

char sb_arguments_first_byte(const sb_notation *notation) {
    if (notation->kind == SB_NOTATION_TAGS)
        return '<';
    return notation->kind == SB_NOTATION_PYTHON ? '(' : '{';
}

void sb_arguments_start(sb_arguments *arguments, const sb_notation *notation, const json_t *schema,
                        sb_buffer *out) {
    sb_arguments_free(arguments);
    *arguments = (sb_arguments){
        .notation = notation,
        .literal = {.quote = notation->quote, .is_call = notation->kind == SB_NOTATION_PYTHON},
        .tags = {.notation = notation, .schema = schema},
    };
    if (notation->kind == SB_NOTATION_TAGS)
        sb_buffer_append_byte(out, '{');
}

sb_reading sb_arguments_feed(sb_arguments *arguments, char c, sb_buffer *out) {
    if (arguments->notation->kind == SB_NOTATION_JSON) {
        sb_buffer_append_byte(out, c);
        sb_nesting_step(&arguments->nesting, c);
        return arguments->nesting.depth ? SB_READING_GOES_ON : SB_READING_DONE;
    }
    sb_reading reading = arguments->notation->kind == SB_NOTATION_TAGS
                             ? sb_tags_feed(&arguments->tags, c, out)
                             : sb_literal_feed(&arguments->literal, c, out);
    out->failed |= arguments->tags.failed || sb_literal_failed(&arguments->literal);
    return reading;
}

void sb_arguments_give_back(const sb_arguments *arguments, sb_buffer *out) {
    const sb_buffer *held[] = {&arguments->literal.held, &arguments->tags.held,
                               &arguments->tags.closing};
    for (size_t i = 0; i < SB_COUNT(held); i++)
        sb_buffer_append(out, sb_buffer_text(held[i]), held[i]->length);
}

void sb_arguments_free(sb_arguments *arguments) {
    sb_literal_free(&arguments->literal);
    sb_tags_free(&arguments->tags);
}
