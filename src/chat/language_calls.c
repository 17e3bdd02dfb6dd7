/* The language of one or more calls, from their first marker on. */
#include "chat/language_calls.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "json/emit.h"

typedef struct {
    const sb_output_rules *rules;
    sb_grammar_builder *builder;
    sb_rule *arguments; /* of each tool that may be called */
    sb_rule *scratch;   /* as many */
    bool failed;
} composer;

/* A lenient schema that loses nothing has the language of a strict one, so that is all that it
 * takes to be strict where possible. */
unsigned sb_tool_schema_flags(const sb_tool *tool) {
    unsigned flags = SB_SCHEMA_OBJECT | SB_SCHEMA_ONE_LINE | SB_SCHEMA_NOTATION;
    if (tool->strict)
        return flags | SB_SCHEMA_STRICT;
    return tool->strict_if_possible ? flags : flags | SB_SCHEMA_ANY_ORDER;
}

static sb_rule arguments_rule(const composer *c, const sb_tool *tool) {
    const sb_notation *notation = &c->rules->calls->notation;
    if (tool->parameters)
        return sb_rule_schema(c->builder, tool->parameters, sb_tool_schema_flags(tool),
                              tool->parameters_path);
    if (notation->kind == SB_NOTATION_TAGS)
        return sb_rule_phrase(c->builder, sb_string_of(notation->end));
    return sb_rule_literal(c->builder, notation->kind == SB_NOTATION_PYTHON ? "()" : "{}");
}

/* Up to the end of the pattern or of an alternative, where it leaves *at. Without `name`, it also
 * stops before a name. */
static sb_rule read_pattern(sb_grammar_builder *b, const char **at, const char *name) {
    enum { MOST_DIGITS = 4 };
    sb_rule rule = sb_rule_sequence(b, NULL, 0);
    for (;; ++*at) {
        size_t length = sb_pattern_plain_length(*at);
        sb_rule text = sb_rule_phrase(b, (sb_string){*at, length}),
                part = sb_rule_choice(b, NULL, 0);
        rule = SB_SEQUENCE(b, rule, text);
        *at += length;
        if (**at == SB_PATTERN_NAME && name) {
            part = sb_rule_literal(b, name);
        } else if (**at == SB_PATTERN_NUMBER) {
            part = sb_rule_characters(b, SB_DIGITS, 1, MOST_DIGITS);
        } else if (**at == SB_PATTERN_ID) {
            part = sb_rule_characters(b, SB_ALPHANUMERICS, SB_SHORT_ID_LENGTH, SB_SHORT_ID_LENGTH);
        } else if (**at == SB_PATTERN_GROUP) {
            while (*(*at)++ != SB_PATTERN_GROUP_END)
                part = SB_CHOICE(b, part, read_pattern(b, at, NULL));
            --*at;
        } else {
            return rule;
        }
        rule = SB_SEQUENCE(b, rule, part);
    }
}

sb_rule sb_pattern_rule(sb_grammar_builder *builder, const char *pattern) {
    pattern = pattern ? pattern : "";
    return read_pattern(builder, &pattern, NULL);
}

static sb_rule name_in_object(composer *c, const char *name) {
    sb_buffer head = {0};
    sb_json_write_string(&head, name, strlen(name), false);
    sb_buffer_printf(&head, ", \"%s\": ", c->rules->calls->arguments_key);
    c->failed |= head.failed;
    sb_rule rule = sb_rule_literal(c->builder, sb_buffer_text(&head));
    sb_buffer_free(&head);
    return rule;
}

/* From the name of any tool that may be called to the end of its arguments. `pattern` starts at the
 * name, or is NULL for a JSON object's members. */
static sb_rule any_tool(composer *c, const char *pattern) {
    size_t count = 0;
    for (size_t i = 0; i < c->rules->tool_count; i++) {
        const sb_tool *tool = &c->rules->tools[i];
        if (!tool->callable)
            continue;
        sb_rule head = pattern ? read_pattern(c->builder, &(const char *){pattern}, tool->name)
                               : name_in_object(c, tool->name);
        c->scratch[count++] = SB_SEQUENCE(c->builder, head, c->arguments[i]);
    }
    return sb_rule_choice(c->builder, c->scratch, count);
}

