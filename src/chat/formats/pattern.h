/* The text around a call's arguments, as a pattern that the parser matches, the grammar enforces
 * and the prompt spells. The parser takes any white space, or none, for a space or a newline. */
#ifndef SB_CHAT_FORMATS_PATTERN_H
#define SB_CHAT_FORMATS_PATTERN_H

#include "chat/conversation.h"

/* Bytes that stand for something else. */
enum {
    SB_PATTERN_NAME = 1, /* a tool's; never in a group */
    SB_PATTERN_NUMBER,
    SB_PATTERN_ID,
    SB_PATTERN_GROUP, /* one of its alternatives; groups do not nest */
    SB_PATTERN_OR,
    SB_PATTERN_GROUP_END,
};

#define SB_DIGITS "0123456789"
#define SB_ALPHANUMERICS SB_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* In ascending order of success. */
typedef enum { SB_NO_MATCH, SB_PARTIAL_MATCH, SB_WHOLE_MATCH } sb_match;

typedef struct {
    const sb_tool *tools;
    size_t tool_count;
    char follower;        /* 0, or the byte that must come after the pattern and end the text */
    const sb_tool *named; /* by a whole match */
} sb_pattern_reader;

/* `pattern` may be NULL, which nothing matches. So is `reader`, for a pattern without a name. */
sb_match sb_pattern_read(const char *pattern, sb_string text, sb_pattern_reader *reader);

/* How many of the pattern's first bytes stand for themselves. */
size_t sb_pattern_plain_length(const char *pattern);

/* Appends the pattern up to its first name, and returns what follows that, or NULL at its end. A
 * group gives its first alternative. */
const char *sb_pattern_spell(sb_buffer *out, const char *pattern, size_t number);

#endif
