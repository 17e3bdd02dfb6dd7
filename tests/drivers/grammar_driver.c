/* Drives grammars for tests/python/test_grammar.py and bench/speed/masks.py.
 *
 * Its argument is a JSON file: {"tokens": [hex], "special": [id], "end": [id]}. It answers each
 * line of JSON on stdin with one line. A request has a "rule", which is compiled ("unenforced" has
 * what that lost), and any of:
 *   "texts": lists of token ids. "accepted" says which are whole texts of the language.
 *   "walks": that many seeded random walks through the masks, given back as lists of ids. With
 *            "check", every mask is compared with what accepting each token does.
 *   "time":  a list of ids. "seconds" has the time of each step of a new matcher. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "grammar/grammar.h"
#include "json/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WANDER_STEPS = 60, STEP_LIMIT = 20000 };

static sb_vocabulary vocabulary;

static void expect(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "grammar_driver: %s\n", what);
        abort();
    }
}

static void *checked(void *memory) {
    expect(memory, "an unexpected NULL");
    return memory;
}

static sb_token token_at(const json_t *list, size_t index) {
    return (sb_token)json_integer_value(json_array_get(list, index));
}

static void load_vocabulary(const json_t *file) {
    const json_t *tokens = json_object_get(file, "tokens");
    const json_t *special = json_object_get(file, "special"), *end = json_object_get(file, "end");
    size_t count = json_array_size(tokens);
    uint32_t *offsets = checked(sb_alloc_zeroed(count + 1, sizeof *offsets));
    uint8_t *flags = checked(sb_alloc_zeroed(count, 1));
    sb_token *end_tokens = checked(sb_alloc(json_array_size(end), sizeof *end_tokens));
    sb_buffer bytes = {0};
    for (size_t i = 0; i < count; i++) {
        for (const char *hex = json_string_value(json_array_get(tokens, i)); *hex; hex += 2)
            sb_buffer_append_byte(&bytes, (char)strtol((char[]){hex[0], hex[1], 0}, NULL, 16));
        offsets[i + 1] = (uint32_t)bytes.length;
    }
    for (size_t i = 0; i < json_array_size(special); i++)
        flags[token_at(special, i)] = SB_TOKEN_SPECIAL;
    for (size_t i = 0; i < json_array_size(end); i++)
        end_tokens[i] = token_at(end, i);
    vocabulary = (sb_vocabulary){.count = (uint32_t)count,
                                 .offsets = offsets,
                                 .bytes = bytes.bytes,
                                 .flags = flags,
                                 .end_tokens = end_tokens,
                                 .end_token_count = (uint32_t)json_array_size(end)};
}

/* A rule is [name, arguments...], with the names of grammar.h. */
static sb_rule build(sb_grammar_builder *builder, const json_t *rule) {
    const json_t *name = json_array_get(rule, 0), *argument = json_array_get(rule, 1);
    const char *text = json_string_value(argument);
    if (sb_json_is_text(name, "schema"))
        return sb_rule_schema(builder, argument, (unsigned)token_at(rule, 2), "schema");
    if (sb_json_is_text(name, "json_object"))
        return sb_rule_json_object(builder);
    if (sb_json_is_text(name, "literal"))
        return sb_rule_literal(builder, text);
    if (sb_json_is_text(name, "marker"))
        return sb_rule_marker(builder, text);
    if (sb_json_is_text(name, "token"))
        return sb_rule_token(builder, token_at(rule, 1));
    if (sb_json_is_text(name, "text_without"))
        return sb_rule_text_without(builder, text);
    if (sb_json_is_text(name, "text_through"))
        return sb_rule_text_through(builder, text);
    if (sb_json_is_text(name, "whitespace"))
        return sb_rule_whitespace(builder);
    if (sb_json_is_text(name, "optional"))
        return sb_rule_optional(builder, build(builder, argument));
    if (sb_json_is_text(name, "repeat"))
        return sb_rule_repeat(builder, build(builder, argument));
    size_t count = json_array_size(rule) - 1;
    sb_rule *parts = checked(sb_alloc(count, sizeof *parts));
    for (size_t i = 0; i < count; i++)
        parts[i] = build(builder, json_array_get(rule, i + 1));
    sb_rule made = sb_json_is_text(name, "choice") ? sb_rule_choice(builder, parts, count)
                                                   : sb_rule_sequence(builder, parts, count);
    sb_free(parts);
    return made;
}

/* NULL if the tokens are refused. */
static sb_matcher *follow(sb_grammar *grammar, const json_t *tokens) {
    sb_matcher *matcher;
    expect(sb_matcher_create(grammar, &matcher) == SB_OK, "no matcher");
    for (size_t i = 0; matcher && i < json_array_size(tokens); i++)
        if (sb_matcher_accept(matcher, token_at(tokens, i)) != SB_OK) {
            sb_matcher_free(matcher);
            matcher = NULL;
        }
    return matcher;
}

static json_t *is_accepted(sb_grammar *grammar, const json_t *tokens) {
    sb_matcher *matcher = follow(grammar, tokens);
    bool accepted = matcher && sb_matcher_accept(matcher, vocabulary.end_tokens[0]) == SB_OK;
    sb_matcher_free(matcher);
    return json_boolean(accepted);
}

static bool has(const uint32_t *mask, uint32_t token) {
    return mask[token / 32] >> token % 32 & 1;
}

