#include "text/jinja/characters.h"
#include "text/jinja/syntax.h"

#include "base/alloc.h"
#include "base/hex.h"
#include "json/escape.h"

typedef struct {
    renderer *r;
    const char *start, *at, *end; /* *end is a NUL */
    token *tokens;
    size_t count, capacity;
} lexer;

static void emit(lexer *l, token_kind kind, value content) {
    if (SB_RESERVE(l->tokens, l->capacity, l->count + 1))
        l->tokens[l->count++] = (token){kind, l->r->line, content};
    else
        sb_jinja_fail_nomem(l->r);
}

static void move_to(lexer *l, const char *target) {
    for (; l->at < target; l->at++)
        l->r->line += *l->at == '\n';
}

static value between(const char *start, const char *end) {
    return make_string(start, (size_t)(end - start));
}

static bool starts_with(const char *at, const char *text) {
    return strncmp(at, text, strlen(text)) == 0;
}

static const char *after_space(lexer *l, const char *at) {
    return strip_space(l->r, between(at, l->end), STRIP_LEFT).bytes;
}

/* If `closer` ("%}", "#}" or "}}") is at `at`, returns where the text after the tag begins. A minus
 * takes all white space, and a block or comment takes one newline unless it has a plus. */
static const char *after_closer(lexer *l, const char *at, const char *closer) {
    bool is_output = closer[0] == '}';
    if (*at == '-' && starts_with(at + 1, closer))
        return after_space(l, at + 3);
    if (*at == '+' && !is_output && starts_with(at + 1, closer))
        return at + 3;
    return starts_with(at, closer) ? at + 2 + (!is_output && at[2] == '\n') : NULL;
}

static const char *after_opener(const char *tag) {
    return tag + 2 + (tag[2] == '-' || tag[2] == '+');
}

/* Emits the text up to a tag, without the indentation of a block or comment. */
static void emit_text(lexer *l, const char *tag) {
    value text = between(l->at, tag);
    if (tag < l->end && tag[2] == '-') {
        text = strip_space(l->r, text, STRIP_RIGHT);
    } else if (tag < l->end && tag[2] != '+' && tag[1] != '{') {
        const char *line = tag;
        while (line > l->at && line[-1] != '\n')
            line--;
        if ((line == l->start || line[-1] == '\n') && after_space(l, line) == tag)
            text = between(l->at, line);
    }
    if (text.length)
        emit(l, TOKEN_TEXT, text);
    move_to(l, tag);
}

static const char *lex_code_point(lexer *l, const char *at, uint32_t base, int digits) {
    uint32_t code_point = 0;
    for (; digits && (uint32_t)sb_hex_value(*at) < base; digits--)
        code_point = code_point * base + (uint32_t)sb_hex_value(*at++);
    char bytes[4];
    if ((digits && base == 16) || code_point > 0x10FFFF)
        JINJA_SYNTAX_ERROR(l->r, "a string has a bad escape");
    else if (sb_is_surrogate(code_point))
        JINJA_REFUSE(l->r, "a surrogate in a string");
    else
        sb_jinja_write(l->r, bytes, sb_utf8_encode(code_point, bytes));
    return at;
}

/* `at` is just after the backslash. An unknown escape keeps it, as in Python. */
static const char *lex_escape(lexer *l, const char *at) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *known = memchr(letters, *at, sizeof letters - 1);
    if (known)
        sb_jinja_write(l->r, &meanings[known - letters], 1);
    if (known || *at == '\n')
        return at + 1;
    if (*at == 'x' || *at == 'u' || *at == 'U')
        return lex_code_point(l, at + 1, 16, *at == 'x' ? 2 : *at == 'u' ? 4 : 8);
    if (*at >= '0' && *at <= '7')
        return lex_code_point(l, at, 8, 3);
    if (*at == 'N' || (uint8_t)*at >= 0x80)
        JINJA_REFUSE(l->r, "\\N, or a backslash before a character beyond ASCII");
    write_text(l->r, "\\");
    return at;
}

static void lex_string(lexer *l) {
    size_t start = l->r->output->length;
    const char *at = l->at + 1;
    while (at < l->end && *at != *l->at && !failed(l->r)) {
        const char *plain = at;
        while (at < l->end && *at != *l->at && *at != '\\')
            at++;
        sb_jinja_write_string(l->r, between(plain, at));
        if (*at == '\\')
            at = lex_escape(l, at + 1);
    }
    if (at == l->end)
        JINJA_SYNTAX_ERROR(l->r, "a string does not end");
    emit(l, TOKEN_LITERAL, sb_jinja_take(l->r, start));
    move_to(l, at + (at < l->end));
}

static const char *after_digits(const char *at) {
    while (is_ascii_digit(*at) || (*at == '_' && is_ascii_digit(at[1])))
        at++;
    return at;
}

