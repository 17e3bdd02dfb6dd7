#include "chat/language.h"

#include "base/strings.h"
#include "chat/language_calls.h"
#include "json/emit.h"

typedef struct {
    const sb_output_rules *rules;
    sb_grammar_builder *builder;
    bool failed;
} composer;

bool sb_language_is_needed(const sb_output_rules *rules) {
    bool needed = rules->format.kind != SB_FORMAT_TEXT || rules->call_required;
    for (size_t i = 0; i < rules->tool_count; i++)
        needed |= rules->tools[i].strict || rules->tools[i].strict_if_possible ||
                  !rules->tools[i].callable || (rules->single_call && !rules->calls->one_call);
    return needed;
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
        sb_buffer_printf(out, "%s,%u", tool->parameters_path, sb_tool_schema_flags(tool));
    }
}

/* Free text and then `marker`, of which any part may be a special token. */
static sb_rule text_through(const composer *c, const char *marker) {
    sb_grammar_builder *b = c->builder;
    return SB_CHOICE(b, sb_rule_text_through(b, marker),
                     SB_SEQUENCE(b, sb_rule_text_without(b, marker), sb_pattern_rule(b, marker)));
}

/* Otherwise free text may lead up to them. */
static bool calls_come_first(const composer *c) {
    return c->rules->call_required || c->rules->format.kind != SB_FORMAT_TEXT;
}

/* An answer that has calls. */
static sb_rule calls_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_call_format *format = c->rules->calls;
    sb_rule calls = sb_calls_rule(b, c->rules, &c->failed);
    if (!format->open)
        return calls;
    if (!calls_come_first(c))
        return SB_SEQUENCE(b, text_through(c, format->open), calls);
    calls = SB_SEQUENCE(b, sb_pattern_rule(b, format->open), calls);
    /* DeepSeek's templates have a blank line there. */
    return format->shape == SB_CALLS_PATTERNED ? SB_SEQUENCE(b, sb_rule_whitespace(b), calls)
                                               : calls;
}

/* An answer that has no calls. */
static sb_rule content_rule(const composer *c) {
    const sb_format *format = &c->rules->format;
    if (format->kind == SB_FORMAT_JSON_SCHEMA)
        return sb_rule_schema(c->builder, format->schema, format->strict ? SB_SCHEMA_STRICT : 0,
                              format->path);
    if (format->kind == SB_FORMAT_JSON_OBJECT)
        return sb_rule_json_object(c->builder);
    if (sb_has_messages(c->rules->reasoning_format))
        return sb_rule_text_without(c->builder, c->rules->reasoning_format->close);
    const sb_call_format *calls = c->rules->calls;
    return sb_rule_text_without(c->builder, calls->open ? calls->open : calls->sign);
}

static sb_rule either_rule(const composer *c, sb_rule calls, sb_rule before_content) {
    if (c->rules->call_required)
        return calls;
    sb_rule content = SB_SEQUENCE(c->builder, before_content, content_rule(c));
    return SB_CHOICE(c->builder, calls, content);
}

/* Reasoning may come first, and then the answer's message, or calls and maybe text before them. */
static sb_rule messages_rule(composer *c, sb_rule calls) {
    sb_grammar_builder *b = c->builder;
    const sb_reasoning_format *format = c->rules->reasoning_format;
    sb_rule start = sb_pattern_rule(b, format->start), nothing = sb_rule_sequence(b, NULL, 0);
    sb_rule body = SB_SEQUENCE(b, text_through(c, format->close), start);
    if (c->rules->reasoning == SB_REASONING_NONE) { /* the prompt ends inside a message */
        if (c->rules->call_required)
            return SB_SEQUENCE(b, sb_pattern_rule(b, format->close), start, calls);
        return calls_come_first(c) ? content_rule(c)
                                   : either_rule(c, SB_SEQUENCE(b, body, calls), nothing);
    }
    sb_rule aside = SB_SEQUENCE(b, sb_pattern_rule(b, format->aside_header), body);
    if (!calls_come_first(c))
        calls = SB_SEQUENCE(b, sb_rule_optional(b, aside), calls);
    sb_rule reasoning = SB_SEQUENCE(b, sb_pattern_rule(b, format->open), body);
    return SB_SEQUENCE(
        b, c->rules->reasoning == SB_REASONING_OPEN ? body : sb_rule_optional(b, reasoning),
        either_rule(c, calls, sb_pattern_rule(b, format->answer_header)));
}

static sb_rule root_rule(composer *c) {
    sb_grammar_builder *b = c->builder;
    const sb_reasoning_format *format = c->rules->reasoning_format;
    sb_rule calls = c->rules->tool_count ? calls_rule(c) : sb_rule_choice(b, NULL, 0);
    if (sb_has_messages(format))
        return messages_rule(c, calls);
    sb_rule answer = either_rule(c, calls, sb_rule_sequence(b, NULL, 0));
    if (c->rules->reasoning == SB_REASONING_NONE)
        return answer;
    sb_rule reasoning = SB_SEQUENCE(b, text_through(c, format->close), sb_rule_whitespace(b));
    if (c->rules->reasoning == SB_REASONING_OPTIONAL)
        reasoning =
            sb_rule_optional(b, SB_SEQUENCE(b, sb_pattern_rule(b, format->open), reasoning));
    return SB_SEQUENCE(b, reasoning, answer);
}

sb_status sb_language_compile(const sb_output_rules *rules, const sb_token_index *index,
                              sb_grammar **out, const char **failed_schema, sb_error *error) {
    composer c = {.rules = rules, .builder = sb_grammar_builder_create(index)};
    sb_grammar_builder_use(c.builder, rules->markers, rules->marker_count,
                           rules->tool_count ? &rules->calls->notation : NULL);
    sb_rule root = root_rule(&c);
    *failed_schema = sb_grammar_builder_failed_schema(c.builder);
    if (!c.failed)
        return sb_grammar_compile(c.builder, root, out, error);
    sb_grammar_builder_free(c.builder);
    return SB_FAIL_NOMEM(error);
}
