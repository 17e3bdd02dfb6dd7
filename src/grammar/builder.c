#include "grammar/compiled.h"

#include "base/error.h"
#include "base/util.h"
#include "grammar/regex/regex.h"
#include "grammar/schema/schema.h"
#include "grammar/spelling.h"
#include "grammar/token_index.h"

#include <string.h>

enum { RULE_WORK = 32 << 20, DEPTH_LIMIT = 256 };

typedef enum {
    LITERAL,
    PHRASE,
    CHARACTER, /* any one of its text */
    SPECIAL_TOKEN,
    TEXT_WITHOUT,
    TEXT_THROUGH,
    CALLS, /* any one of some routines */
    SEQUENCE,
    CHOICE,
    REPEAT,
} rule_kind;

typedef struct {
    rule_kind kind;
    sb_string text;
    sb_token token;
    size_t first, count; /* its rules or routines, in `parts` */
} definition;

struct sb_grammar_builder {
    const sb_token_index *index;
    sb_network network;               /* its effort is for all but the caller's schemas */
    size_t strict_work, lenient_work; /* what those may still spend, together */
    sb_speller speller;
    sb_shared_routines shared;
    sb_arena texts;
    SB_LIST(definition) rules;
    sb_id_list parts;
    sb_phrase_tokens tokens;
    const sb_notation *notation;
    sb_rule any_json[2 * SB_SCHEMA_NOTATION]; /* by the flags; NO_RULE until needed */
    sb_error schema_error;
    const char *failed_schema;
    sb_path_list unenforced;
};

enum { NO_RULE = 0 };

static bool is_ok(const sb_grammar_builder *builder) {
    return builder && sb_effort_ok(&builder->network.effort);
}

static sb_rule fail(sb_grammar_builder *builder, sb_status status, const char *problem) {
    sb_effort_fail(&builder->network.effort, status, problem);
    return NO_RULE;
}

static sb_rule add_rule(sb_grammar_builder *builder, definition made) {
    if (!builder || !SB_PUSH(&builder->network.effort, builder->rules, made))
        return NO_RULE;
    return (sb_rule)builder->rules.count - 1;
}

sb_grammar_builder *sb_grammar_builder_create(const sb_token_index *index) {
    sb_grammar_builder *builder = SB_NEW(sb_grammar_builder);
    if (!builder)
        return NULL;
    builder->index = index;
    builder->strict_work = SB_STRICT_WORK;
    builder->lenient_work = SB_LENIENT_WORK;
    builder->speller.network = &builder->network;
    sb_network_start(&builder->network, RULE_WORK);
    add_rule(builder, (definition){.kind = CHOICE});
    return builder;
}

void sb_grammar_builder_free(sb_grammar_builder *builder) {
    if (!builder)
        return;
    sb_speller_free(&builder->speller);
    sb_interner_free(&builder->shared);
    sb_arena_free(&builder->texts);
    sb_free(builder->network.nodes.items);
    sb_free(builder->network.rosters.items);
    sb_free(builder->rules.items);
    sb_free(builder->parts.items);
    sb_path_list_free(&builder->unenforced);
    sb_free(builder);
}

void sb_grammar_builder_use(sb_grammar_builder *builder, const sb_token *tokens, size_t count,
                            const sb_notation *notation) {
    if (!builder)
        return;
    builder->tokens = (sb_phrase_tokens){builder->index->vocabulary, tokens, count};
    builder->notation = notation;
}

static sb_rule add_text_rule(sb_grammar_builder *builder, rule_kind kind, sb_string text) {
    if (!is_ok(builder))
        return NO_RULE;
    text.bytes = sb_arena_strndup(&builder->texts, text.bytes, text.length);
    if (!text.bytes)
        sb_effort_out_of_memory(&builder->network.effort);
    return add_rule(builder, (definition){.kind = kind, .text = text});
}

sb_rule sb_rule_literal(sb_grammar_builder *builder, const char *text) {
    return add_text_rule(builder, LITERAL, sb_string_of(text));
}

sb_rule sb_rule_phrase(sb_grammar_builder *builder, sb_string text) {
    return add_text_rule(builder, PHRASE, text);
}