static void lex_number(lexer *l) {
    const char *whole_end = after_digits(l->at), *at = whole_end;
    if (l->at[-1] != '.') { /* in x.0.1, both are indices */
        if (*at == '.' && is_ascii_digit(at[1]))
            at = after_digits(at + 1);
        const char *exponent = (*at | 0x20) == 'e' ? at + 1 + (at[1] == '+' || at[1] == '-') : "";
        if (is_ascii_digit(*exponent))
            at = after_digits(exponent);
    }
    value text = between(l->at, at);
    if (is_text(text, "0") && *at && strchr("box", *at | 0x20))
        JINJA_REFUSE(l->r, "a number that is not decimal");
    emit(l, TOKEN_LITERAL,
         sb_jinja_parse_number(l->r, text, at == whole_end ? VALUE_INTEGER : VALUE_REAL));
    l->at = at;
}

static bool is_name_character(char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || is_ascii_digit(c);
}

static void lex_word(lexer *l) {
    const char *at = l->at;
    while (is_name_character(*at))
        at++;
    bool is_name = at > l->at;
    if (!is_name && (!*at || !strchr("+-*/%~[](){}=!<>.:|,", *at))) {
        size_t length = 0;
        next_character(between(at, l->end), &length);
        JINJA_SYNTAX_ERROR(l->r, "unexpected character '%.*s'", (int)length, at);
    } else if (!is_name) {
        at += (strchr("=!<>", *at) && at[1] == '=') || (strchr("*/", *at) && at[1] == *at) ? 2 : 1;
    }
    emit(l, is_name ? TOKEN_NAME : TOKEN_SYMBOL, between(l->at, at));
    l->at = at;
}

static void lex_tag(lexer *l, token_kind kind, const char *closer) {
    emit(l, kind, between(l->at, l->at + 2));
    unsigned first_line = l->r->line;
    l->at = after_opener(l->at);
    for (int open_braces = 0; !failed(l->r);) {
        move_to(l, after_space(l, l->at));
        const char *after = open_braces > 0 ? NULL : after_closer(l, l->at, closer);
        if (after) {
            emit(l, TOKEN_TAG_END, make_text(closer));
            move_to(l, after);
            return;
        }
        open_braces += (*l->at == '{') - (*l->at == '}');
        if (l->at == l->end)
            JINJA_SYNTAX_ERROR(l->r, "the tag from line %u lacks its %s", first_line, closer);
        else if (*l->at == '\'' || *l->at == '"')
            lex_string(l);
        else if (is_ascii_digit(*l->at))
            lex_number(l);
        else
            lex_word(l);
    }
}

static void lex_comment(lexer *l) {
    for (const char *at = after_opener(l->at); at < l->end; at++) {
        const char *after = after_closer(l, at, "#}");
        if (after) {
            move_to(l, after);
            return;
        }
    }
    JINJA_SYNTAX_ERROR(l->r, "a comment does not end");
}

/* Where the closer is, if the tag at `tag` is a block that holds only `word`. */
static const char *closer_of_bare_block(lexer *l, const char *tag, const char *word) {
    if (!starts_with(tag, "{%"))
        return NULL;
    const char *at = after_space(l, after_opener(tag));
    if (!starts_with(at, word))
        return NULL;
    at = after_space(l, at + strlen(word));
    return after_closer(l, at, "%}") ? at : NULL;
}

static void lex_raw(lexer *l, const char *closer) {
    move_to(l, *closer == '%' ? closer + 2 : after_closer(l, closer, "%}"));
    for (const char *tag = l->at; tag < l->end; tag++) {
        closer = closer_of_bare_block(l, tag, "endraw");
        if (closer) {
            emit_text(l, tag);
            move_to(l, after_closer(l, closer, "%}"));
            return;
        }
    }
    JINJA_SYNTAX_ERROR(l->r, "raw lacks its endraw");
}

static void lex_template(lexer *l) {
    while (l->at < l->end && !failed(l->r)) {
        const char *tag = l->at;
        while (tag < l->end && !(tag[0] == '{' && tag[1] && strchr("{%#", tag[1])))
            tag++;
        emit_text(l, tag);
        if (tag == l->end)
            break;
        const char *raw_closer = closer_of_bare_block(l, tag, "raw");
        if (raw_closer)
            lex_raw(l, raw_closer);
        else if (tag[1] == '#')
            lex_comment(l);
        else if (tag[1] == '%')
            lex_tag(l, TOKEN_BLOCK_START, "%}");
        else
            lex_tag(l, TOKEN_OUTPUT_START, "}}");
    }
    emit(l, TOKEN_END, make_text(""));
}

token *sb_jinja_lex(renderer *r, value source) {
    char *copy = sb_jinja_alloc(r, source.length + 1, 1), *end = copy;
    if (!copy)
        return NULL;
    for (size_t i = 0; i < source.length; i++) /* every kind of line break becomes \n */
        if (source.bytes[i] != '\n' || !i || source.bytes[i - 1] != '\r')
            *end++ = (char)(source.bytes[i] == '\r' ? '\n' : source.bytes[i]);
    if (end > copy && end[-1] == '\n')
        *--end = '\0';
    lexer l = {.r = r, .start = copy, .at = copy, .end = end};
    r->line = 1;
    lex_template(&l);
    if (!failed(r))
        return l.tokens;
    sb_free(l.tokens);
    return NULL;
}
