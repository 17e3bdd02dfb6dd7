#include "measure/agree/grader.h"

#include "base/util.h"
#include "files/report_values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define COMMA "(?:,\\\\!|\\{,\\}|,)"
#define GAP "(?:\\\\[,;: ]|[ ~_'\\x{2019}\\x{A0}\\x{2009}\\x{202F}])"
#define LEAD "[1-9]\\d{0,2}"
#define TERM "\\d{1,9}"
#define DIVISOR "[1-9]\\d{0,8}"

/* The one group that takes part is the decimal mark, or what makes it a fraction. */
/* clang-format off */
const char number_pattern[] =
    /* The power of a unit, as in "5 m^2", is no number. */
    "(?<=[A-Za-z}])\\^\\{?-?\\d+(*SKIP)(*FAIL)|"
    /* A minus is a sign unless it follows a word or a bracket, as in "10-5". */
    "(?:(?<![\\w)])[-\\x{2212}]\\\\?[$\\x{20AC}\\x{A3}]?)?"
    "(?:(?:" TERM " ?)?\\\\[dt]?(f)rac\\{" TERM "\\}\\{" DIVISOR "\\}"
    "|(?<![\\d/])(?:" TERM " )?" TERM "(/)" DIVISOR "(?![\\d/]|[.,]\\d)"
    "|(?:" LEAD "(?:" COMMA "\\d{3})+(?!\\d)(?:(\\.)\\d+)?"        /* 1,234.5 */
      "|[1-9]\\d?(?:,\\d\\d)+,\\d{3}(?!\\d)(?:(\\.)\\d+)?"         /* 1,23,456.7 */
      "|" LEAD "(?:" GAP "\\d{3})+(?!\\d)(?:(\\.|" COMMA ")\\d+)?" /* 1 234,5 */
      "|" LEAD "(?:\\.\\d{3})+(" COMMA ")\\d+(?![.,]?\\d)"         /* 1.234,5 */
      "|" LEAD "(?:\\.\\d{3}){2,}(?!\\.?\\d)"                      /* 1.234.567 */
      "|(?<!\\d,)\\d+(" COMMA ")\\d+(?![.,]?\\d)"                  /* 2,5 but not 1,2,3 */
      "|\\d+(?:(\\.)\\d+)?|(?<![\\w.])(\\.)\\d+)"
    "(?:[eE][-+]?\\d{1,2}(?!\\w)"
      "| ?(?:\\\\times|\\\\cdot|[x*\\x{D7}]) ?10\\^\\{?[-+]?\\d{1,2}(?!\\d)\\}?)?)";
/* clang-format on */

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Moves *end back to where the digits end. */
static long take_exponent(const char *text, const char **end) {
    const char *power = memchr(text, '^', (size_t)(*end - text));
    if (power) {
        *end = power - strlen("10");
        return strtol(power + 1 + (power[1] == '{'), NULL, 10);
    }
    for (; text < *end; text++) {
        if ((*text | 0x20) == 'e') {
            *end = text;
            return strtol(text + 1, NULL, 10);
        }
    }
    return 0;
}

static void append_decimal(sb_buffer *out, const char *text, const char *mark, const char *end) {
    long point = take_exponent(text, &end); /* how many of the digits stand before it */
    sb_buffer digits = {0};
    for (; text < end; text++) {
        bool in_fraction = mark && text > mark;
        if (is_digit(*text) && (digits.length || *text != '0'))
            sb_buffer_append_byte(&digits, *text);
        if (is_digit(*text))
            point += digits.length ? !in_fraction : -in_fraction;
    }
    long count = (long)digits.length;
    while (count && digits.bytes[count - 1] == '0')
        count--;
    point = count ? point : 0;
    for (long i = SB_MIN(point - 1, 0); i < SB_MAX(point, count); i++) {
        sb_buffer_append_text(out, i == point ? "." : "");
        sb_buffer_append_byte(out, (char)(i >= 0 && i < count ? digits.bytes[i] : '0'));
    }
    out->failed |= digits.failed;
    sb_buffer_free(&digits);
}

/* As a decimal if that ends, and else in its lowest terms. */
static void append_fraction(sb_buffer *out, const char *text, const char *end) {
    uint64_t whole = 0, above = 0, below = 0;
    for (char *after; text < end; text++) {
        if (!is_digit(*text))
            continue;
        whole = above;
        above = below;
        below = strtoull(text, &after, 10);
        text = after;
    }
    above += whole * below;
    below = SB_MAX(below, 1u);
    uint64_t divisor = sb_common_divisor(above, below), rest = below / divisor;
    while (rest % 2 == 0 || rest % 5 == 0)
        rest /= rest % 2 ? 5 : 2;
    if (rest > 1) {
        sb_buffer_printf(out, "%" PRIu64 "/%" PRIu64, above / divisor, below / divisor);
        return;
    }
    sb_buffer_printf(out, "%" PRIu64 "%s", above / below, above % below ? "." : "");
    for (above %= below; above; above = above * 10 % below)
        sb_buffer_append_byte(out, (char)('0' + above * 10 / below));
}

json_t *numbers_spell(const char *text, pattern_match number) {
    const char *start = text + number.start, *end = text + number.end;
    const char *mark = number.group_end < number.end ? text + number.group_start : NULL;
    sb_buffer out = {0};
    if (!is_digit(*start) && *start != '.' && *start != '\\')
        sb_buffer_append_byte(&out, '-');
    if (mark && (*mark == '/' || *mark == 'f'))
        append_fraction(&out, start, end);
    else
        append_decimal(&out, start, mark, end);
    if (strcmp(sb_buffer_text(&out), "-0") == 0)
        sb_buffer_drop_front(&out, 1);
    return report_take_string(&out);
}
