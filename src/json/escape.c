#include "json/escape.h"

#include "base/hex.h"

#include <string.h>

enum { UNIT_BYTES = 6 };

/* One \uXXXX. */
static bool read_code_unit(const char *text, size_t length, uint32_t *unit) {
    if (length < UNIT_BYTES || text[0] != '\\' || text[1] != 'u')
        return false;
    *unit = 0;
    for (size_t i = 2; i < UNIT_BYTES; i++) {
        int digit = sb_hex_value(text[i]);
        if (digit < 0)
            return false;
        *unit = *unit * 16 + (uint32_t)digit;
    }
    return true;
}

size_t sb_json_read_any_escape(const char *text, size_t length, uint32_t *code_point) {
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = length > 1 && text[1] ? strchr(names, text[1]) : NULL;
    if (name) {
        *code_point = (uint32_t)meanings[name - names];
        return 2;
    }
    uint32_t high, low;
    if (!read_code_unit(text, length, &high))
        return 0;
    *code_point = high;
    if (high < 0xD800 || high >= 0xDC00 ||
        !read_code_unit(text + UNIT_BYTES, length - UNIT_BYTES, &low) || low < 0xDC00 ||
        low > 0xDFFF)
        return UNIT_BYTES;
    *code_point = 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
    return SB_JSON_LONGEST_ESCAPE;
}

size_t sb_json_read_escape(const char *text, size_t length, uint32_t *code_point) {
    size_t taken = sb_json_read_any_escape(text, length, code_point);
    return taken && !sb_is_surrogate(*code_point) ? taken : 0;
}
