#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"

enum { FROM_START = 0, FROM_END = 1, MUST_FIND = 2 };

static value empty_list(void) {
    return make_items(VALUE_LIST, NULL, 0);
}

static void append(renderer *r, value *list, value item) {
    value longer = sb_jinja_concatenate(r, *list, make_items(VALUE_LIST, &item, 1));
    if (!failed(r))
        *list = longer;
}

value sb_jinja_join(renderer *r, value list, value separator) {
    size_t start = r->output->length;
    for (size_t i = 0; i < list.count && !failed(r); i++) {
        if (i)
            sb_jinja_write_string(r, separator);
        sb_jinja_write_str(r, list.items[i]);
    }
    return sb_jinja_take(r, start);
}

static value method_join(renderer *r, const call *c) {
    value list = sb_jinja_iterate(r, c->arguments[0]);
    for (size_t i = 0; i < list.count; i++)
        sb_jinja_string_argument(r, list.items[i]);
    return sb_jinja_join(r, list, c->self);
}

value sb_jinja_replace(renderer *r, value text, value old, value replacement, int64_t count) {
    size_t start = r->output->length, copied = 0;
    for (size_t at = 0; count && !failed(r); count -= count > 0) {
        at = sb_jinja_search(r, text, at, old);
        if (at == SIZE_MAX)
            break;
        sb_jinja_write_string(r, substring(text, copied, at));
        sb_jinja_write_string(r, replacement);
        copied = at += old.length;
        if (at == text.length)
            break;
        if (!old.length) /* an empty string is found between all characters */
            next_character(text, &at);
    }
    sb_jinja_write_string(r, substring(text, copied, text.length));
    return sb_jinja_take(r, start);
}

static value method_replace(renderer *r, const call *c) {
    value old = sb_jinja_string_argument(r, c->arguments[0]);
    value replacement = sb_jinja_string_argument(r, c->arguments[1]);
    return sb_jinja_replace(r, c->self, old, replacement,
                            sb_jinja_integer_argument(r, c->arguments[2], -1));
}

static size_t search_from(renderer *r, value text, value part, bool from_end) {
    if (!from_end)
        return sb_jinja_search(r, text, 0, part);
    for (size_t end = text.length + 1; end-- > part.length && sb_jinja_scan(r, part.length);)
        if (is_same_text(substring(text, end - part.length, end), part))
            return end - part.length;
    return SIZE_MAX;
}

/* The first or last space, as an offset, or SIZE_MAX. */
static size_t search_space(renderer *r, value text, bool from_end) {
    for (size_t at = from_end ? text.length : 0;
         (from_end ? at > 0 : at < text.length) && sb_jinja_spend(r, 1);) {
        size_t before = at;
        int32_t c = from_end ? previous_character(text, &at) : next_character(text, &at);
        if (sb_jinja_character_is(c, CHARACTER_SPACE))
            return before;
    }
    return SIZE_MAX;
}

static value separator_argument(renderer *r, value argument) {
    value separator = sb_jinja_string_argument(r, argument);
    if (!separator.length)
        JINJA_RAISE(r, "the separator is empty");
    return separator;
}

/* Without a separator, any run of white space is one, and no part is empty. */
static value method_split(renderer *r, const call *c) {
    bool from_end = c->variant == FROM_END, at_spaces = !is_given(c->arguments[0]);
    value separator = at_spaces ? make_text("") : separator_argument(r, c->arguments[0]);
    value rest = c->self, parts = empty_list();
    for (int64_t splits = sb_jinja_integer_argument(r, c->arguments[1], -1); !failed(r);
         splits -= splits > 0) {
        if (at_spaces)
            rest = strip_space(r, rest, from_end ? STRIP_RIGHT : STRIP_LEFT);
        size_t at = !splits     ? SIZE_MAX
                    : at_spaces ? search_space(r, rest, from_end)
                                : search_from(r, rest, separator, from_end);
        if (at == SIZE_MAX)
            break;
        value before = substring(rest, 0, at);
        value after = substring(rest, at + separator.length, rest.length);
        append(r, &parts, from_end ? after : before);
        rest = from_end ? before : after;
    }
    if (rest.length || !at_spaces)
        append(r, &parts, rest);
    return from_end ? sb_jinja_slice(r, parts, (value[3]){[2] = make_integer(-1)}) : parts;
}