/* Accepting goes byte by byte, with no trie, no slices and here no cache. */
static void check_mask(sb_grammar *grammar, const json_t *tokens, const uint32_t *mask) {
    sb_matcher *matcher = NULL;
    for (uint32_t token = 0; token < vocabulary.count; token++) {
        matcher = matcher ? matcher : checked(follow(grammar, tokens));
        bool accepted = sb_matcher_accept(matcher, (sb_token)token) == SB_OK;
        expect(accepted == has(mask, token), "a mask differs from what is accepted");
        if (accepted) {
            sb_matcher_free(matcher);
            matcher = NULL;
        }
    }
    sb_matcher_free(matcher);
}

static bool is_end(uint32_t token) {
    for (uint32_t i = 0; i < vocabulary.end_token_count; i++)
        if (vocabulary.end_tokens[i] == (sb_token)token)
            return true;
    return false;
}

static bool closes_something(uint32_t token) {
    return is_end(token) || (vocabulary.offsets[token + 1] - vocabulary.offsets[token] == 1 &&
                             strchr("\"]}@:", vocabulary.bytes[vocabulary.offsets[token]]));
}

static sb_token pick(const uint32_t *mask, bool closing, uint64_t *random) {
    uint32_t seen = 0, chosen = 0;
    for (uint32_t token = 0; token < vocabulary.count; token++)
        if (has(mask, token) && (!closing || closes_something(token)) &&
            sb_random_below(random, ++seen) == 0)
            chosen = token;
    expect(seen || closing, "a dead end");
    return seen ? (sb_token)chosen : pick(mask, false, random);
}

/* Wanders at first, and then leans toward the end. */
static json_t *walk(sb_grammar *grammar, uint64_t random, bool check) {
    json_t *tokens = json_array();
    sb_matcher *matcher = checked(follow(grammar, tokens));
    for (size_t step = 0;; step++) {
        const uint32_t *mask;
        expect(step < STEP_LIMIT, "a walk does not end");
        expect(sb_matcher_allowed(matcher, &mask) == SB_OK, "no mask");
        if (check && step < WANDER_STEPS)
            check_mask(grammar, tokens, mask);
        bool closing = sb_random_below(&random, 8) < (step < WANDER_STEPS ? 1u : 7u);
        sb_token token = pick(mask, closing, &random);
        expect(sb_matcher_accept(matcher, token) == SB_OK, "an allowed token is refused");
        if (is_end((uint32_t)token))
            break;
        json_array_append_new(tokens, json_integer(token));
    }
    sb_matcher_free(matcher);
    return tokens;
}

static void time_steps(sb_grammar *grammar, const json_t *tokens, json_t *seconds) {
    double before = sb_clock_seconds();
    sb_matcher *matcher = checked(follow(grammar, NULL));
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const uint32_t *mask;
        sb_token token = token_at(tokens, i);
        expect(sb_matcher_allowed(matcher, &mask) == SB_OK && has(mask, (uint32_t)token) &&
                   sb_matcher_accept(matcher, token) == SB_OK,
               "the text is not in the language");
        double now = sb_clock_seconds();
        json_array_append_new(seconds, json_real(now - before));
        before = now;
    }
    sb_matcher_free(matcher);
}

static json_t *list_unenforced(const sb_grammar *grammar) {
    size_t count;
    const char *const *paths = sb_grammar_unenforced(grammar, &count);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(paths[i]));
    return list;
}

static json_t *answer(const sb_token_index *index, const json_t *request) {
    double start = sb_clock_seconds();
    sb_grammar_builder *builder = sb_grammar_builder_create(index);
    sb_rule root = build(builder, json_object_get(request, "rule"));
    sb_grammar *grammar;
    sb_error error;
    sb_status status = sb_grammar_compile(builder, root, &grammar, &error);
    json_t *reply =
        json_pack("{s:i, s:f}", "status", status, "compile_seconds", sb_clock_seconds() - start);
    if (status != SB_OK) {
        json_object_set_new(reply, "error", json_string_nocheck(error.message));
        return reply;
    }
    json_t *accepted = json_array(), *walks = json_array(), *seconds = json_array();
    const json_t *texts = json_object_get(request, "texts");
    for (size_t i = 0; i < json_array_size(texts); i++)
        json_array_append_new(accepted, is_accepted(grammar, json_array_get(texts, i)));
    for (json_int_t i = 0; i < json_integer_value(json_object_get(request, "walks")); i++)
        json_array_append_new(
            walks, walk(grammar, (uint64_t)i, json_is_true(json_object_get(request, "check"))));
    time_steps(grammar, json_object_get(request, "time"), seconds);
    json_object_set_new(reply, "unenforced", list_unenforced(grammar));
    sb_grammar_release(grammar);
    json_object_set_new(reply, "accepted", accepted);
    json_object_set_new(reply, "walks", walks);
    json_object_set_new(reply, "seconds", seconds);
    return reply;
}

static void serve(const sb_token_index *index) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        json_t *request;
        expect(sb_json_parse(line, (size_t)length, &request, NULL) == SB_OK, "a bad request");
        json_t *reply = answer(index, request);
        sb_buffer text = {0};
        sb_json_write(&text, reply, NULL);
        puts(sb_buffer_text(&text));
        fflush(stdout);
        sb_buffer_free(&text);
        json_decref(reply);
        json_decref(request);
    }
    free(line);
}

int main(int argc, char **argv) {
    json_t *file = NULL;
    expect(argc == 2 && sb_json_read_file(argv[1], &file, NULL) == SB_OK, "no vocabulary file");
    load_vocabulary(file);
    json_decref(file);
    sb_token_index *index;
    expect(sb_token_index_create(&vocabulary, &index, NULL) == SB_OK, "no index");
    serve(index);
    sb_token_index_free(index);
    return 0;
}
