/* The named classes of characters. */
#include "grammar/regex/syntax.h"

#include "base/util.h"
#include "text/unicode/unicode.h"

#include <string.h>

#define SET(ranges) ((sb_charset){ranges, SB_COUNT(ranges)})

static const sb_range digits[] = {{'0', '9'}};
static const sb_range word[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
static const sb_range beyond_ascii[] = {{0x80, SB_LAST_CHARACTER}};
static const sb_range ascii_spaces[] = {{'\t', '\r'}, {' ', ' '}};
static const sb_range spaces[] = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                                  {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                                  {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
static const sb_range disputed_spaces[] = {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}};
/* The tables count these as upper case, which \p{Lu} does not. */
static const sb_range title_case[] = {
    {0x1C5, 0x1C5},   {0x1C8, 0x1C8},   {0x1CB, 0x1CB},   {0x1F2, 0x1F2},   {0x1F88, 0x1F8F},
    {0x1F98, 0x1F9F}, {0x1FA8, 0x1FAF}, {0x1FBC, 0x1FBC}, {0x1FCC, 0x1FCC}, {0x1FFC, 0x1FFC}};

static void add_classes(sb_effort *effort, sb_range_list *list, unsigned classes) {
    if (!sb_effort_spend(effort, 8 * sb_unicode_class_runs_count))
        return;
    for (size_t i = 0; i < sb_unicode_class_runs_count; i++) {
        uint32_t end = i + 1 < sb_unicode_class_runs_count ? sb_unicode_class_runs[i + 1] >> 8
                                                           : SB_LAST_CHARACTER + 1;
        if (sb_unicode_class_runs[i] & classes)
            (void)SB_PUSH(effort, *list, (sb_range){sb_unicode_class_runs[i] >> 8, end - 1});
    }
}

/* Adds `members`, or all other characters, and frees `members`. */
static void move_ranges(sb_effort *effort, sb_range_list *list, sb_range_list *members,
                        bool inverted) {
    sb_ranges_add(effort, list, sb_ranges_normalize(members), inverted);
    sb_free(members->items);
}

sb_side sb_regex_side_of(uint32_t character, uint32_t *last) {
    if (sb_charset_lookup(SET(word), character, last))
        return SB_SIDE_WORD;
    if (character >= beyond_ascii->low)
        return SB_SIDE_BEYOND_ASCII;
    *last = character < '\n' ? '\n' - 1 : character == '\n' ? '\n' : SB_MIN(*last, 0x7F);
    return character == '\n' ? SB_SIDE_NEWLINE : SB_SIDE_OTHER;
}

bool sb_regex_add_shorthand(sb_effort *effort, sb_range_list *list, uint32_t letter,
                            sb_reading reading) {
    bool inverted = letter < 'a';
    letter |= 0x20;
    if (letter != 'd' && letter != 's' && letter != 'w')
        return false;
    sb_charset certain = letter == 'd' ? SET(digits) : (letter == 's' ? SET(spaces) : SET(word));
    if (letter == 's' && reading == SB_MATCHED_IN_ASCII)
        certain = SET(ascii_spaces);
    sb_range_list members = {0};
    sb_ranges_add(effort, &members, certain, false);
    bool with_disputed = reading == (inverted ? SB_MATCHED_BY_ALL : SB_MATCHED_BY_ANY);
    if (with_disputed && letter == 'd')
        add_classes(effort, &members, SB_CLASS_NUMBER | SB_CLASS_DIGIT);
    else if (with_disputed)
        sb_ranges_add(effort, &members, letter == 's' ? SET(disputed_spaces) : SET(beyond_ascii),
                      false);
    move_ranges(effort, list, &members, inverted);
    return true;
}

static bool is_named(sb_string name, const char *text) {
    return name.length == strlen(text) && memcmp(name.bytes, text, name.length) == 0;
}

bool sb_regex_add_posix_class(sb_effort *effort, sb_range_list *list, sb_string name) {
    static const struct {
        const char *name, *ranges; /* the first and last character of each */
    } classes[] = {{"alnum", "09AZaz"}, {"alpha", "AZaz"},    {"blank", "\t\t  "},
                   {"digit", "09"},     {"graph", "!~"},      {"lower", "az"},
                   {"print", " ~"},     {"upper", "AZ"},      {"punct", "!/:@[`{~"},
                   {"space", "\t\r  "}, {"word", "09AZ__az"}, {"xdigit", "09AFaf"}};
    for (size_t i = 0; i < SB_COUNT(classes); i++) {
        if (!is_named(name, classes[i].name))
            continue;
        for (const char *range = classes[i].ranges; *range; range += 2)
            (void)SB_PUSH(effort, *list, (sb_range){(uint8_t)range[0], (uint8_t)range[1]});
        return true;
    }
    return false;
}

static bool has_cased_letters(sb_effort *effort, sb_range range) {
    if (range.low > range.high || !sb_effort_spend(effort, sb_unicode_class_runs_count))
        return false;
    for (size_t i = 0; i + 1 < sb_unicode_class_runs_count; i++)
        if (sb_unicode_class_runs[i] & (SB_CLASS_UPPER | SB_CLASS_LOWER) &&
            sb_unicode_class_runs[i] >> 8 <= range.high &&
            sb_unicode_class_runs[i + 1] >> 8 > range.low)
            return true;
    return false;
}

bool sb_regex_add_other_case(sb_effort *effort, sb_range_list *list, sb_range range,
                             sb_reading reading) {
    /* Python takes these for cases of i, k and s. */
    static const sb_range lookalikes[] = {{0x130, 0x131}, {0x17F, 0x17F}, {0x212A, 0x212A}};
    for (uint32_t a = 'A'; a <= 'a'; a += 'a' - 'A') {
        uint32_t low = SB_MAX(range.low, a), high = SB_MIN(range.high, a + 'z' - 'a');
        if (low > high)
            continue;
        (void)SB_PUSH(effort, *list, (sb_range){low ^ 0x20, high ^ 0x20});
        if (reading == SB_MATCHED_BY_ANY)
            sb_ranges_add(effort, list, SET(lookalikes), false);
    }
    return reading == SB_MATCHED_IN_ASCII ||
           !has_cased_letters(effort, (sb_range){SB_MAX(range.low, beyond_ascii->low), range.high});
}

bool sb_regex_add_property(sb_effort *effort, sb_range_list *list, sb_string name, bool inverted) {
    static const struct {
        const char *name, *long_name;
        unsigned classes;
    } properties[] = {{"L", "Letter", SB_CLASS_LETTER},
                      {"Lu", "Uppercase_Letter", SB_CLASS_UPPER},
                      {"Ll", "Lowercase_Letter", SB_CLASS_LOWER},
                      {"M", "Mark", SB_CLASS_MARK},
                      {"N", "Number", SB_CLASS_NUMBER}};
    for (size_t i = 0; i < SB_COUNT(properties); i++) {
        if (!is_named(name, properties[i].name) && !is_named(name, properties[i].long_name))
            continue;
        sb_range_list members = {0}, others = {0};
        add_classes(effort, &members, properties[i].classes);
        move_ranges(effort, &others, &members, true);
        if (properties[i].classes == SB_CLASS_UPPER)
            sb_ranges_add(effort, &others, SET(title_case), false);
        move_ranges(effort, list, &others, !inverted);
        return true;
    }
    return false;
}
