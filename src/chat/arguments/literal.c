#include "chat/arguments/literal.h"

#include "base/strings.h"
#include "base/util.h"
#include "chat/formats/pattern.h"
#include "grammar/notation.h"
#include "json/nesting.h"

enum state {
    BEFORE_VALUE,
    BEFORE_ITEM, /* or the closing bracket */
    IN_BARE_KEY,
    BEFORE_COLON,
    IN_WORD,
    IN_OPENING_QUOTE,
    IN_RAW_STRING,
    IN_STRING,
    IN_ESCAPE,
    AFTER_APOSTROPHE,
    AFTER_VALUE,
};

/* Among the open brackets, a call's. Any other is kept as the one that closes it. */
enum { CALL = '=' };

void sb_append_escaped(sb_buffer *out, const char *bytes, size_t length) {
    static const char characters[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    for (size_t i = 0; i < length; i++) {
        const char *special = bytes[i] ? strchr(characters, bytes[i]) : NULL;
        if (special)
            sb_buffer_printf(out, "\\%c", letters[special - characters]);
        else if ((unsigned char)bytes[i] < ' ')
            sb_buffer_printf(out, "\\u%04x", (unsigned)bytes[i]);
        else
            sb_buffer_append_byte(out, bytes[i]);
    }
}

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static char innermost(const sb_literal *l) {
    return sb_buffer_text(&l->brackets)[l->brackets.length ? l->brackets.length - 1 : 0];
}

static bool has_keys(const sb_literal *l) {
    return innermost(l) == '}' || innermost(l) == CALL;
}

static sb_reading go(sb_literal *l, enum state state) {
    l->state = state;
    return SB_READING_GOES_ON;
}

static sb_reading hold(sb_literal *l, char c, enum state state) {
    sb_buffer_append_byte(&l->held, c);
    return go(l, state);
}

static void release_escaped(sb_literal *l, sb_buffer *out) {
    sb_append_escaped(out, sb_buffer_text(&l->held), l->held.length);
    sb_buffer_truncate(&l->held, 0);
}

static sb_reading end_value(sb_literal *l) {
    sb_buffer_truncate(&l->held, 0);
    l->has_items = true;
    l->state = l->in_key ? BEFORE_COLON : AFTER_VALUE;
    return l->brackets.length ? SB_READING_GOES_ON : SB_READING_DONE;
}

static sb_reading end_string(sb_literal *l, sb_buffer *out) {
    sb_buffer_append_byte(out, '"');
    return end_value(l);
}

static sb_reading open_bracket(sb_literal *l, char c, sb_buffer *out) {
    bool is_call = l->is_call && !l->brackets.length;
    const char *kept = c == '{' ? "}" : c == '[' ? "]" : ")";
    sb_buffer_append_byte(&l->brackets, (char)(is_call ? CALL : *kept));
    sb_buffer_append_text(out, has_keys(l) ? "{" : "[");
    l->has_items = false;
    return go(l, BEFORE_ITEM);
}

static bool closes(const sb_literal *l, char c) {
    return l->brackets.length && c == (innermost(l) == CALL ? ')' : innermost(l));
}

static sb_reading close_bracket(sb_literal *l, sb_buffer *out) {
    sb_buffer_append_text(out, has_keys(l) ? "}" : "]");
    sb_buffer_truncate(&l->brackets, l->brackets.length - 1);
    return end_value(l);
}

/* A value, or a key if `in_key`. */
static sb_reading begin(sb_literal *l, char c, sb_buffer *out) {
    if (l->quote && c == l->quote[0])
        return hold(l, c, IN_OPENING_QUOTE);
    if (c == '"' || c == '\'') {
        l->delimiter = c;
        sb_buffer_append_byte(out, '"');
        return go(l, IN_STRING);
    }
    if (l->in_key)
        return is_one_of(c, SB_BARE_KEY_ENDS ",") ? SB_READING_MALFORMED : hold(l, c, IN_BARE_KEY);
    if (is_one_of(c, "{[("))
        return open_bracket(l, c, out);
    return is_one_of(c, SB_ALPHANUMERICS "-") ? hold(l, c, IN_WORD) : SB_READING_MALFORMED;
}

static sb_reading read_colon(sb_literal *l, char c, sb_buffer *out) {
    if (c != (innermost(l) == CALL ? '=' : ':'))
        return SB_READING_MALFORMED;
    if (l->state == IN_BARE_KEY) {
        while (l->held.length && sb_is_json_space(l->held.bytes[l->held.length - 1]))
            sb_buffer_truncate(&l->held, l->held.length - 1);
        sb_buffer_append_byte(out, '"');
        release_escaped(l, out);
        sb_buffer_append_byte(out, '"');
    }
    sb_buffer_append_text(out, ": ");
    l->in_key = false;
    return go(l, BEFORE_VALUE);
}

/* NULL if there are none. */
static const char *after_digits(const char *text) {
    size_t count = strspn(text, SB_DIGITS);
    return count ? text + count : NULL;
}

static bool is_number(const char *word) {
    word += *word == '-';
    word = *word == '0' ? word + 1 : after_digits(word);
    if (word && *word == '.')
        word = after_digits(word + 1);
    if (word && is_one_of(*word, "eE"))
        word = after_digits(word + 1 + is_one_of(word[1], "+-"));
    return word && !*word;
}

/* NULL if the word is no value. */
static const char *in_json(const char *word) {
    static const char *const words[][2] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};
    for (size_t i = 0; i < SB_COUNT(words); i++)
        if (strcmp(word, words[i][0]) == 0 || strcmp(word, words[i][1]) == 0)
            return words[i][0];
    return is_number(word) ? word : NULL;
}