static value method_partition(renderer *r, const call *c) {
    value text = c->self, separator = separator_argument(r, c->arguments[0]);
    size_t at = search_from(r, text, separator, c->variant == FROM_END);
    if (at == SIZE_MAX) {
        at = c->variant == FROM_END ? 0 : text.length;
        separator = make_text("");
    }
    value *parts = new_items(r, 3);
    if (!parts)
        return make_nothing();
    parts[0] = substring(text, 0, at);
    parts[1] = separator;
    parts[2] = substring(text, at + separator.length, text.length);
    return make_items(VALUE_TUPLE, parts, 3);
}

static bool is_line_break(int32_t c) {
    return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

value sb_jinja_split_lines(renderer *r, value text, bool keep_ends) {
    value lines = empty_list();
    size_t start = 0;
    for (size_t at = 0; at < text.length && sb_jinja_spend(r, 1);) {
        size_t end = at;
        int32_t c = next_character(text, &at);
        if (!is_line_break(c))
            continue;
        at += c == '\r' && at < text.length && text.bytes[at] == '\n';
        append(r, &lines, substring(text, start, keep_ends ? at : end));
        start = at;
    }
    if (start < text.length)
        append(r, &lines, substring(text, start, text.length));
    return lines;
}

static value method_splitlines(renderer *r, const call *c) {
    return sb_jinja_split_lines(r, c->self, sb_jinja_is_true(c->arguments[0]));
}

static value method_strip(renderer *r, const call *c) {
    return sb_jinja_strip(r, c->self, c->arguments[0], (unsigned)c->variant);
}

static bool has_affix(renderer *r, value text, value affix, bool at_end) {
    affix = sb_jinja_string_argument(r, affix);
    if (!sb_jinja_scan(r, SB_MIN(affix.length, text.length)) || affix.length > text.length)
        return false;
    size_t start = at_end ? text.length - affix.length : 0;
    return is_same_text(substring(text, start, start + affix.length), affix);
}

static value method_has_affix(renderer *r, const call *c) {
    value choices = c->arguments[0];
    if (choices.kind != VALUE_TUPLE)
        choices = make_items(VALUE_TUPLE, c->arguments, 1);
    for (size_t i = 0; i < choices.count; i++)
        if (has_affix(r, c->self, choices.items[i], c->variant == FROM_END))
            return make_boolean(true);
    return make_boolean(false);
}

static value method_remove_affix(renderer *r, const call *c) {
    value text = c->self, affix = c->arguments[0];
    if (!has_affix(r, text, affix, c->variant == FROM_END))
        return text;
    return c->variant == FROM_END ? substring(text, 0, text.length - affix.length)
                                  : substring(text, affix.length, text.length);
}

static int64_t count_characters(renderer *r, value text, size_t end) {
    return sb_jinja_scan(r, end) ? (int64_t)sb_utf8_count(text.bytes, end) : 0;
}

static value method_find(renderer *r, const call *c) {
    value text = c->self, part = sb_jinja_string_argument(r, c->arguments[0]);
    value start = c->arguments[1], stop = c->arguments[2];
    if (!part.length && (is_given(start) || is_given(stop)))
        return JINJA_REFUSE(r, "searching part of a string for an empty one");
    value window =
        is_given(start) || is_given(stop) ? sb_jinja_slice(r, text, (value[3]){start, stop}) : text;
    size_t at = failed(r) ? SIZE_MAX : search_from(r, window, part, c->variant & FROM_END);
    if (at != SIZE_MAX)
        return make_integer(count_characters(r, text, (size_t)(window.bytes - text.bytes) + at));
    return c->variant & MUST_FIND ? JINJA_RAISE(r, "index: substring not found") : make_integer(-1);
}

static value method_count(renderer *r, const call *c) {
    value text = c->self, part = sb_jinja_string_argument(r, c->arguments[0]);
    if (!part.length)
        return make_integer(count_characters(r, text, text.length) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = sb_jinja_search(r, text, at, part)) != SIZE_MAX; at += part.length)
        count++;
    return make_integer(count);
}

