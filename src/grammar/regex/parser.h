/* What the two halves of the parser share: parse.c reads structure, and sets.c characters. */
#ifndef SB_GRAMMAR_REGEX_PARSER_H
#define SB_GRAMMAR_REGEX_PARSER_H

#include "grammar/regex/syntax.h"

#include "base/hex.h"
#include "base/util.h"

#include <string.h>

/* In the order of FLAG_LETTERS. */
enum {
    IGNORE_CASE = 1 << 0,
    MULTILINE = 1 << 1,
    DOT_ALL = 1 << 2,
    VERBOSE = 1 << 3,
    ASCII = 1 << 4
};
#define FLAG_LETTERS "imsxau"

enum { COUNT_LIMIT = 1 << 24 };

typedef struct {
    sb_effort *effort;
    sb_arena *arena;
    const char *at, *end;
    int depth;
    unsigned flags;
    sb_range_list ranges; /* of the set that is being read */
} parser;

static inline void malformed(parser *p, const char *problem) {
    sb_effort_fail(p->effort, SB_ERR_ARGUMENT, problem);
}

static inline void unsupported(parser *p, const char *problem) {
    sb_effort_fail(p->effort, SB_ERR_UNSUPPORTED, problem);
}

static inline bool has_more(const parser *p) {
    return p->at < p->end && sb_effort_ok(p->effort);
}

static inline bool sees(const parser *p, const char *text) {
    return (size_t)(p->end - p->at) >= strlen(text) && memcmp(p->at, text, strlen(text)) == 0;
}

static inline bool skip(parser *p, const char *text) {
    bool seen = sees(p, text);
    p->at += seen ? strlen(text) : 0;
    return seen;
}

static inline sb_string read_through(parser *p, char closer) {
    const char *start = p->at, *found = memchr(start, closer, (size_t)(p->end - start));
    if (!found)
        malformed(p, "a name is not closed");
    p->at = found ? found + 1 : p->end;
    return (sb_string){start, found ? (size_t)(found - start) : 0};
}

/* Reads up to `most` digits and says how many there were. The value stops at COUNT_LIMIT. */
static inline size_t read_digits(parser *p, uint32_t base, size_t most, uint32_t *value) {
    size_t count = 0;
    for (*value = 0; count < most && p->at < p->end; count++, p->at++) {
        int digit = sb_hex_value(*p->at);
        if (digit < 0 || (uint32_t)digit >= base)
            break;
        *value = SB_MIN(*value * base + (uint32_t)digit, COUNT_LIMIT);
    }
    return count;
}

static inline sb_regex *make(parser *p, sb_regex_kind kind, sb_regex *child) {
    sb_regex *node = sb_effort_alloc(p->effort, p->arena, 1, sizeof *node);
    if (node)
        *node = (sb_regex){.kind = kind, .last_child = child};
    return node;
}

/* Reads what stands for one character: a literal, an escape, a class or a dot. */
sb_regex *sb_regex_parse_set(parser *p);

#endif
