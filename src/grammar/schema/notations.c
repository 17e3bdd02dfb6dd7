/* Where arguments that are not written in JSON differ from it. */
#include "grammar/schema/compiler.h"

#include "base/util.h"
#include "grammar/regex/regex.h"
#include "json/nesting.h"

static sb_node_id read_phrase(sb_compiler *c, const char *text, sb_node_id next) {
    return sb_node_phrase(c->network, c->tokens, sb_string_of(text), next);
}

static bool has_tags(const sb_compiler *c, sb_position object) {
    return object.level == SB_AT_ARGUMENTS && c->notation->kind == SB_NOTATION_TAGS;
}

static bool has_keywords(const sb_compiler *c, sb_position object) {
    return object.level == SB_AT_ARGUMENTS && c->notation->kind == SB_NOTATION_PYTHON;
}

sb_node_id sb_read_mark(sb_compiler *c, sb_position object, sb_mark mark, sb_node_id next) {
    bool is_call = has_keywords(c, object);
    if (has_tags(c, object)) {
        if (mark == SB_MARK_OPEN || mark == SB_MARK_COLON)
            return next;
        bool before_key = mark == SB_MARK_FIRST || mark == SB_MARK_COMMA;
        return read_phrase(c, before_key ? c->notation->key_open : c->notation->end, next);
    }
    switch (mark) {
    case SB_MARK_OPEN:
        return sb_read_separator(c, is_call ? "(" : "{", next);
    case SB_MARK_FIRST:
        return next;
    case SB_MARK_COLON:
        return sb_read_separator(c, is_call ? "=" : ":", next);
    case SB_MARK_COMMA:
        return sb_read_separator(c, ",", next);
    case SB_MARK_CLOSE:
        return sb_read_space(c, sb_read_mark(c, object, SB_MARK_EMPTY, next));
    default:
        return sb_node_text(c->network, is_call ? ")" : "}", next);
    }
}

bool sb_has_bare_keys(const sb_compiler *c, sb_position object) {
    return object.level == SB_AT_ARGUMENTS || c->notation->kind == SB_NOTATION_BARE;
}

bool sb_can_write_key(const sb_compiler *c, sb_position object, sb_string key) {
    if (!sb_has_bare_keys(c, object))
        return true;
    if (!key.length)
        return false;
    bool tagged = has_tags(c, object);
    for (const char *at = key.bytes; at < key.bytes + key.length; at++)
        if (tagged ? *at == '\n' || *at == c->notation->key_close[0]
                   : strchr(SB_BARE_KEY_ENDS, *at) != NULL)
            return false;
    return tagged || !(strchr("\"',", key.bytes[0]) || sb_is_json_space(key.bytes[0]) ||
                       sb_is_json_space(key.bytes[key.length - 1]));
}

sb_node_id sb_read_bare_key(sb_compiler *c, sb_string_language *keys, sb_node_id next) {
    sb_dfa_restrict(c->effort, &keys->dfa, SB_DFA_AND,
                    sb_regex_compile(c->effort, sb_string_of("^[\\w.-]+$")));
    return sb_spell(&c->speller, &keys->dfa, SB_SPELL_UTF8, keys->max_length, next);
}

sb_position sb_member_position(sb_compiler *c, sb_position object, const char *name) {
    if (!has_tags(c, object))
        return (sb_position){SB_AT_VALUE, 0};
    if (c->notation->other_key_close)
        return (sb_position){SB_AT_TAG, 0};
    size_t work = 0;
    unsigned types = sb_argument_types(c->root.json, name, &work);
    if (!types)
        sb_effort_out_of_memory(c->effort);
    sb_effort_spend(c->effort, work);
    return (sb_position){SB_AT_TAG, types & ~(unsigned)SB_JSON_STRING};
}

bool sb_has_raw_strings(const sb_compiler *c, sb_position at) {
    return at.level == SB_AT_TAG || c->notation->kind == SB_NOTATION_BARE;
}

static sb_node_id read_padding(sb_compiler *c, sb_node_id next) {
    return sb_node_text(c->network, c->notation->padded ? "\n" : "", next);
}

static sb_node_id close_tag(sb_compiler *c) {
    return read_padding(c, read_phrase(c, c->notation->value_close, SB_RETURN));
}

/* Leaves out the strings that would be read back as a value of one of these types. */
static void exclude_rivals(sb_compiler *c, sb_dfa *strings, unsigned types) {
#define SPACES "[ \\t\\r\\n]*"
    static const struct {
        unsigned types;
        const char *pattern;
    } rivals[] = {
        {SB_JSON_NULL, "^" SPACES "(null|None)" SPACES "$"},
        {SB_JSON_BOOLEAN, "^" SPACES "([tT]rue|[fF]alse)" SPACES "$"},
        {SB_JSON_NUMBER, "^" SPACES "-?(0|[1-9]\\d*)(\\.\\d+)?([eE][+-]?\\d+)?" SPACES "$"},
        {SB_JSON_ARRAY, "^" SPACES "[\\[(]"},
        {SB_JSON_OBJECT, "^" SPACES "\\{"},
    };
#undef SPACES
    for (size_t i = 0; i < SB_COUNT(rivals); i++)
        if (types & rivals[i].types)
            sb_dfa_restrict(c->effort, strings, SB_DFA_AND_NOT,
                            sb_regex_compile(c->effort, sb_string_of(rivals[i].pattern)));
}

sb_node_id sb_read_raw_string(sb_compiler *c, sb_position at, sb_string_language *strings) {
    const sb_notation *notation = c->notation;
    bool tagged = at.level == SB_AT_TAG;
    const char *close = tagged ? notation->value_close : notation->quote;
    sb_dfa_restrict(c->effort, &strings->dfa, SB_DFA_AND_NOT,
                    sb_regex_containing(c->effort, sb_string_of(close)));
    exclude_rivals(c, &strings->dfa, at.rivals);
    sb_node_id after = tagged ? close_tag(c) : read_phrase(c, close, SB_RETURN);
    sb_node_id text =
        sb_spell(&c->speller, &strings->dfa, SB_SPELL_UTF8, strings->max_length, after);
    return read_phrase(c, tagged ? notation->key_close : notation->quote, read_padding(c, text));
}

sb_node_id sb_read_in_place(sb_compiler *c, sb_position at, sb_node_id routine) {
    const sb_notation *notation = c->notation;
    if (at.level != SB_AT_TAG || routine == SB_DEAD_END)
        return routine;
    sb_node_id value = sb_node_make(c->network, SB_NODE_CALL, routine, close_tag(c));
    return read_phrase(c,
                       notation->other_key_close ? notation->other_key_close : notation->key_close,
                       read_padding(c, value));
}

void sb_refuse_compound_constants(sb_compiler *c, sb_routine *routine) {
    enum { COMPOUND = SB_JSON_ARRAY | SB_JSON_OBJECT };
    if (!sb_has_bare_keys(c, routine->at) || !sb_schema_is_constant(c, routine->schemas))
        return;
    unsigned listed = sb_schema_listed_types(c, routine->schemas, routine->types);
    if (!(listed & COMPOUND))
        return;
    sb_keyword keyword =
        sb_schema_with(c, routine->schemas, SB_KEY_CONST) ? SB_KEY_CONST : SB_KEY_ENUM;
    sb_schema_refuse(c, sb_schema_with(c, routine->schemas, keyword), keyword, SB_ERR_UNSUPPORTED,
                     "an array or object in it cannot be enforced in this model's form of calls");
    routine->types = listed;
    routine->schemas = sb_schema_drop(c, routine->schemas, SB_KEY(CONST) | SB_KEY(ENUM), listed);
}
