/* Hexadecimal digits, whatever the locale. */
#ifndef SB_BASE_HEX_H
#define SB_BASE_HEX_H

/* In either case; -1 for any other character. */
static inline int sb_hex_value(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

#endif
