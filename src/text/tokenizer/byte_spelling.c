#include "text/tokenizer/byte_spelling.h"

/* Where the alphabet puts the bytes 0x00 to 0x20, 0x7F to 0xA0, and 0xAD. */
enum { LOW_CONTROLS = 0x100, HIGH_CONTROLS = 0x121, SOFT_HYPHEN = 0x143 };

uint32_t sb_alphabet_character(uint8_t byte) {
    if (byte <= 0x20)
        return LOW_CONTROLS + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return HIGH_CONTROLS + byte - 0x7F;
    return byte == 0xAD ? SOFT_HYPHEN : byte;
}

int sb_alphabet_byte(int32_t code_point) {
    if (code_point < 0 || code_point > SOFT_HYPHEN)
        return -1;
    if (code_point < LOW_CONTROLS)
        return sb_alphabet_character((uint8_t)code_point) < LOW_CONTROLS ? code_point : -1;
    if (code_point < HIGH_CONTROLS)
        return code_point - LOW_CONTROLS;
    return code_point < SOFT_HYPHEN ? code_point - HIGH_CONTROLS + 0x7F : 0xAD;
}

static int hex_digit(char c) {
    return c >= '0' && c <= '9' ? c - '0' : c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

int sb_fallback_byte(sb_string spelling) {
    if (spelling.length != 6 || memcmp(spelling.bytes, "<0x", 3) != 0 || spelling.bytes[5] != '>')
        return -1;
    int high = hex_digit(spelling.bytes[3]), low = hex_digit(spelling.bytes[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

void sb_find_fallback_tokens(const sb_piece_table *pieces, sb_token tokens[256]) {
    for (unsigned byte = 0; byte < 256; byte++)
        tokens[byte] = SB_NO_TOKEN;
    for (sb_token id = 0; (size_t)id < pieces->count; id++) {
        int byte = sb_fallback_byte(sb_piece_table_get(pieces, id));
        if (byte >= 0)
            tokens[byte] = id;
    }
}