sb_rule sb_rule_characters(sb_grammar_builder *builder, const char *set, size_t fewest,
                           size_t most) {
    sb_rule one = add_text_rule(builder, CHARACTER, sb_string_of(set));
    sb_rule rest = sb_rule_sequence(builder, NULL, 0);
    for (size_t count = most; count > 0; count--) {
        rest = SB_SEQUENCE(builder, one, rest);
        rest = count > fewest ? sb_rule_optional(builder, rest) : rest;
    }
    return rest;
}

sb_rule sb_rule_token(sb_grammar_builder *builder, sb_token token) {
    if (!is_ok(builder))
        return NO_RULE;
    switch (sb_token_role_of(builder->index->vocabulary, token)) {
    case SB_ROLE_TEXT:
        return add_text_rule(builder, LITERAL, sb_token_bytes(builder->index->vocabulary, token));
    case SB_ROLE_SPECIAL:
        return add_rule(builder, (definition){.kind = SPECIAL_TOKEN, .token = token});
    default:
        return fail(builder, SB_ERR_ARGUMENT, "it needs a token that ends answers or has no text");
    }
}

/* -1 if there is none. */
static sb_token find_special_token(const sb_grammar_builder *builder, sb_string text) {
    const sb_vocabulary *vocabulary = builder->index->vocabulary;
    for (sb_token token = 0; (uint32_t)token < vocabulary->count; token++)
        if (sb_token_is_special(vocabulary, token) &&
            sb_strings_equal(sb_token_bytes(vocabulary, token), text) &&
            sb_token_role_of(vocabulary, token) == SB_ROLE_SPECIAL)
            return token;
    return -1;
}

sb_rule sb_rule_marker(sb_grammar_builder *builder, const char *marker) {
    sb_token token = is_ok(builder) ? find_special_token(builder, sb_string_of(marker)) : -1;
    return token >= 0 ? sb_rule_token(builder, token) : sb_rule_literal(builder, marker);
}

sb_rule sb_rule_text_without(sb_grammar_builder *builder, const char *marker) {
    return add_text_rule(builder, TEXT_WITHOUT, sb_string_of(marker));
}

sb_rule sb_rule_text_through(sb_grammar_builder *builder, const char *marker) {
    sb_rule spelled_out = add_text_rule(builder, TEXT_THROUGH, sb_string_of(marker));
    sb_token token = is_ok(builder) ? find_special_token(builder, sb_string_of(marker)) : -1;
    if (token < 0)
        return spelled_out;
    sb_rule text = sb_rule_text_without(builder, marker);
    return SB_CHOICE(builder, spelled_out,
                     SB_SEQUENCE(builder, text, sb_rule_token(builder, token)));
}

sb_rule sb_rule_whitespace(sb_grammar_builder *builder) {
    return SB_CHOICE(builder, sb_rule_literal(builder, ""), sb_rule_literal(builder, " "),
                     sb_rule_literal(builder, "\n"), sb_rule_literal(builder, "\n\n"));
}

/* The rule is made only if *status is SB_OK. Otherwise `schema_error` says why not. */
static sb_rule add_schema(sb_grammar_builder *builder, const json_t *schema, unsigned flags,
                          const char *name, size_t *work, sb_status *status) {
    static const sb_notation json = {0};
    sb_effort *effort = &builder->network.effort;
    size_t rule_work = effort->work, first = builder->parts.count;
    effort->work = *work;
    sb_schema_target target = {&builder->network,
                               &builder->shared,
                               &builder->parts,
                               &builder->unenforced,
                               flags & SB_SCHEMA_NOTATION ? builder->notation : &json,
                               &builder->tokens};
    *status = sb_schema_compile(target, schema, flags, name, &builder->schema_error);
    *work = effort->work;
    effort->work = rule_work;
    if (*status != SB_OK)
        return NO_RULE;
    return add_rule(
        builder,
        (definition){.kind = CALLS, .first = first, .count = builder->parts.count - first});
}

