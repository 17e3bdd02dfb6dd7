/* Reads the parts of a pattern that stand for one character. */
#include "grammar/regex/parser.h"

#include "base/utf8.h"

#define NO_CHARACTER UINT32_MAX

static uint32_t read_character(parser *p) {
    int32_t character = SB_UTF8_INCOMPLETE;
    if (p->at < p->end)
        p->at += sb_utf8_decode(p->at, (size_t)(p->end - p->at), &character);
    if (character < 0)
        malformed(p, "it ends too soon");
    return character < 0 ? NO_CHARACTER : (uint32_t)character;
}

static uint32_t read_hex_escape(parser *p, size_t digits) {
    uint32_t value;
    bool complete = skip(p, "{") ? read_digits(p, 16, 6, &value) > 0 && skip(p, "}")
                                 : read_digits(p, 16, digits, &value) == digits;
    if (!complete || value > SB_LAST_CHARACTER)
        malformed(p, "a hexadecimal escape is malformed");
    return value;
}

static uint32_t read_unicode_escape(parser *p) {
    uint32_t first = read_hex_escape(p, 4), second;
    const char *after_first = p->at;
    if (first >> 10 == 0xD800 >> 10 && skip(p, "\\u") && read_digits(p, 16, 4, &second) == 4 &&
        second >> 10 == 0xDC00 >> 10)
        return 0x10000 + ((first & 0x3FF) << 10 | (second & 0x3FF));
    p->at = after_first;
    return first;
}

static void read_property(parser *p, bool inverted) {
    sb_string name = {p->at, p->at < p->end};
    if (skip(p, "{"))
        name = read_through(p, '}');
    else
        p->at += name.length;
    bool has_one_case = memchr(name.bytes, '_', name.length) || name.length == 2;
    if (p->flags & IGNORE_CASE && has_one_case)
        unsupported(p, "the flag i is not supported with that \\p property");
    if (!sb_regex_add_property(p->effort, &p->ranges, name, inverted))
        unsupported(p, "that \\p property is not supported");
}

