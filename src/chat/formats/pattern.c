#include "chat/formats/pattern.h"

#include "base/strings.h"
#include "base/util.h"
#include "json/nesting.h"

/* A text is matched anew as it grows, so only a name may make it long. */
enum { LONGEST_RUN = 64 };

static sb_match match(const char *pattern, sb_string text, sb_pattern_reader *reader);

static sb_string after(sb_string text, size_t length) {
    return (sb_string){text.bytes + length, text.length - length};
}

static size_t run_of(sb_string text, const char *set) {
    size_t length = 0;
    while (length < SB_MIN(text.length, (size_t)LONGEST_RUN) && text.bytes[length] &&
           strchr(set, text.bytes[length]))
        length++;
    return length;
}

static sb_string after_spaces(sb_string text) {
    return after(text, run_of(text, " \t\r\n"));
}

static sb_match match_as(const char *name, const sb_tool *tool, const char *rest, sb_string text,
                         sb_pattern_reader *reader) {
    sb_string word = sb_string_of(name);
    if (!sb_string_starts_with(text, word))
        return sb_string_starts_with(word, text) ? SB_PARTIAL_MATCH : SB_NO_MATCH;
    if (name != tool->name && sb_tool_find(reader->tools, reader->tool_count, name) != tool)
        return SB_NO_MATCH;
    reader->named = tool;
    return match(rest, after(text, word.length), reader);
}

static sb_match match_name(const char *rest, sb_string text, sb_pattern_reader *reader) {
    sb_match best = SB_NO_MATCH;
    for (size_t i = 0; i < 2 * reader->tool_count && best != SB_WHOLE_MATCH; i++) {
        const sb_tool *tool = &reader->tools[i / 2];
        if (!tool->callable || (i % 2 && !tool->namespace_name))
            continue;
        sb_match found = match_as(i % 2 ? tool->own_name : tool->name, tool, rest, text, reader);
        best = SB_MAX(best, found);
    }
    return best;
}

static sb_match match_group(const char *group, sb_string text, sb_pattern_reader *reader) {
    sb_match best = SB_NO_MATCH;
    for (; *group != SB_PATTERN_GROUP_END && best != SB_WHOLE_MATCH; group++)
        if (*group == SB_PATTERN_GROUP || *group == SB_PATTERN_OR) {
            sb_match found = match(group + 1, text, reader);
            best = SB_MAX(best, found);
        }
    return best;
}

static sb_match match_end(sb_string text, char follower) {
    if (!follower)
        return text.length ? SB_NO_MATCH : SB_WHOLE_MATCH;
    text = after_spaces(text);
    if (!text.length)
        return SB_PARTIAL_MATCH;
    return text.length == 1 && text.bytes[0] == follower ? SB_WHOLE_MATCH : SB_NO_MATCH;
}

static sb_match match(const char *pattern, sb_string text, sb_pattern_reader *reader) {
    for (; *pattern; pattern++) {
        if (*pattern == SB_PATTERN_GROUP)
            return match_group(pattern, text, reader);
        if (*pattern == SB_PATTERN_OR || *pattern == SB_PATTERN_GROUP_END) {
            pattern = strchr(pattern, SB_PATTERN_GROUP_END);
            continue;
        }
        if (sb_is_json_space(*pattern)) {
            text = after_spaces(text);
            continue;
        }
        if (!text.length)
            return SB_PARTIAL_MATCH;
        if (*pattern == SB_PATTERN_NAME)
            return match_name(pattern + 1, text, reader);
        size_t length = *pattern == text.bytes[0];
        if (*pattern == SB_PATTERN_NUMBER || *pattern == SB_PATTERN_ID)
            length = run_of(text, *pattern == SB_PATTERN_ID ? SB_ALPHANUMERICS "_-" : SB_DIGITS);
        if (!length)
            return SB_NO_MATCH;
        text = after(text, length);
    }
    return match_end(text, reader->follower);
}

sb_match sb_pattern_read(const char *pattern, sb_string text, sb_pattern_reader *reader) {
    sb_pattern_reader none = {0};
    return pattern ? match(pattern, after_spaces(text), reader ? reader : &none) : SB_NO_MATCH;
}

size_t sb_pattern_plain_length(const char *pattern) {
    size_t length = 0;
    while ((unsigned char)pattern[length] > SB_PATTERN_GROUP_END)
        length++;
    return length;
}

const char *sb_pattern_spell(sb_buffer *out, const char *pattern, size_t number) {
    for (;; pattern++) {
        size_t length = sb_pattern_plain_length(pattern);
        sb_buffer_append(out, pattern, length);
        pattern += length;
        if (!*pattern || *pattern == SB_PATTERN_NAME)
            return *pattern ? pattern + 1 : NULL;
        if (*pattern == SB_PATTERN_OR)
            pattern = strchr(pattern, SB_PATTERN_GROUP_END);
        else if (*pattern == SB_PATTERN_NUMBER || *pattern == SB_PATTERN_ID)
            sb_buffer_printf(out, "%zu", number);
    }
}