static sb_rule patterned_call(composer *c, const char *pattern) {
    if (!pattern)
        return sb_rule_choice(c->builder, NULL, 0);
    sb_rule before_name = read_pattern(c->builder, &pattern, NULL);
    return SB_SEQUENCE(c->builder, before_name, any_tool(c, pattern));
}

static sb_rule object_call(composer *c) {
    sb_grammar_builder *b = c->builder;
    sb_rule opening = sb_rule_literal(b, "{\"name\": ");
    if (c->rules->calls->other_start)
        opening = SB_CHOICE(b, opening, sb_rule_literal(b, c->rules->calls->other_start));
    return SB_SEQUENCE(b, opening, any_tool(c, NULL), sb_rule_literal(b, "}"));
}

static bool is_single(const composer *c) {
    return c->rules->single_call || c->rules->calls->one_call;
}

static sb_rule one_or_more(const composer *c, sb_rule item, sb_rule separator) {
    sb_grammar_builder *b = c->builder;
    if (is_single(c))
        return item;
    return SB_SEQUENCE(b, item, sb_rule_repeat(b, SB_SEQUENCE(b, separator, item)));
}

/* Between calls that each stand alone. */
static sb_rule separator_rule(const composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_reasoning_format *messages = c->rules->calls->messages;
    if (messages)
        return SB_SEQUENCE(b, sb_pattern_rule(b, messages->close),
                           sb_pattern_rule(b, messages->start));
    return SB_SEQUENCE(b, sb_pattern_rule(b, "\n"), sb_pattern_rule(b, c->rules->calls->open));
}

static sb_rule patterned_calls(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_call_format *format = c->rules->calls;
    sb_rule calls = patterned_call(c, format->heads[0]);
    calls = SB_CHOICE(b, calls, patterned_call(c, format->heads[1]));
    if (format->next && !is_single(c))
        calls = SB_SEQUENCE(b, calls, sb_rule_repeat(b, patterned_call(c, format->next)));
    calls = SB_SEQUENCE(b, calls, sb_pattern_rule(b, format->tail));
    if (format->messages || !format->next)
        calls = one_or_more(c, calls, separator_rule(c));
    /* Nemotron's templates end the last call's line. */
    return format->close ? SB_SEQUENCE(b, calls, sb_pattern_rule(b, "\n")) : calls;
}

static sb_rule calls_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_output_rules *rules = c->rules;
    if (rules->calls->shape == SB_CALLS_PATTERNED)
        return patterned_calls(c);
    sb_rule call = object_call(c), space = sb_rule_whitespace(b);
    if (rules->call_tag != SB_NO_TOKEN)
        return SB_SEQUENCE(b, sb_rule_optional(b, sb_rule_token(b, rules->call_tag)), call);
    if (rules->calls->shape == SB_CALLS_BARE)
        return call;
    if (rules->calls->shape == SB_CALLS_LISTED)
        return SB_SEQUENCE(b, space, sb_rule_literal(b, "["),
                           one_or_more(c, call, sb_rule_literal(b, ", ")), sb_rule_literal(b, "]"));
    sb_rule closed = SB_SEQUENCE(b, space, call, space, sb_rule_marker(b, rules->calls->close));
    return one_or_more(c, closed, separator_rule(c));
}

sb_rule sb_calls_rule(sb_grammar_builder *builder, const sb_output_rules *rules, bool *failed) {
    composer c = {.rules = rules, .builder = builder};
    c.arguments = sb_alloc(2 * rules->tool_count, sizeof *c.arguments);
    if (!c.arguments) {
        *failed = true;
        return sb_rule_choice(builder, NULL, 0);
    }
    c.scratch = c.arguments + rules->tool_count;
    for (size_t i = 0; i < rules->tool_count; i++)
        if (rules->tools[i].callable)
            c.arguments[i] = arguments_rule(&c, &rules->tools[i]);
    sb_rule rule = calls_rule(&c);
    sb_free(c.arguments);
    *failed |= c.failed;
    return rule;
}
