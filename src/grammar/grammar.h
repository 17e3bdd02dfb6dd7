/* Languages that an answer must stay inside, and the token masks that hold it there.
 * docs/reference/schemas.md defines the language of a schema.
 *
 * A builder composes rules and compiles one into a grammar. A matcher follows one answer through a
 * grammar. A token index and a grammar may be used by many threads at once; a builder and a matcher
 * by one at a time.
 *
 * A language is made of bytes and of special tokens. A special token is never matched by the bytes
 * that spell it; any other token, an added one too, is matched by its bytes alone. */
#ifndef SB_GRAMMAR_GRAMMAR_H
#define SB_GRAMMAR_GRAMMAR_H

#include "grammar/notation.h"
#include "samebits/text.h"

typedef struct sb_token_index sb_token_index;
typedef struct sb_grammar_builder sb_grammar_builder;
typedef struct sb_grammar sb_grammar;
typedef struct sb_matcher sb_matcher;

/* Sorts a vocabulary for masking, which takes tens of milliseconds: make one for each model.
 * `vocabulary` must outlive the index, and the index every builder, grammar and matcher. */
sb_status sb_token_index_create(const sb_vocabulary *vocabulary, sb_token_index **out,
                                sb_error *error);
void sb_token_index_free(sb_token_index *index);

/* Part of a language. It belongs to its builder, and may be used in any number of other rules. */
typedef uint32_t sb_rule;

/* A builder remembers its first failure and then ignores every call, so that the caller checks
 * once, when it compiles. That includes this call: NULL is a builder that ran out of memory. */
sb_grammar_builder *sb_grammar_builder_create(const sb_token_index *index);
void sb_grammar_builder_free(sb_grammar_builder *builder);

/* Before any rule: the special tokens that phrases may have, and the notation of schemas with
 * SB_SCHEMA_OBJECT | SB_SCHEMA_NOTATION. Both must outlive the builder. */
void sb_grammar_builder_use(sb_grammar_builder *builder, const sb_token *tokens, size_t count,
                            const sb_notation *notation);

/* A short text, with each of those tokens in the place of its bytes. Newlines may be left out. */
sb_rule sb_rule_phrase(sb_grammar_builder *builder, sb_string text);

/* From `fewest` to `most` of the ASCII characters in `set`, such as "0123456789". */
sb_rule sb_rule_characters(sb_grammar_builder *builder, const char *set, size_t fewest,
                           size_t most);

/* Exactly this UTF-8 text. */
sb_rule sb_rule_literal(sb_grammar_builder *builder, const char *text);

/* This special token. For any other token, its text. */
sb_rule sb_rule_token(sb_grammar_builder *builder, sb_token token);

/* The special token that spells `marker` if the vocabulary has one, and otherwise that text. */
sb_rule sb_rule_marker(sb_grammar_builder *builder, const char *marker);

/* Free text, possibly empty: any UTF-8 without special tokens in which `marker` does not occur.
 * `marker` may be NULL. */
sb_rule sb_rule_text_without(sb_grammar_builder *builder, const char *marker);

/* Such text and then `marker`, either as text or as the special token that spells it. */
sb_rule sb_rule_text_through(sb_grammar_builder *builder, const char *marker);

/* What a template may put after a marker: nothing, one space, or one or two newlines. */
sb_rule sb_rule_whitespace(sb_grammar_builder *builder);

/* Any JSON object. Like a schema's value, it has no whitespace before or after it. */
sb_rule sb_rule_json_object(sb_grammar_builder *builder);

enum {
    /* Fail on a keyword that cannot be enforced (SB_ERR_UNSUPPORTED), on a schema that is malformed
     * or that nothing satisfies (SB_ERR_ARGUMENT) and on one that is too large (SB_ERR_LIMIT).
     * Without this flag such a schema loses keywords instead, which the grammar names. */
    SB_SCHEMA_STRICT = 1 << 0,
    /* The value must also be an object, as a tool's arguments are. */
    SB_SCHEMA_OBJECT = 1 << 1,
    /* Properties come in any order even where all of them are required. */
    SB_SCHEMA_ANY_ORDER = 1 << 2,
    /* The only whitespace is a single space. */
    SB_SCHEMA_ONE_LINE = 1 << 3,
    /* The object is written in the builder's notation. */
    SB_SCHEMA_NOTATION = 1 << 4,
};

/* JSON values that satisfy `schema`, which is borrowed for this call. A message starts with `name`,
 * such as "tools[0].function.parameters", and goes on with the path inside the schema.
 * The strict schemas of one builder draw on one size limit, in the order of these calls, and the
 * lenient ones on another. */
sb_rule sb_rule_schema(sb_grammar_builder *builder, const json_t *schema, unsigned flags,
                       const char *name);

/* The very `name` of the schema on which the builder has failed, or NULL. */
const char *sb_grammar_builder_failed_schema(const sb_grammar_builder *builder);

sb_rule sb_rule_sequence(sb_grammar_builder *builder, const sb_rule *rules, size_t count);
sb_rule sb_rule_choice(sb_grammar_builder *builder, const sb_rule *rules, size_t count);
sb_rule sb_rule_optional(sb_grammar_builder *builder, sb_rule rule);
/* Any number of times, or not at all. */
sb_rule sb_rule_repeat(sb_grammar_builder *builder, sb_rule rule);

/* SB_SEQUENCE(builder, a, b, c). C makes the arguments in any order, so at most one should
 * be a call of sb_rule_schema(). */
#define SB_RULE_LIST(...)                                                                          \
    (const sb_rule[]){__VA_ARGS__}, sizeof((const sb_rule[]){__VA_ARGS__}) / sizeof(sb_rule)
#define SB_SEQUENCE(builder, ...) sb_rule_sequence(builder, SB_RULE_LIST(__VA_ARGS__))
#define SB_CHOICE(builder, ...) sb_rule_choice(builder, SB_RULE_LIST(__VA_ARGS__))

/* Compiles `root`, or reports the builder's first failure. Either way it frees the builder.
 * *out starts with one reference. */
sb_status sb_grammar_compile(sb_grammar_builder *builder, sb_rule root, sb_grammar **out,
                             sb_error *error);

/* The keywords that its lenient schemas lost. Each is the schema's name and a path, such as
 * "tools[0].function.parameters.properties.tags.uniqueItems". They live as long as `grammar`,
 * which may be NULL. */
const char *const *sb_grammar_unenforced(const sb_grammar *grammar, size_t *count);

/* Returns `grammar`. */
sb_grammar *sb_grammar_retain(sb_grammar *grammar);
void sb_grammar_release(sb_grammar *grammar);

/* A matcher at the start of the language. It holds a reference to `grammar`. */
sb_status sb_matcher_create(sb_grammar *grammar, sb_matcher **out);
void sb_matcher_free(sb_matcher *matcher);

/* Sets *mask to one bit for each of the vocabulary's `count` tokens (bit t % 32 of word t / 32),
 * valid until the next call on this matcher. End tokens are set exactly when the language may end
 * here. After an end token, only end tokens are allowed. It fails with SB_ERR_LIMIT if so many
 * alternatives are open that one mask takes too much work, and with SB_ERR_UNSUPPORTED if the
 * vocabulary cannot spell any way on. */
sb_status sb_matcher_allowed(sb_matcher *matcher, const uint32_t **mask);

/* Moves past `token`. One that is not allowed gives SB_ERR_ARGUMENT and changes nothing. */
sb_status sb_matcher_accept(sb_matcher *matcher, sb_token token);

#endif
