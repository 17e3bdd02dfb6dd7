#include "base/encoding.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"

#include <string.h>

sb_text_start sb_encoding_detect(const char *bytes, size_t length) {
    static const struct {
        const char *mark;
        sb_text_start start;
    } marks[] = {
        {"\xEF\xBB\xBF", {SB_ENCODING_UTF8, 3}},  {"\xFF\xFE\0\0", {SB_ENCODING_UTF32, 4}},
        {"\0\0\xFE\xFF", {SB_ENCODING_UTF32, 4}}, {"\xFF\xFE", {SB_ENCODING_UTF16_LE, 2}},
        {"\xFE\xFF", {SB_ENCODING_UTF16_BE, 2}},
    };
    for (size_t i = 0; i < SB_COUNT(marks); i++)
        if (length >= marks[i].start.mark_length &&
            memcmp(bytes, marks[i].mark, marks[i].start.mark_length) == 0)
            return marks[i].start;
    if (length >= 4 && bytes[0] && !bytes[1] && bytes[2] && !bytes[3])
        return (sb_text_start){SB_ENCODING_UTF16_LE, 0};
    if (length >= 4 && !bytes[0] && bytes[1] && !bytes[2] && bytes[3])
        return (sb_text_start){SB_ENCODING_UTF16_BE, 0};
    return (sb_text_start){SB_ENCODING_UTF8, 0};
}

const char *sb_encoding_name(sb_encoding encoding) {
    if (encoding == SB_ENCODING_UTF8)
        return "UTF-8";
    return encoding == SB_ENCODING_UTF32 ? "UTF-32" : "UTF-16";
}

sb_status sb_encoding_check(sb_encoding encoding, const char *name, sb_error *error) {
    if (encoding == SB_ENCODING_UTF32)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s is UTF-32: save it as UTF-8", name);
    return SB_OK;
}

static uint32_t utf16_unit(sb_encoding encoding, const char *bytes) {
    size_t high = encoding == SB_ENCODING_UTF16_LE;
    return (uint32_t)(uint8_t)bytes[high] << 8 | (uint8_t)bytes[1 - high];
}

size_t sb_encoding_append(sb_buffer *text, sb_encoding encoding, const char *bytes, size_t length,
                          bool more_follows) {
    static const char never_utf8 = '\xFF';
    if (encoding == SB_ENCODING_UTF8) {
        sb_buffer_append(text, bytes, length);
        return length;
    }
    size_t at = 0;
    for (; length - at >= 2; at += 2) {
        uint32_t unit = utf16_unit(encoding, bytes + at);
        bool is_lead = unit >> 10 == 0xD800 >> 10, has_next = length - at >= 4;
        if (is_lead && !has_next)
            break;
        if (is_lead && utf16_unit(encoding, bytes + at + 2) >> 10 == 0xDC00 >> 10) {
            at += 2;
            unit = 0x10000 + ((unit & 0x3FF) << 10 | (utf16_unit(encoding, bytes + at) & 0x3FF));
        }
        if (unit >> 11 == 0xD800 >> 11)
            sb_buffer_append_byte(text, never_utf8);
        else
            sb_utf8_append(text, unit);
    }
    if (more_follows || at == length)
        return at;
    sb_buffer_append_byte(text, never_utf8);
    return length;
}

sb_status sb_encoding_check_utf8(const char *text, size_t length, const char *name,
                                 sb_error *error) {
    size_t valid = sb_utf8_valid_prefix(text, length), line = 1;
    if (valid == length)
        return SB_OK;
    for (size_t i = 0; i < valid; i++)
        line += text[i] == '\n';
    return SB_FAIL(error, SB_ERR_FORMAT, "%s:%zu: byte 0x%02X is not UTF-8: save the text as UTF-8",
                   name, line, (unsigned char)text[valid]);
}

static sb_status convert(char **text, size_t *length, const char *name, sb_error *error) {
    sb_text_start start = sb_encoding_detect(*text, *length);
    if (start.encoding == SB_ENCODING_UTF8 && !start.mark_length)
        return SB_OK;
    SB_TRY(sb_encoding_check(start.encoding, name, error));
    sb_buffer converted = {0};
    sb_encoding_append(&converted, start.encoding, *text + start.mark_length,
                       *length - start.mark_length, false);
    sb_free(*text);
    *text = NULL;
    return sb_buffer_take(&converted, text, length, error);
}

sb_status sb_encoding_to_utf8(char **text, size_t *length, const char *name, sb_error *error) {
    sb_status status = convert(text, length, name, error);
    if (status == SB_OK)
        status = sb_encoding_check_utf8(*text, *length, name, error);
    if (status != SB_OK) {
        sb_free(*text);
        *text = NULL;
    }
    return status;
}
