#include "chat/language.h"

#include "base/alloc.h"
#include "json/emit.h"

#include <string.h>

typedef struct {
    const sb_output_rules *rules;
    sb_grammar_builder *builder;
    bool failed;
} composer;

bool sb_language_is_needed(const sb_output_rules *rules) {
    bool needed = rules->format.kind != SB_FORMAT_TEXT || rules->call_required;
    for (size_t i = 0; i < rules->tool_count; i++)
        needed |= rules->tools[i].strict || rules->tools[i].strict_if_possible ||
                  !rules->tools[i].callable ||
                  (rules->single_call && rules->calls->shape != SB_CALLS_BARE);
    return needed;
}

/* A lenient schema that loses nothing has the language of a strict one, so that is all that it
 * takes to be strict where possible. */
static unsigned schema_flags(const sb_tool *tool) {
    unsigned flags = SB_SCHEMA_OBJECT | SB_SCHEMA_ONE_LINE;
    if (tool->strict)
        return flags | SB_SCHEMA_STRICT;
    return tool->strict_if_possible ? flags : flags | SB_SCHEMA_ANY_ORDER;
}

void sb_language_describe(sb_buffer *out, const sb_output_rules *rules) {
    /* A vocabulary has one format of calls. */
    sb_buffer_printf(out, "%d,%d,%d,%d,%d,%d", rules->reasoning, rules->call_tag,
                     rules->call_required, rules->single_call, rules->format.kind,
                     rules->format.strict);
    sb_emit_json(out, rules->format.path, rules->format.schema, "null");
    for (size_t i = 0; i < rules->tool_count; i++) {
        const sb_tool *tool = &rules->tools[i];
        if (!tool->callable)
            continue;
        sb_emit_json(out, tool->name, tool->parameters, "null");
        sb_buffer_printf(out, "%s,%u", tool->parameters_path, schema_flags(tool));
    }
}

static sb_rule arguments_rule(const composer *c, const sb_tool *tool) {
    if (!tool->parameters)
        return sb_rule_literal(c->builder, "{}");
    return sb_rule_schema(c->builder, tool->parameters, schema_flags(tool), tool->parameters_path);
}

static sb_rule name_and_arguments_rule(composer *c, size_t index) {
    const sb_output_rules *rules = c->rules;
    const char *name = rules->tools[index].name;
    sb_buffer head = {0};
    sb_json_write_string(&head, name, strlen(name), false);
    sb_buffer_printf(&head, ", \"%s\": ", rules->calls->arguments_key);
    c->failed |= head.failed;
    sb_rule head_rule = sb_rule_literal(c->builder, sb_buffer_text(&head));
    sb_buffer_free(&head);
    return SB_SEQUENCE(c->builder, head_rule, arguments_rule(c, &rules->tools[index]));
}

/* The object of one call to any tool that may be called. */
static sb_rule call_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_output_rules *rules = c->rules;
    sb_rule *tools = sb_alloc(rules->tool_count, sizeof *tools);
    size_t count = 0;
    c->failed |= !tools;
    for (size_t i = 0; tools && i < rules->tool_count; i++)
        if (rules->tools[i].callable)
            tools[count++] = name_and_arguments_rule(c, i);
    sb_rule any_tool = sb_rule_choice(b, tools, count);
    sb_free(tools);

    sb_rule opening = sb_rule_literal(b, "{\"name\": ");
    if (rules->calls->other_start)
        opening = SB_CHOICE(b, opening, sb_rule_literal(b, rules->calls->other_start));
    return SB_SEQUENCE(b, opening, any_tool, sb_rule_literal(b, "}"));
}

static sb_rule one_or_more(const composer *c, sb_rule item, sb_rule separator) {
    sb_grammar_builder *b = c->builder;
    if (c->rules->single_call)
        return item;
    return SB_SEQUENCE(b, item, sb_rule_repeat(b, SB_SEQUENCE(b, separator, item)));
}

/* An answer that has calls. Unless they must come first, free text may lead up to them. */
static sb_rule calls_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_output_rules *rules = c->rules;
    sb_rule call = call_rule(c);
    if (rules->call_tag != SB_NO_TOKEN)
        return SB_SEQUENCE(b, sb_rule_optional(b, sb_rule_token(b, rules->call_tag)), call);
    if (rules->calls->shape == SB_CALLS_BARE)
        return call;
    const char *marker = rules->calls->open;
    bool first = rules->call_required || rules->format.kind != SB_FORMAT_TEXT;
    sb_rule opening = first ? sb_rule_marker(b, marker) : sb_rule_text_through(b, marker);
    sb_rule space = sb_rule_whitespace(b);
    if (rules->calls->shape == SB_CALLS_LISTED)
        return SB_SEQUENCE(b, opening, space, sb_rule_literal(b, "["),
                           one_or_more(c, call, sb_rule_literal(b, ", ")), sb_rule_literal(b, "]"));
    sb_rule closed = SB_SEQUENCE(b, space, call, space, sb_rule_marker(b, rules->calls->close));
    sb_rule separator =
        SB_SEQUENCE(b, sb_rule_optional(b, sb_rule_literal(b, "\n")), sb_rule_marker(b, marker));
    return SB_SEQUENCE(b, opening, one_or_more(c, closed, separator));
}

/* An answer that has no calls. */
static sb_rule content_rule(const composer *c) {
    const sb_format *format = &c->rules->format;
    if (format->kind == SB_FORMAT_JSON_SCHEMA)
        return sb_rule_schema(c->builder, format->schema, format->strict ? SB_SCHEMA_STRICT : 0,
                              format->path);
    if (format->kind == SB_FORMAT_JSON_OBJECT)
        return sb_rule_json_object(c->builder);
    const sb_call_format *calls = c->rules->calls;
    return sb_rule_text_without(c->builder, calls->open ? calls->open : calls->sign);
}

static sb_rule answer_rule(composer *c) {
    if (!c->rules->tool_count)
        return content_rule(c);
    sb_rule calls = calls_rule(c);
    return c->rules->call_required ? calls : SB_CHOICE(c->builder, calls, content_rule(c));
}

static sb_rule root_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    sb_rule answer = answer_rule(c);
    if (c->rules->reasoning == SB_REASONING_NONE)
        return answer;
    sb_rule reasoning =
        SB_SEQUENCE(b, sb_rule_text_through(b, SB_THINK_CLOSE), sb_rule_whitespace(b));
    if (c->rules->reasoning == SB_REASONING_OPTIONAL)
        reasoning =
            sb_rule_optional(b, SB_SEQUENCE(b, sb_rule_marker(b, SB_THINK_OPEN), reasoning));
    return SB_SEQUENCE(b, reasoning, answer);
}

sb_status sb_language_compile(const sb_output_rules *rules, const sb_token_index *index,
                              sb_grammar **out, const char **failed_schema, sb_error *error) {
    composer c = {.rules = rules, .builder = sb_grammar_builder_create(index)};
    sb_rule root = root_rule(&c);
    *failed_schema = sb_grammar_builder_failed_schema(c.builder);
    if (!c.failed)
        return sb_grammar_compile(c.builder, root, out, error);
    sb_grammar_builder_free(c.builder);
    return SB_FAIL_NOMEM(error);
}
