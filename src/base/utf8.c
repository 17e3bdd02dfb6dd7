#include "base/utf8.h"

#include <string.h>

size_t sb_utf8_decode(const char *bytes, size_t length, int32_t *code_point) {
    uint8_t lead = (uint8_t)bytes[0];
    if (lead < 0xC2 || lead > 0xF4) {
        *code_point = lead < 0x80 ? lead : SB_UTF8_INVALID;
        return 1;
    }
    size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    int32_t value = lead & (0x7F >> size);
    for (size_t i = 1; i < size; i++) {
        if (i == length || (uint8_t)bytes[i] < low || (uint8_t)bytes[i] > high) {
            *code_point = i == length ? SB_UTF8_INCOMPLETE : SB_UTF8_INVALID;
            return i;
        }
        value = value << 6 | (bytes[i] & 0x3F);
        low = 0x80;
        high = 0xBF;
    }
    *code_point = value;
    return size;
}

size_t sb_utf8_encode(uint32_t code_point, char bytes[4]) {
    static const uint8_t lead_bits[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3F));
    bytes[0] = (char)(lead_bits[size] | code_point);
    return size;
}

void sb_utf8_append(sb_buffer *buffer, uint32_t code_point) {
    char bytes[4];
    sb_buffer_append(buffer, bytes, sb_utf8_encode(code_point, bytes));
}

size_t sb_utf8_valid_prefix(const char *bytes, size_t length) {
    size_t at = 0;
    while (at < length) {
        int32_t code_point;
        size_t size = sb_utf8_decode(bytes + at, length - at, &code_point);
        if (code_point < 0)
            break;
        at += size;
    }
    return at;
}

size_t sb_utf8_count(const char *bytes, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += (bytes[i] & 0xC0) != 0x80;
    return count;
}

size_t sb_utf8_append_repaired(sb_buffer *buffer, const char *bytes, size_t length,
                               bool more_follows) {
    size_t at = 0;
    while (at < length) {
        size_t valid = sb_utf8_valid_prefix(bytes + at, length - at);
        sb_buffer_append(buffer, bytes + at, valid);
        at += valid;
        if (at == length)
            break;
        int32_t fault;
        size_t size = sb_utf8_decode(bytes + at, length - at, &fault);
        if (fault == SB_UTF8_INCOMPLETE && more_follows)
            break;
        sb_utf8_append(buffer, SB_REPLACEMENT_CHARACTER);
        at += size;
    }
    return at;
}

sb_status sb_utf8_check(const char *text, size_t length, const char *name, sb_error *error) {
    size_t valid = sb_utf8_valid_prefix(text, length), line = 1;
    if (valid == length)
        return SB_OK;
    for (size_t i = 0; i < valid; i++)
        line += text[i] == '\n';
    return SB_FAIL(error, SB_ERR_FORMAT, "%s:%zu: byte 0x%02X is not UTF-8: save the text as UTF-8",
                   name, line, (unsigned char)text[valid]);
}

size_t sb_utf8_bom_length(const char *text, size_t length) {
    return length >= 3 && memcmp(text, SB_UTF8_BOM, 3) == 0 ? 3 : 0;
}
