#include "proxy/numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_EXPONENT = 10 };

static const char zeros[] = "00000000000000000000000000000000";

/* The significant digits, and how many places before the point the first one is. */
static long long read_digits(const char *at, sb_buffer *digits) {
    long long point = (long long)strcspn(at, ".eE");
    for (; *at && *at != 'e' && *at != 'E'; at++) {
        if (*at == '0' && !digits->length)
            point--;
        else if (*at != '.')
            sb_buffer_append_byte(digits, *at);
    }
    while (digits->length && !digits->failed && digits->bytes[digits->length - 1] == '0')
        sb_buffer_truncate(digits, digits->length - 1);
    return point + (*at ? strtoll(at + 1, NULL, 10) : 0);
}

static void lay_out(sb_buffer *out, const sb_buffer *digits, long long point) {
    const char *text = sb_buffer_text(digits);
    long long padding = point - (long long)digits->length;
    if (!digits->length)
        sb_buffer_append_byte(out, '0');
    else if (padding >= 0 && padding < (long long)sizeof zeros)
        sb_buffer_printf(out, "%s%.*s", text, (int)padding, zeros);
    else if (padding >= 0 || point < -3)
        sb_buffer_printf(out, "%c%s%se%+03lld", *text, text[1] ? "." : "", text + 1, point - 1);
    else if (point <= 0)
        sb_buffer_printf(out, "0.%.*s%s", (int)-point, zeros, text);
    else
        sb_buffer_printf(out, "%.*s.%s", (int)point, text, text + point);
}

static json_t *integer_or_spelled(const sb_buffer *text) {
    char *end;
    errno = 0;
    long long whole = strtoll(text->bytes, &end, 10);
    return *end || errno ? sb_json_spelled(text->bytes, text->length) : json_integer(whole);
}

json_t *number_canonical(const char *spelling) {
    if (strlen(spelling + strcspn(spelling, "eE")) > LONGEST_EXPONENT)
        return sb_json_spelled(spelling, strlen(spelling));
    sb_buffer digits = {0}, text = {0};
    bool is_negative = *spelling == '-';
    long long point = read_digits(spelling + is_negative, &digits);
    sb_buffer_append_text(&text, is_negative ? "-" : "");
    lay_out(&text, &digits, point);
    json_t *number = digits.failed || text.failed ? NULL : integer_or_spelled(&text);
    sb_buffer_free(&digits);
    sb_buffer_free(&text);
    return number;
}

json_t *number_canonical_rounded(const char *spelling) {
    json_t *real;
    sb_status status = sb_json_parse(spelling, strlen(spelling), &real, NULL);
    if (status != SB_OK) /* No double is that large. */
        return status == SB_ERR_NOMEM ? NULL : number_canonical(spelling);
    sb_buffer text = {0};
    sb_json_write(&text, real, NULL);
    json_t *number = text.failed ? NULL : number_canonical(text.bytes);
    sb_buffer_free(&text);
    json_decref(real);
    return number;
}