value sb_jinja_in_case(renderer *r, const call *c) {
    return sb_jinja_change_case(r, sb_jinja_str(r, c->self), (letter_case)c->variant,
                                c->variant == CASE_UPPER ? CASE_UPPER : CASE_LOWER);
}

static value method_title(renderer *r, const call *c) {
    size_t start = r->output->length;
    bool in_word = false;
    for (size_t at = 0; at < c->self.length && sb_jinja_spend(r, 2);) {
        size_t peek = at;
        sb_jinja_write_in_case(r, c->self, &at, in_word ? CASE_LOWER : CASE_TITLE);
        in_word = sb_jinja_character_is(next_character(c->self, &peek), CHARACTER_CASED);
    }
    return sb_jinja_take(r, start);
}

value sb_jinja_is_in_case(renderer *r, const call *c) {
    value text = sb_jinja_str(r, c->self);
    bool any = false;
    for (size_t at = 0; at < text.length && sb_jinja_spend(r, 2);) {
        int32_t character = next_character(text, &at);
        if (sb_jinja_character_is(character, (unsigned)c->variant))
            any = true;
        else if (sb_jinja_character_is(character, CHARACTER_CASED))
            return make_boolean(false);
    }
    return make_boolean(any);
}

static value method_is_all(renderer *r, const call *c) {
    bool all = c->self.length > 0;
    for (size_t at = 0; all && at < c->self.length && sb_jinja_spend(r, 1);)
        all = sb_jinja_character_is(next_character(c->self, &at), (unsigned)c->variant);
    return make_boolean(all);
}

const builtin sb_jinja_string_methods[] = {
    {"capitalize", sb_jinja_in_case, "", 0, CASE_TITLE},
    {"count", method_count, "sub", 1, 0},
    {"endswith", method_has_affix, "suffix", 1, FROM_END},
    {"find", method_find, "sub start end", 1, FROM_START},
    {"format", sb_jinja_brace_format, NULL, 0, 0},
    {"index", method_find, "sub start end", 1, MUST_FIND},
    {"isalpha", method_is_all, "", 0, CHARACTER_ALPHA},
    {"isdigit", method_is_all, "", 0, CHARACTER_DIGIT},
    {"islower", sb_jinja_is_in_case, "", 0, CHARACTER_LOWER},
    {"isspace", method_is_all, "", 0, CHARACTER_SPACE},
    {"isupper", sb_jinja_is_in_case, "", 0, CHARACTER_UPPER},
    {"join", method_join, "iterable", 1, 0},
    {"lower", sb_jinja_in_case, "", 0, CASE_LOWER},
    {"lstrip", method_strip, "chars", 0, STRIP_LEFT},
    {"partition", method_partition, "sep", 1, FROM_START},
    {"removeprefix", method_remove_affix, "prefix", 1, FROM_START},
    {"removesuffix", method_remove_affix, "suffix", 1, FROM_END},
    {"replace", method_replace, "old new count", 2, 0},
    {"rfind", method_find, "sub start end", 1, FROM_END},
    {"rindex", method_find, "sub start end", 1, FROM_END | MUST_FIND},
    {"rpartition", method_partition, "sep", 1, FROM_END},
    {"rsplit", method_split, "sep maxsplit", 0, FROM_END},
    {"rstrip", method_strip, "chars", 0, STRIP_RIGHT},
    {"split", method_split, "sep maxsplit", 0, FROM_START},
    {"splitlines", method_splitlines, "keepends", 0, 0},
    {"startswith", method_has_affix, "prefix", 1, FROM_START},
    {"strip", method_strip, "chars", 0, STRIP_BOTH},
    {"title", method_title, "", 0, 0},
    {"upper", sb_jinja_in_case, "", 0, CASE_UPPER},
    {0},
};