static bool is_alphanumeric(uint32_t c) {
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static sb_reading reading_of(const parser *p, bool in_negated_class) {
    if (p->flags & ASCII)
        return SB_MATCHED_IN_ASCII;
    return in_negated_class ? SB_MATCHED_BY_ANY : SB_MATCHED_BY_ALL;
}

/* At a digit. It starts an octal number if it is 0 or the first of three. */
static uint32_t read_octal_escape(parser *p) {
    bool is_zero = sees(p, "0");
    uint32_t value;
    if ((read_digits(p, 8, 3, &value) < 3 && !is_zero) || value > UINT8_MAX)
        unsupported(p, "back-references are not supported");
    return value;
}

/* After a backslash. Returns a character, or adds a class to the ranges and returns none. */
static uint32_t read_escape(parser *p, bool in_negated_class) {
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    if (p->at < p->end && *p->at >= '0' && *p->at <= '9')
        return read_octal_escape(p);
    uint32_t letter = read_character(p);
    if (!is_alphanumeric(letter))
        return letter;
    const char *known = strchr(letters, (int)letter);
    if (known)
        return (uint32_t)meanings[known - letters];
    if (letter == 'x' || letter == 'U')
        return read_hex_escape(p, letter == 'x' ? 2 : 8);
    if (letter == 'u')
        return read_unicode_escape(p);
    if (letter == 'c' && p->at<p->end && * p->at> '9' && is_alphanumeric((uint8_t)*p->at))
        return read_character(p) % 32;
    if (letter == 'p' || letter == 'P')
        read_property(p, letter == 'P');
    else if (letter == 'k')
        unsupported(p, "back-references are not supported");
    else if (!sb_regex_add_shorthand(p->effort, &p->ranges, letter,
                                     reading_of(p, in_negated_class)))
        unsupported(p, "it has an unknown escape");
    return NO_CHARACTER;
}

static uint32_t read_member(parser *p, bool in_negated_class) {
    return skip(p, "\\") ? read_escape(p, in_negated_class) : read_character(p);
}

static void add_other_case(parser *p, sb_range range, bool in_negated_class) {
    if (p->flags & IGNORE_CASE &&
        !sb_regex_add_other_case(p->effort, &p->ranges, range, reading_of(p, in_negated_class)))
        unsupported(p, "the flag i is supported for ASCII letters only");
}

static void add_range(parser *p, sb_range range, bool in_negated_class) {
    if (range.low != NO_CHARACTER && SB_PUSH(p->effort, p->ranges, range))
        add_other_case(p, range, in_negated_class);
}

/* Makes a node of the ranges read so far, and clears them. */
static sb_regex *make_set(parser *p, bool negated) {
    sb_range_list chosen = {0};
    sb_ranges_add(p->effort, &chosen, sb_ranges_normalize(&p->ranges), negated);
    p->ranges.count = 0;
    sb_range *ranges = sb_effort_alloc(p->effort, p->arena, chosen.count, sizeof *ranges);
    sb_regex *node = make(p, SB_REGEX_SET, NULL);
    if (node && ranges && chosen.count)
        node->set =
            (sb_charset){memcpy(ranges, chosen.items, chosen.count * sizeof *ranges), chosen.count};
    sb_free(chosen.items);
    return node;
}

/* False, with nothing read, unless something like [:alpha:] comes next. */
static bool read_posix_class(parser *p, bool in_negated_class) {
    const char *start = p->at;
    if (!skip(p, "[:"))
        return false;
    sb_string name = {p->at, 0};
    while (p->at < p->end && (*p->at == '^' || is_alphanumeric((uint8_t)*p->at)))
        p->at++, name.length++;
    if (!name.length || !skip(p, ":]")) {
        p->at = start;
        return false;
    }
    size_t first = p->ranges.count;
    if (!sb_regex_add_posix_class(p->effort, &p->ranges, name))
        unsupported(p, "that POSIX class is not supported");
    for (size_t i = first, end = p->ranges.count; i < end; i++)
        add_other_case(p, p->ranges.items[i], in_negated_class);
    return true;
}

static void read_range(parser *p, bool in_negated_class) {
    uint32_t low = read_member(p, in_negated_class), high = low;
    if (low != NO_CHARACTER && !sees(p, "-]") && skip(p, "-")) {
        high = read_member(p, in_negated_class);
        if (high == NO_CHARACTER) { /* as in [.-\w], where the hyphen is itself */
            add_range(p, (sb_range){'-', '-'}, in_negated_class);
            high = low;
        }
    }
    if (low > high)
        malformed(p, "a range runs backwards");
    add_range(p, (sb_range){low, high}, in_negated_class);
}

static sb_regex *parse_class(parser *p) {
    bool negated = skip(p, "^");
    /* A bracket that comes first is a member in Python, but closes JavaScript's [^]. */
    if (negated && sees(p, "]") && !memchr(p->at + 1, ']', (size_t)(p->end - p->at - 1))) {
        p->at++;
        return make_set(p, negated);
    }
    do {
        if (!read_posix_class(p, negated))
            read_range(p, negated);
    } while (sb_effort_ok(p->effort) && !skip(p, "]"));
    return make_set(p, negated);
}

sb_regex *sb_regex_parse_set(parser *p) {
    static const sb_range line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
    if (skip(p, "["))
        return parse_class(p);
    if (skip(p, ".")) {
        if (!(p->flags & DOT_ALL))
            sb_ranges_add(p->effort, &p->ranges, (sb_charset){line_ends, SB_COUNT(line_ends)},
                          false);
        return make_set(p, true);
    }
    uint32_t character = read_member(p, false);
    add_range(p, (sb_range){character, character}, false);
    return make_set(p, false);
}
