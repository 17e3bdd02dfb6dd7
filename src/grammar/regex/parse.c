#include "grammar/regex/syntax.h"

#include "base/hex.h"
#include "base/utf8.h"
#include "base/util.h"

#include <string.h>

enum { DEPTH_LIMIT = 64, COUNT_LIMIT = 1 << 24 };
#define NO_CHARACTER UINT32_MAX

typedef struct {
    sb_effort *effort;
    sb_arena *arena;
    const char *at, *end;
    int depth;
    sb_range_list ranges; /* of the set that is being read */
} parser;

static void malformed(parser *p, const char *problem) {
    sb_effort_fail(p->effort, SB_ERR_ARGUMENT, problem);
}

static void unsupported(parser *p, const char *problem) {
    sb_effort_fail(p->effort, SB_ERR_UNSUPPORTED, problem);
}

static bool has_more(const parser *p) {
    return p->at < p->end && sb_effort_ok(p->effort);
}

static bool sees(const parser *p, const char *text) {
    return (size_t)(p->end - p->at) >= strlen(text) && memcmp(p->at, text, strlen(text)) == 0;
}

static bool skip(parser *p, const char *text) {
    bool seen = sees(p, text);
    p->at += seen ? strlen(text) : 0;
    return seen;
}

static uint32_t read_character(parser *p) {
    int32_t character = SB_UTF8_INCOMPLETE;
    if (p->at < p->end)
        p->at += sb_utf8_decode(p->at, (size_t)(p->end - p->at), &character);
    if (character < 0)
        malformed(p, "it ends too soon");
    return character < 0 ? NO_CHARACTER : (uint32_t)character;
}

static sb_word read_through(parser *p, char closer) {
    const char *start = p->at, *found = memchr(start, closer, (size_t)(p->end - start));
    if (!found)
        malformed(p, "a name is not closed");
    p->at = found ? found + 1 : p->end;
    return (sb_word){start, found ? (size_t)(found - start) : 0};
}

/* Reads up to `most` digits and says how many there were. The value stops at COUNT_LIMIT. */
static size_t read_digits(parser *p, uint32_t base, size_t most, uint32_t *value) {
    size_t count = 0;
    for (*value = 0; count < most && p->at < p->end; count++, p->at++) {
        int digit = sb_hex_value(*p->at);
        if (digit < 0 || (uint32_t)digit >= base)
            break;
        *value = SB_MIN(*value * base + (uint32_t)digit, COUNT_LIMIT);
    }
    return count;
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
    sb_word name = {p->at, p->at < p->end};
    if (skip(p, "{"))
        name = read_through(p, '}');
    else
        p->at += name.length;
    if (!sb_regex_add_property(p->effort, &p->ranges, name, inverted))
        unsupported(p, "that \\p property is not supported");
}