static sb_reading read_word(sb_literal *l, char c, sb_buffer *out) {
    if (is_one_of(c, SB_ALPHANUMERICS "+-."))
        return hold(l, c, IN_WORD);
    const char *json = in_json(sb_buffer_text(&l->held));
    if (!json)
        return SB_READING_MALFORMED;
    sb_buffer_append_text(out, json);
    sb_reading reading = end_value(l);
    return reading == SB_READING_DONE && sb_is_json_space(c) ? reading : sb_literal_feed(l, c, out);
}

static sb_reading read_opening_quote(sb_literal *l, char c, sb_buffer *out) {
    if (c != l->quote[l->held.length])
        return SB_READING_MALFORMED;
    if (l->quote[l->held.length + 1])
        return hold(l, c, IN_OPENING_QUOTE);
    sb_buffer_truncate(&l->held, 0);
    sb_buffer_append_byte(out, '"');
    return go(l, IN_RAW_STRING);
}

static sb_reading read_raw_string(sb_literal *l, char c, sb_buffer *out) {
    if (c != l->quote[l->held.length])
        release_escaped(l, out);
    if (c == l->quote[l->held.length])
        return l->quote[l->held.length + 1] ? hold(l, c, IN_RAW_STRING) : end_string(l, out);
    sb_append_escaped(out, &c, 1);
    return SB_READING_GOES_ON;
}

static sb_reading read_string(sb_literal *l, char c, sb_buffer *out) {
    if (c == '\\')
        return hold(l, c, IN_ESCAPE);
    if (c == l->delimiter)
        return c == '"' ? end_string(l, out) : hold(l, c, AFTER_APOSTROPHE);
    sb_append_escaped(out, &c, 1);
    return go(l, IN_STRING);
}

/* As in Python, a backslash that starts no escape stands for itself. */
static sb_reading read_escape(sb_literal *l, char c, sb_buffer *out) {
    const char *held = sb_buffer_text(&l->held);
    size_t length = l->held.length;
    if (!is_one_of(c, length == 1 ? "\"'\\/bfnrtux" : SB_DIGITS "abcdefABCDEF")) {
        release_escaped(l, out);
        return read_string(l, c, out);
    }
    if (length == 1 ? is_one_of(c, "ux") : length < (held[1] == 'u' ? 5 : 3))
        return hold(l, c, IN_ESCAPE);
    if (length > 1 && held[1] == 'x')
        sb_buffer_printf(out, "\\u00%c", held[2]);
    else if (c != '\'')
        sb_buffer_append_text(out, held);
    sb_buffer_append_byte(out, c);
    sb_buffer_truncate(&l->held, 0);
    return go(l, IN_STRING);
}

/* LFM2's templates escape nothing, so an apostrophe ends a string only before punctuation. */
static sb_reading read_after_apostrophe(sb_literal *l, char c, sb_buffer *out) {
    if (sb_is_json_space(c))
        return hold(l, c, AFTER_APOSTROPHE);
    if (l->in_key ? c == ':' || c == '=' : c == ',' || closes(l, c)) {
        end_string(l, out);
        return sb_literal_feed(l, c, out);
    }
    release_escaped(l, out);
    return read_string(l, c, out);
}

static sb_reading read_punctuation(sb_literal *l, char c, sb_buffer *out) {
    if (l->state == BEFORE_VALUE)
        return begin(l, c, out);
    if (l->state == BEFORE_COLON)
        return read_colon(l, c, out);
    if (closes(l, c))
        return close_bracket(l, out);
    if (l->state == AFTER_VALUE)
        return c == ',' && l->brackets.length ? go(l, BEFORE_ITEM) : SB_READING_MALFORMED;
    sb_buffer_append_text(out, l->has_items ? ", " : "");
    l->in_key = has_keys(l);
    return begin(l, c, out);
}

sb_reading sb_literal_feed(sb_literal *l, char c, sb_buffer *out) {
    if (sb_literal_failed(l))
        return SB_READING_MALFORMED;
    switch (l->state) {
    case IN_BARE_KEY:
        return is_one_of(c, SB_BARE_KEY_ENDS) ? read_colon(l, c, out) : hold(l, c, IN_BARE_KEY);
    case IN_WORD:
        return read_word(l, c, out);
    case IN_OPENING_QUOTE:
        return read_opening_quote(l, c, out);
    case IN_RAW_STRING:
        return read_raw_string(l, c, out);
    case IN_STRING:
        return read_string(l, c, out);
    case IN_ESCAPE:
        return read_escape(l, c, out);
    case AFTER_APOSTROPHE:
        return read_after_apostrophe(l, c, out);
    default:
        if (!sb_is_json_space(c))
            return read_punctuation(l, c, out);
        return l->state == AFTER_VALUE && !l->brackets.length ? SB_READING_DONE
                                                              : SB_READING_GOES_ON;
    }
}

bool sb_literal_in_string(const sb_literal *l) {
    return l->state == IN_STRING || l->state == IN_ESCAPE || l->state == IN_RAW_STRING;
}

void sb_literal_free(sb_literal *l) {
    sb_buffer_free(&l->brackets);
    sb_buffer_free(&l->held);
}
