#include "chat/custom_input.h"

#include "base/utf8.h"

/* The mask lets no other escape through than JSON's, with surrogates in pairs. */
static void continue_escape(sb_custom_input *input, char c, sb_buffer *out) {
    input->escape[input->escape_length++] = c;
    uint32_t code_point;
    if (sb_json_read_escape(input->escape, input->escape_length, &code_point))
        sb_utf8_append(out, code_point);
    else if (input->escape_length == sizeof input->escape)
        sb_utf8_append(out, SB_REPLACEMENT_CHARACTER);
    else
        return;
    input->escape_length = 0;
}

void sb_custom_input_feed(sb_custom_input *input, char c, sb_buffer *out) {
    switch (input->stage) {
    case SB_BEFORE_VALUE:
        input->stage = c == ':' ? SB_BEFORE_INPUT : SB_BEFORE_VALUE;
        break;
    case SB_BEFORE_INPUT:
        input->stage = c == '"' ? SB_IN_INPUT : SB_BEFORE_INPUT;
        break;
    case SB_IN_INPUT:
        if (input->escape_length || c == '\\')
            continue_escape(input, c, out);
        else if (c == '"')
            input->stage = SB_AFTER_INPUT;
        else
            sb_buffer_append_byte(out, c);
        break;
    case SB_AFTER_INPUT:
        break;
    }
}