static bool is_alphanumeric(uint32_t c) {
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* After a backslash. Returns a character, or adds a class to the ranges and returns none. */
static uint32_t read_escape(parser *p, bool in_negated_class) {
    static const char letters[] = "fnrtv", meanings[] = "\f\n\r\t\v";
    uint32_t letter = read_character(p), ignored;
    if (!is_alphanumeric(letter))
        return letter;
    const char *known = strchr(letters, (int)letter);
    if (known)
        return (uint32_t)meanings[known - letters];
    if (letter == 'x')
        return read_hex_escape(p, 2);
    if (letter == 'u')
        return read_unicode_escape(p);
    if (letter == '0' && read_digits(p, 10, 1, &ignored) == 0)
        return 0;
    if (letter == 'p' || letter == 'P')
        read_property(p, letter == 'P');
    else if (letter == 'b' || letter == 'B')
        unsupported(p, "word boundaries are not supported");
    else if (letter <= '9' || letter == 'k')
        unsupported(p, "back-references and octal escapes are not supported");
    else if (!sb_regex_add_shorthand(p->effort, &p->ranges, letter, in_negated_class))
        unsupported(p, "it has an unknown escape");
    return NO_CHARACTER;
}

static uint32_t read_member(parser *p, bool in_negated_class) {
    return skip(p, "\\") ? read_escape(p, in_negated_class) : read_character(p);
}

static void add_range(parser *p, uint32_t low, uint32_t high) {
    if (low != NO_CHARACTER)
        (void)SB_PUSH(p->effort, p->ranges, (sb_range){low, high});
}

static sb_regex *make(parser *p, sb_regex_kind kind, sb_regex *child) {
    sb_regex *node = sb_effort_alloc(p->effort, p->arena, 1, sizeof *node);
    if (node)
        *node = (sb_regex){.kind = kind, .last_child = child};
    return node;
}

static void adopt(sb_regex *parent, sb_regex *child) {
    if (parent && child) {
        child->previous = parent->last_child;
        parent->last_child = child;
    }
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

static sb_regex *parse_class(parser *p) {
    bool negated = skip(p, "^");
    do {
        if (sees(p, "[:"))
            unsupported(p, "POSIX classes are not supported");
        uint32_t low = read_member(p, negated), high = low;
        if (low != NO_CHARACTER && !sees(p, "-]") && skip(p, "-")) {
            high = read_member(p, negated);
            if (high == NO_CHARACTER) { /* as in [.-\w], where the hyphen is itself */
                add_range(p, '-', '-');
                high = low;
            }
        }
        if (low > high)
            malformed(p, "a range runs backwards");
        add_range(p, low, high);
    } while (sb_effort_ok(p->effort) && !skip(p, "]"));
    return make_set(p, negated);
}

static sb_regex *parse_choice(parser *p);

static sb_regex *parse_group(parser *p) {
    sb_regex_kind kind = SB_REGEX_SEQUENCE;
    if (skip(p, "?="))
        kind = SB_REGEX_FOLLOWED_BY;
    else if (skip(p, "?!"))
        kind = SB_REGEX_NOT_FOLLOWED_BY;
    else if (sees(p, "?<=") || sees(p, "?<!"))
        unsupported(p, "lookbehind is not supported");
    else if (skip(p, "?<") || skip(p, "?P<"))
        read_through(p, '>');
    else if (!skip(p, "?:") && sees(p, "?"))
        unsupported(p, "flags and special groups are not supported");

    if (++p->depth > DEPTH_LIMIT)
        sb_effort_fail(p->effort, SB_ERR_LIMIT, "its groups are nested too deeply");
    sb_regex *inside = parse_choice(p);
    p->depth--;
    if (!skip(p, ")"))
        malformed(p, "a group is not closed");
    return make(p, kind, inside);
}

/* False, with nothing read, if no quantifier comes next. */
static bool read_quantifier(parser *p, uint32_t *min, uint32_t *max) {
    const char *start = p->at;
    *min = sees(p, "+");
    *max = sees(p, "?") ? 1 : SB_REGEX_UNBOUNDED;
    if (skip(p, "*") || skip(p, "+") || skip(p, "?"))
        return true;
    if (!skip(p, "{"))
        return false;
    bool has_min = read_digits(p, 10, SIZE_MAX, min) > 0, has_comma = skip(p, ",");
    if (!has_comma)
        *max = *min;
    else if (read_digits(p, 10, SIZE_MAX, max) == 0)
        *max = SB_REGEX_UNBOUNDED;
    if ((has_min || has_comma) && skip(p, "}"))
        return true;
    p->at = start;
    return false;
}

static sb_regex *parse_atom(parser *p) {
    uint32_t min, max;
    if (read_quantifier(p, &min, &max))
        malformed(p, "a quantifier has nothing to repeat");
    if (skip(p, "("))
        return parse_group(p);
    if (skip(p, "["))
        return parse_class(p);
    if (skip(p, "^") || skip(p, "\\A"))
        return make(p, SB_REGEX_START, NULL);
    if (skip(p, "$") || skip(p, "\\z") || skip(p, "\\Z"))
        return make(p, SB_REGEX_END, NULL);
    if (skip(p, ".")) {
        add_range(p, '\n', '\n');
        add_range(p, '\r', '\r');
        add_range(p, 0x2028, 0x2029);
        return make_set(p, true);
    }
    uint32_t character = read_member(p, false);
    add_range(p, character, character);
    return make_set(p, false);
}

static sb_regex *parse_repeat(parser *p) {
    sb_regex *atom = parse_atom(p);
    uint32_t min, max;
    if (!read_quantifier(p, &min, &max))
        return atom;
    if (min > max)
        malformed(p, "a count runs backwards");
    if (sees(p, "+"))
        unsupported(p, "possessive quantifiers are not supported");
    skip(p, "?"); /* laziness changes which match is found, not whether one is */
    sb_regex *repeat = make(p, SB_REGEX_REPEAT, atom);
    if (repeat) {
        repeat->min = min;
        repeat->max = max;
    }
    return repeat;
}

static sb_regex *parse_choice(parser *p) {
    sb_regex *choice = make(p, SB_REGEX_CHOICE, NULL);
    do {
        sb_regex *sequence = make(p, SB_REGEX_SEQUENCE, NULL);
        while (has_more(p) && !sees(p, "|") && !sees(p, ")"))
            adopt(sequence, parse_repeat(p));
        adopt(choice, sequence);
    } while (has_more(p) && skip(p, "|"));
    return choice;
}

sb_regex *sb_regex_parse(sb_effort *effort, sb_arena *arena, sb_word pattern) {
    parser p = {effort, arena, pattern.bytes, pattern.bytes + pattern.length, 0, {0}};
    sb_effort_spend(effort, pattern.length);
    sb_regex *tree = parse_choice(&p);
    if (has_more(&p))
        malformed(&p, "a parenthesis closes no group");
    sb_free(p.ranges.items);
    return sb_effort_ok(effort) ? tree : NULL;
}
