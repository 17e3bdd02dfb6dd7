/* The input is a JSON schema if it starts with a brace, and otherwise a string's pattern. A random
 * walk through its masks must meet no dead end, and may end only on whole JSON. */
#include "support/fuzz.h"

#include "base/hash.h"
#include "base/random.h"
#include "grammar/grammar.h"
#include "selftest/vocabulary.h"

enum { MOST_STEPS = 64 };

static sb_small_vocabulary small;
static sb_token_index *token_index;

static bool allows(const uint32_t *mask, uint32_t token) {
    return mask[token / 32] >> token % 32 & 1;
}

/* It leans towards closing what is open, or few walks would end. */
static uint32_t pick(const uint32_t *mask, uint64_t *random) {
    static const uint32_t closers[] = {SB_SMALL_TOKEN_END, '"', ']', '}', ',', ':'};
    uint32_t allowed[SB_SMALL_TOKEN_COUNT], count = 0;
    for (size_t i = 0; i < SB_COUNT(closers); i++)
        if (allows(mask, closers[i]) && sb_random_below(random, 3) == 0)
            return closers[i];
    for (uint32_t token = 0; token < SB_SMALL_TOKEN_COUNT; token++)
        if (allows(mask, token))
            allowed[count++] = token;
    require(count > 0, "a dead end");
    return allowed[sb_random_below(random, count)];
}

static void walk(sb_matcher *matcher, uint64_t random) {
    sb_buffer text = {0};
    uint32_t token = 0;
    for (int step = 0; step < MOST_STEPS && token != SB_SMALL_TOKEN_END; step++) {
        const uint32_t *mask;
        sb_status status = sb_matcher_allowed(matcher, &mask);
        if (status == SB_OK) {
            token = pick(mask, &random);
            status = sb_matcher_accept(matcher, (sb_token)token);
        }
        if (status == SB_ERR_LIMIT)
            break;
        require(status == SB_OK, sb_buffer_text(&text));
        if (token != SB_SMALL_TOKEN_END)
            sb_buffer_append(&text, small.bytes + small.offsets[token],
                             small.offsets[token + 1] - small.offsets[token]);
    }
    json_t *value = NULL;
    if (token == SB_SMALL_TOKEN_END)
        require(sb_json_parse(text.bytes, text.length, &value, NULL) == SB_OK, text.bytes);
    json_decref(value);
    sb_buffer_free(&text);
}

static bool compile_and_walk(const json_t *schema, unsigned flags, uint64_t random) {
    sb_grammar_builder *builder = sb_grammar_builder_create(token_index);
    sb_rule root = sb_rule_schema(builder, schema, flags, "schema");
    sb_grammar *grammar;
    sb_error error = {0};
    if (!fuzz_succeeded(sb_grammar_compile(builder, root, &grammar, &error), &error))
        return false;
    sb_matcher *matcher;
    require(sb_matcher_create(grammar, &matcher) == SB_OK, "");
    walk(matcher, random);
    sb_matcher_free(matcher);
    sb_grammar_release(grammar);
    return true;
}

bool fuzz_input(sb_string input) {
    if (!token_index)
        require(sb_token_index_create(sb_small_vocabulary_init(&small), &token_index, NULL) ==
                    SB_OK,
                "");
    json_t *schema;
    if (input.length && input.bytes[0] == '{')
        sb_json_parse(input.bytes, input.length, &schema, NULL);
    else
        schema = json_pack("{s:s, s:s%}", "type", "string", "pattern", input.bytes, input.length);
    if (!schema)
        return false;
    uint64_t random = sb_hash(input.bytes, input.length).low;
    unsigned style = random & (SB_SCHEMA_ANY_ORDER | SB_SCHEMA_ONE_LINE);
    bool enforced = compile_and_walk(schema, SB_SCHEMA_STRICT | style, random);
    require(enforced || compile_and_walk(schema, style, random),
            "a lenient schema is never refused");
    json_decref(schema);
    return enforced;
}
