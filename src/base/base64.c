#include "base/base64.h"

#include "base/util.h"

void sb_base64_append(sb_buffer *out, const void *bytes, size_t length) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < length; at += 3) {
        size_t count = SB_MIN(length - at, (size_t)3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)((const uint8_t *)bytes)[at + i] << (16 - 8 * i);
        char group[] = "====";
        for (size_t i = 0; i <= count; i++)
            group[i] = digits[(bits >> (18 - 6 * i)) & 63];
        sb_buffer_append(out, group, 4);
    }
}
