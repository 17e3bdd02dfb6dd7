#include "chat/language.h"

#include "base/alloc.h"
#include "json/emit.h"

#include <string.h>

typedef struct {
    const sb_api_request *request;
    sb_grammar_builder *builder;
    bool failed;
} composer;

bool sb_language_is_needed(const sb_api_request *request) {
    const sb_output_rules *rules = &request->output;
    bool needed = request->format.kind != SB_FORMAT_TEXT || request->call_required;
    for (size_t i = 0; i < rules->tool_count; i++)
        needed |= rules->tools[i].strict || rules->tools[i].strict_if_possible ||
                  !rules->tools[i].callable ||
                  (request->single_call && rules->form != SB_CALLS_LLAMA);
    return needed;
}

/* Llama's tag may lead a call only where it stays out of the text. */
static bool allows_llama_tag(const sb_api_request *request) {
    return request->output.form == SB_CALLS_LLAMA && request->service->llama_tag != SB_NO_TOKEN &&
           request->job.skip_special_tokens;
}

/* A lenient schema that loses nothing has the language of a strict one, so that is all that it
 * takes to be strict where possible. */
static unsigned schema_flags(const sb_tool *tool) {
    unsigned flags = SB_SCHEMA_OBJECT | SB_SCHEMA_ONE_LINE;
    if (tool->strict)
        return flags | SB_SCHEMA_STRICT;
    return tool->strict_if_possible ? flags : flags | SB_SCHEMA_ANY_ORDER;
}

void sb_language_describe(sb_buffer *out, const sb_api_request *request) {
    const sb_output_rules *rules = &request->output;
    sb_buffer_printf(out, "%d,%d,%d,%d,%d,%d,%d", rules->reasoning, rules->form,
                     allows_llama_tag(request), request->call_required, request->single_call,
                     request->format.kind, request->format.strict);
    sb_emit_json(out, request->format.path, request->format.schema, "null");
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
    const sb_output_rules *rules = &c->request->output;
    const char *name = rules->tools[index].name;
    sb_buffer head = {0};
    sb_json_write_string(&head, name, strlen(name), false);
    sb_buffer_printf(&head, ", \"%s\": ", sb_dialect_arguments_key(rules->form));
    c->failed |= head.failed;
    sb_rule head_rule = sb_rule_literal(c->builder, sb_buffer_text(&head));
    sb_buffer_free(&head);
    return SB_SEQUENCE(c->builder, head_rule, arguments_rule(c, &rules->tools[index]));
}

/* The object of one call to any tool that may be called. */
static sb_rule call_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_output_rules *rules = &c->request->output;
    sb_rule *tools = sb_alloc(rules->tool_count, sizeof *tools);
    size_t count = 0;
    c->failed |= !tools;
    for (size_t i = 0; tools && i < rules->tool_count; i++)
        if (rules->tools[i].callable)
            tools[count++] = name_and_arguments_rule(c, i);
    sb_rule any_tool = sb_rule_choice(b, tools, count);
    sb_free(tools);

    sb_rule opening = sb_rule_literal(b, "{\"name\": ");
    if (rules->form == SB_CALLS_LLAMA)
        opening = SB_CHOICE(b, opening, sb_rule_literal(b, "{\"type\": \"function\", \"name\": "));
    return SB_SEQUENCE(b, opening, any_tool, sb_rule_literal(b, "}"));
}

static sb_rule one_or_more(const composer *c, sb_rule item, sb_rule separator) {
    sb_grammar_builder *b = c->builder;
    if (c->request->single_call)
        return item;
    return SB_SEQUENCE(b, item, sb_rule_repeat(b, SB_SEQUENCE(b, separator, item)));
}

/* An answer that has calls. Unless they must come first, free text may lead up to them. */
static sb_rule calls_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_api_request *request = c->request;
    sb_rule call = call_rule(c);
    if (allows_llama_tag(request)) {
        sb_rule tag = sb_rule_token(b, request->service->llama_tag);
        return SB_SEQUENCE(b, sb_rule_optional(b, tag), call);
    }
    if (request->output.form == SB_CALLS_LLAMA)
        return call;
    bool hermes = request->output.form == SB_CALLS_HERMES;
    const char *marker = hermes ? SB_HERMES_OPEN : SB_MISTRAL_OPEN;
    bool first = request->call_required || request->output.calls_come_first;
    sb_rule opening = first ? sb_rule_marker(b, marker) : sb_rule_text_through(b, marker);
    sb_rule space = sb_rule_whitespace(b);
    if (!hermes)
        return SB_SEQUENCE(b, opening, space, sb_rule_literal(b, "["),
                           one_or_more(c, call, sb_rule_literal(b, ", ")), sb_rule_literal(b, "]"));
    sb_rule closed = SB_SEQUENCE(b, space, call, space, sb_rule_marker(b, SB_HERMES_CLOSE));
    sb_rule separator =
        SB_SEQUENCE(b, sb_rule_optional(b, sb_rule_literal(b, "\n")), sb_rule_marker(b, marker));
    return SB_SEQUENCE(b, opening, one_or_more(c, closed, separator));
}

/* An answer that has no calls. */
static sb_rule content_rule(const composer *c) {
    /* What free text must avoid so as not to be read as a call. */
    static const char *const call_signs[] = {[SB_CALLS_HERMES] = SB_HERMES_OPEN,
                                             [SB_CALLS_LLAMA] = "\"parameters\"",
                                             [SB_CALLS_MISTRAL] = SB_MISTRAL_OPEN};
    const sb_format *format = &c->request->format;
    if (format->kind == SB_FORMAT_JSON_SCHEMA)
        return sb_rule_schema(c->builder, format->schema, format->strict ? SB_SCHEMA_STRICT : 0,
                              format->path);
    if (format->kind == SB_FORMAT_JSON_OBJECT)
        return sb_rule_json_object(c->builder);
    return sb_rule_text_without(c->builder, call_signs[c->request->output.form]);
}

static sb_rule answer_rule(composer *c) {
    if (!c->request->output.tool_count)
        return content_rule(c);
    sb_rule calls = calls_rule(c);
    return c->request->call_required ? calls : SB_CHOICE(c->builder, calls, content_rule(c));
}

static sb_rule root_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    sb_rule answer = answer_rule(c);
    if (c->request->output.reasoning == SB_REASONING_NONE)
        return answer;
    sb_rule reasoning =
        SB_SEQUENCE(b, sb_rule_text_through(b, SB_THINK_CLOSE), sb_rule_whitespace(b));
    if (c->request->output.reasoning == SB_REASONING_OPTIONAL)
        reasoning =
            sb_rule_optional(b, SB_SEQUENCE(b, sb_rule_marker(b, SB_THINK_OPEN), reasoning));
    return SB_SEQUENCE(b, reasoning, answer);
}

sb_status sb_language_compile(const sb_api_request *request, const sb_token_index *index,
                              sb_grammar **out, sb_error *error) {
    composer c = {.request = request, .builder = sb_grammar_builder_create(index)};
    sb_rule root = root_rule(&c);
    if (!c.failed)
        return sb_grammar_compile(c.builder, root, out, error);
    sb_grammar_builder_free(c.builder);
    return SB_FAIL_NOMEM(error);
}
