#include "text/unicode/unicode.h"

static void append_ascii(sb_buffer *output, const char *text, size_t length) {
    size_t at = output->length;
    sb_buffer_append(output, text, length);
    for (char *bytes = output->bytes; at < output->length; at++)
        bytes[at] =
            (char)(bytes[at] >= 'A' && bytes[at] <= 'Z' ? bytes[at] - 'A' + 'a' : bytes[at]);
}

static void append_character(sb_buffer *output, uint32_t code_point) {
    uint64_t entry = sb_unicode_find_entry(sb_unicode_lower_cases, sb_unicode_lower_cases_count,
                                           code_point, 2 * SB_FIELD_BITS);
    sb_utf8_append(output, entry ? entry >> SB_FIELD_BITS & SB_FIELD_MASK : code_point);
    if (entry & SB_FIELD_MASK)
        sb_utf8_append(output, entry & SB_FIELD_MASK);
}

void sb_unicode_append_lower_case(sb_buffer *output, const char *text, size_t length) {
    for (const char *at = text, *end = text + length; at < end; text = at) {
        while (at < end && (uint8_t)*at < 0x80)
            at++;
        append_ascii(output, text, (size_t)(at - text));
        if (at < end) {
            int32_t code_point;
            at += sb_utf8_decode(at, (size_t)(end - at), &code_point);
            append_character(output, (uint32_t)code_point);
        }
    }
}