/* It has an allowance of its own, so that it is still there to fall back on. */
static sb_rule any_json(sb_grammar_builder *builder, unsigned flags) {
    if (!is_ok(builder))
        return NO_RULE;
    sb_rule *known =
        &builder->any_json[flags & (SB_SCHEMA_OBJECT | SB_SCHEMA_ONE_LINE | SB_SCHEMA_NOTATION)];
    sb_status status = SB_OK;
    if (*known == NO_RULE)
        *known = add_schema(builder, json_true(), flags, "any JSON", &(size_t){RULE_WORK}, &status);
    return status == SB_OK ? *known : fail(builder, status, builder->schema_error.message);
}

sb_rule sb_rule_json_object(sb_grammar_builder *builder) {
    return any_json(builder, SB_SCHEMA_OBJECT);
}

sb_rule sb_rule_schema(sb_grammar_builder *builder, const json_t *schema, unsigned flags,
                       const char *name) {
    if (!is_ok(builder) || !schema)
        return any_json(builder, flags);
    sb_status status;
    size_t *work = flags & SB_SCHEMA_STRICT ? &builder->strict_work : &builder->lenient_work;
    sb_rule made = add_schema(builder, schema, flags, name, work, &status);
    if (status == SB_OK)
        return made;
    if (status != SB_ERR_NOMEM && !(flags & SB_SCHEMA_STRICT)) {
        sb_path_list_add(&builder->network.effort, &builder->unenforced, name, strlen(name));
        return any_json(builder, flags);
    }
    builder->failed_schema = name;
    return fail(builder, status, builder->schema_error.message);
}

const char *sb_grammar_builder_failed_schema(const sb_grammar_builder *builder) {
    return builder ? builder->failed_schema : NULL;
}

static sb_rule add_group(sb_grammar_builder *builder, rule_kind kind, const sb_rule *rules,
                         size_t count) {
    if (!is_ok(builder))
        return NO_RULE;
    size_t first = builder->parts.count;
    for (size_t i = 0; i < count; i++)
        (void)SB_PUSH(&builder->network.effort, builder->parts, rules[i]);
    return add_rule(builder, (definition){.kind = kind, .first = first, .count = count});
}

sb_rule sb_rule_sequence(sb_grammar_builder *builder, const sb_rule *rules, size_t count) {
    return add_group(builder, SEQUENCE, rules, count);
}

sb_rule sb_rule_choice(sb_grammar_builder *builder, const sb_rule *rules, size_t count) {
    return add_group(builder, CHOICE, rules, count);
}

sb_rule sb_rule_optional(sb_grammar_builder *builder, sb_rule rule) {
    return SB_CHOICE(builder, rule, sb_rule_sequence(builder, NULL, 0));
}

sb_rule sb_rule_repeat(sb_grammar_builder *builder, sb_rule rule) {
    return add_group(builder, REPEAT, &rule, 1);
}

static sb_node_id read_free_text(sb_grammar_builder *builder, const definition *text,
                                 sb_node_id next) {
    sb_effort *effort = &builder->network.effort;
    sb_dfa dfa;
    if (text->kind == TEXT_THROUGH) {
        dfa = sb_regex_containing(effort, text->text);
        for (size_t i = 0; i < dfa.states.count; i++)
            if (dfa.states.items[i].accepting)
                dfa.states.items[i].end_edge = dfa.states.items[i].first_edge;
    } else {
        dfa = sb_dfa_of_length(effort, 0);
        if (text->text.length)
            sb_dfa_restrict(effort, &dfa, SB_DFA_AND_NOT, sb_regex_containing(effort, text->text));
    }
    sb_node_id entry = sb_spell(&builder->speller, &dfa, SB_SPELL_UTF8, SB_NO_MAXIMUM, next);
    sb_dfa_free(&dfa);
    return entry;
}

