/* Reads the structure of a pattern: groups, flags, quantifiers and boundaries. */
#include "grammar/regex/parser.h"

enum { DEPTH_LIMIT = 64 };

static void adopt(sb_regex *parent, sb_regex *child) {
    if (parent && child) {
        child->previous = parent->last_child;
        parent->last_child = child;
    }
}

static unsigned read_flag_letters(parser *p) {
    static const char letters[] = FLAG_LETTERS;
    unsigned flags = 0;
    for (const char *letter; has_more(p) && *p->at && (letter = strchr(letters, *p->at)); p->at++)
        flags |= 1u << (letter - letters);
    return flags;
}

/* The flags in force after something like "i" or "s-x". */
static unsigned read_flags(parser *p) {
    unsigned flags = p->flags | read_flag_letters(p);
    return skip(p, "-") ? flags & ~read_flag_letters(p) : flags;
}

/* Something like (?i), which holds to the end of the group that it is in. */
static bool read_flag_group(parser *p) {
    const char *start = p->at;
    if (!skip(p, "(?"))
        return false;
    unsigned flags = read_flags(p);
    if (!skip(p, ")")) {
        p->at = start;
        return false;
    }
    p->flags = flags;
    return true;
}

/* Comments, and the whitespace of a verbose pattern. */
static void skip_remarks(parser *p) {
    while (has_more(p)) {
        if (skip(p, "(?#"))
            read_through(p, ')');
        else if (p->flags & VERBOSE && sees(p, "#"))
            while (has_more(p) && !sees(p, "\n"))
                p->at++;
        else if (p->flags & VERBOSE && (*p->at == ' ' || (*p->at >= '\t' && *p->at <= '\r')))
            p->at++;
        else
            return;
    }
}

static sb_regex *parse_choice(parser *p);

static sb_regex *parse_group(parser *p) {
    sb_regex_kind kind = SB_REGEX_SEQUENCE;
    unsigned outer_flags = p->flags;
    if (skip(p, "?="))
        kind = SB_REGEX_FOLLOWED_BY;
    else if (skip(p, "?!"))
        kind = SB_REGEX_NOT_FOLLOWED_BY;
    else if (sees(p, "?<=") || sees(p, "?<!"))
        unsupported(p, "lookbehind is not supported");
    else if (skip(p, "?<") || skip(p, "?P<"))
        read_through(p, '>');
    else if (sees(p, "?P="))
        unsupported(p, "back-references are not supported");
    else if (skip(p, "?")) {
        p->flags = read_flags(p);
        if (!skip(p, ":"))
            unsupported(p, "that flag or kind of group is not supported");
    }

    if (++p->depth > DEPTH_LIMIT)
        sb_effort_fail(p->effort, SB_ERR_LIMIT, "its groups are nested too deeply");
    sb_regex *inside = parse_choice(p);
    p->depth--;
    p->flags = outer_flags;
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

/* \b if `differ`, and otherwise \B. Engines disagree about both beside a character beyond ASCII,
 * and about \B in an empty text. */
static sb_boundary word_boundary(const parser *p, bool differ) {
    unsigned word = SB_SIDE(WORD), edge = SB_SIDE(EDGE);
    unsigned other =
        SB_SIDE(OTHER) | SB_SIDE(NEWLINE) | (p->flags & ASCII ? SB_SIDE(BEYOND_ASCII) : 0);
    if (differ)
        return sb_boundary_between(word, other | edge) | sb_boundary_between(other | edge, word);
    return sb_boundary_between(word, word) | sb_boundary_between(other, other | edge) |
           sb_boundary_between(edge, other);
}

/* 0, with nothing read, if none comes next. */
static sb_boundary read_boundary(parser *p) {
    unsigned line_edge = SB_SIDE(EDGE) | (p->flags & MULTILINE ? SB_SIDE(NEWLINE) : 0);
    if (skip(p, "^"))
        return sb_boundary_between(line_edge, SB_ANY_SIDE);
    if (skip(p, "$"))
        return sb_boundary_between(SB_ANY_SIDE, line_edge);
    if (skip(p, "\\A"))
        return sb_boundary_between(SB_SIDE(EDGE), SB_ANY_SIDE);
    if (skip(p, "\\z") || skip(p, "\\Z"))
        return sb_boundary_between(SB_ANY_SIDE, SB_SIDE(EDGE));
    if (skip(p, "\\b"))
        return word_boundary(p, true);
    return skip(p, "\\B") ? word_boundary(p, false) : 0;
}

static sb_regex *parse_atom(parser *p) {
    uint32_t min, max;
    if (read_quantifier(p, &min, &max))
        malformed(p, "a quantifier has nothing to repeat");
    if (skip(p, "("))
        return parse_group(p);
    sb_boundary boundary = read_boundary(p);
    if (!boundary)
        return sb_regex_parse_set(p);
    sb_regex *node = make(p, SB_REGEX_BOUNDARY, NULL);
    if (node)
        node->boundary = boundary;
    return node;
}

static sb_regex *parse_repeat(parser *p) {
    sb_regex *atom = parse_atom(p);
    skip_remarks(p);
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
        for (skip_remarks(p); has_more(p) && !sees(p, "|") && !sees(p, ")"); skip_remarks(p))
            if (!read_flag_group(p))
                adopt(sequence, parse_repeat(p));
        adopt(choice, sequence);
    } while (has_more(p) && skip(p, "|"));
    return choice;
}

sb_regex *sb_regex_parse(sb_effort *effort, sb_arena *arena, sb_string pattern) {
    parser p = {effort, arena, pattern.bytes, pattern.bytes + pattern.length, 0, 0, {0}};
    sb_effort_spend(effort, pattern.length);
    sb_regex *tree = parse_choice(&p);
    if (has_more(&p))
        malformed(&p, "a parenthesis closes no group");
    sb_free(p.ranges.items);
    return sb_effort_ok(effort) ? tree : NULL;
}