/* Each use of a rule gets nodes of its own, but a schema's routines are shared. */
static sb_node_id read_rule(sb_grammar_builder *builder, sb_rule id, sb_node_id next, int depth) {
    sb_network *network = &builder->network;
    if (depth > DEPTH_LIMIT)
        sb_effort_too_large(&network->effort);
    if (!sb_effort_spend(&network->effort, 1))
        return SB_DEAD_END;
    const definition *r = &builder->rules.items[id];
    const uint32_t *parts = r->count ? builder->parts.items + r->first : NULL;
    sb_node_id ways = SB_DEAD_END;
    switch (r->kind) {
    case LITERAL:
        return sb_node_word(network, r->text, next);
    case PHRASE:
        return sb_node_phrase(network, &builder->tokens, r->text, next);
    case CHARACTER:
        for (size_t i = 0; i < r->text.length; i++)
            ways = sb_node_either(network, ways,
                                  sb_node_word(network, (sb_string){r->text.bytes + i, 1}, next));
        return ways;
    case SPECIAL_TOKEN:
        return sb_node_make(network, SB_NODE_TOKEN, (uint32_t)r->token, next);
    case CALLS:
        for (size_t i = 0; i < r->count; i++)
            ways =
                sb_node_either(network, ways, sb_node_make(network, SB_NODE_CALL, parts[i], next));
        return ways;
    case SEQUENCE:
        for (size_t i = r->count; i-- > 0;)
            next = read_rule(builder, parts[i], next, depth + 1);
        return next;
    case CHOICE:
        for (size_t i = 0; i < r->count; i++)
            ways = sb_node_either(network, ways, read_rule(builder, parts[i], next, depth + 1));
        return ways;
    case REPEAT: {
        sb_node_id loop = sb_node_placeholder(network);
        ways = read_rule(builder, builder->parts.items[r->first], loop, depth + 1);
        sb_node_fill(network, loop, sb_node_either(network, ways, next));
        return loop;
    }
    default:
        return read_free_text(builder, r, next);
    }
}

static sb_status link_grammar(sb_grammar_builder *builder, sb_rule root, sb_grammar **out,
                              sb_error *error) {
    sb_network *network = &builder->network;
    sb_node_id first = (sb_node_id)network->nodes.count;
    sb_node_id start = read_rule(builder, root, SB_RETURN, 0);
    sb_network_prune(network, first);
    if (is_ok(builder) && sb_node_is_dead(network, start))
        fail(builder, SB_ERR_ARGUMENT, "no text satisfies it");
    if (!is_ok(builder)) {
        bool is_explained = network->effort.problem == builder->schema_error.message ||
                            network->effort.status == SB_ERR_NOMEM;
        return SB_FAIL(error, network->effort.status, "%s%s",
                       is_explained ? "" : "the format of the answer: ", network->effort.problem);
    }

    sb_grammar *grammar = SB_NEW(sb_grammar);
    if (!grammar)
        return SB_FAIL_NOMEM(error);
    atomic_init(&grammar->references, 1);
    grammar->index = builder->index;
    grammar->nodes = network->nodes.items;
    grammar->rosters = network->rosters.items;
    grammar->start = start;
    grammar->unenforced = builder->unenforced;
    network->nodes.items = NULL;
    network->rosters.items = NULL;
    builder->unenforced = (sb_path_list){0};
    *out = grammar;
    return SB_OK;
}

sb_status sb_grammar_compile(sb_grammar_builder *builder, sb_rule root, sb_grammar **out,
                             sb_error *error) {
    *out = NULL;
    sb_status status = builder ? link_grammar(builder, root, out, error) : SB_FAIL_NOMEM(error);
    sb_grammar_builder_free(builder);
    return status;
}

const char *const *sb_grammar_unenforced(const sb_grammar *grammar, size_t *count) {
    *count = grammar ? grammar->unenforced.paths.count : 0;
    return grammar ? grammar->unenforced.paths.items : NULL;
}

sb_grammar *sb_grammar_retain(sb_grammar *grammar) {
    atomic_fetch_add(&grammar->references, 1);
    return grammar;
}

void sb_grammar_release(sb_grammar *grammar) {
    if (grammar && atomic_fetch_sub(&grammar->references, 1) == 1) {
        sb_free(grammar->nodes);
        sb_free(grammar->rosters);
        sb_path_list_free(&grammar->unenforced);
        sb_free(grammar);
    }
}
