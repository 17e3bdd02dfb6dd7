/* What tests/python/test_grammar.py cannot reach: failing allocations, threads and odd
 * vocabularies. */
#include "support/testing.h"

#include "base/random.h"
#include "base/util.h"
#include "grammar/grammar.h"
#include "grammar/regex/regex.h"
#include "json/json.h"

#include <pthread.h>

enum { LETTERS = 26, WORD_LENGTH = 3, WORD_COUNT = LETTERS * LETTERS * LETTERS };
enum { END = 256, CALLS, FIRST_WORD, MOST_TOKENS = FIRST_WORD + WORD_COUNT };

/* Every byte, an end token, a special token, and `words` words of three letters. */
typedef struct {
    sb_vocabulary vocabulary;
    sb_token_index *index;
    uint32_t offsets[MOST_TOKENS + 1];
    uint8_t flags[MOST_TOKENS];
    sb_buffer bytes;
} tokens;

static tokens *make_tokens(uint32_t words, int missing_byte) {
    static const sb_token end = END;
    tokens *t = calloc(1, sizeof *t);
    require(t);
    for (uint32_t id = 0; id < FIRST_WORD + words; id++) {
        uint32_t word = id - FIRST_WORD;
        if (id >= FIRST_WORD)
            sb_buffer_printf(&t->bytes, "%c%c%c", 'a' + word % LETTERS,
                             'a' + word / LETTERS % LETTERS, 'a' + word / LETTERS / LETTERS);
        else if (id >= END)
            sb_buffer_append_text(&t->bytes, id == END ? "<end>" : "[CALLS]");
        else if ((int)id != missing_byte)
            sb_buffer_append_byte(&t->bytes, (char)id);
        t->offsets[id + 1] = (uint32_t)t->bytes.length;
    }
    t->flags[END] = t->flags[CALLS] = SB_TOKEN_SPECIAL;
    t->vocabulary =
        (sb_vocabulary){FIRST_WORD + words, t->offsets, t->bytes.bytes, t->flags, &end, 1, {0}};
    sb_error error;
    assert_ok(sb_token_index_create(&t->vocabulary, &t->index, &error));
    return t;
}

static void free_tokens(tokens *t) {
    sb_token_index_free(t->index);
    sb_buffer_free(&t->bytes);
    free(t);
}

static json_t *parse(const char *text) {
    json_t *value;
    sb_error error;
    assert_ok(sb_json_parse(text, strlen(text), &value, &error));
    return value;
}

static sb_grammar *compile_schema(const tokens *t, const char *text) {
    json_t *schema = parse(text);
    sb_grammar_builder *builder = sb_grammar_builder_create(t->index);
    sb_grammar *grammar;
    sb_error error;
    assert_ok(sb_grammar_compile(builder, sb_rule_schema(builder, schema, SB_SCHEMA_STRICT, "s"),
                                 &grammar, &error));
    json_decref(schema);
    return grammar;
}

/* Adds every mask on the way through `text` to *checksum. */
static sb_status feed(sb_matcher *matcher, const char *text, uint64_t *checksum) {
    for (; *text; text++) {
        const uint32_t *mask;
        SB_TRY(sb_matcher_allowed(matcher, &mask));
        for (size_t word = 0; word < sb_divide_up(FIRST_WORD, 32); word++)
            *checksum = sb_random_next(checksum) + mask[word];
        SB_TRY(sb_matcher_accept(matcher, (uint8_t)*text));
    }
    return SB_OK;
}

static sb_status follow(sb_grammar *grammar, const char *text, uint64_t *checksum) {
    sb_matcher *matcher;
    SB_TRY(sb_matcher_create(grammar, &matcher));
    sb_status status = feed(matcher, text, checksum);
    if (status == SB_OK)
        status = sb_matcher_accept(matcher, END);
    sb_matcher_free(matcher);
    return status;
}

static const char varied_schema[] =
    "{\"properties\": {"
    "\"a\": {\"oneOf\": [{\"enum\": [\"x\", 1]}, {\"type\": \"array\", \"items\": {\"$ref\": "
    "\"#\"}}]},"
    "\"b\": {\"type\": \"string\", \"pattern\": \"^(?!c)\\\\w+$\", \"minLength\": 2},"
    "\"c\": {\"type\": \"integer\", \"minimum\": 1.5, \"maximum\": 9, \"multipleOf\": 2}},"
    "\"patternProperties\": {\"^d\": {\"type\": \"null\"}}, \"propertyNames\": {\"maxLength\": 2}}";
static const char varied_text[] = "é[CALLS] {\"a\": [{}], \"b\": \"ab\", \"c\": 4, \"dd\": null}";

static sb_status run_everything(const sb_vocabulary *vocabulary, const json_t *schema,
                                unsigned flags, uint64_t *checksum) {
    sb_token_index *index;
    SB_TRY(sb_token_index_create(vocabulary, &index, NULL));
    sb_grammar_builder *builder = sb_grammar_builder_create(index);
    sb_rule root =
        SB_SEQUENCE(builder, sb_rule_text_through(builder, "[CALLS]"),
                    sb_rule_optional(builder, sb_rule_whitespace(builder)),
                    sb_rule_repeat(builder, sb_rule_schema(builder, schema, flags, "s")));
    sb_grammar *grammar;
    sb_status status = sb_grammar_compile(builder, root, &grammar, NULL);
    if (status == SB_OK)
        status = follow(grammar, varied_text, checksum);
    sb_grammar_release(grammar);
    sb_token_index_free(index);
    return status;
}

TEST(a_failed_allocation_is_reported_and_never_loosens_a_mask) {
    tokens *t = make_tokens(4, -1);
    json_t *schema = parse(varied_schema);
    uint64_t expected = 0;
    assert_int_equal(run_everything(&t->vocabulary, schema, SB_SCHEMA_STRICT, &expected), SB_OK);
    for (int mode = 0; mode < 3; mode++) {
        bool failed = true;
        for (long successes = 0; failed; successes++) {
            uint64_t checksum = 0;
            fail_allocation_after(successes, mode == 0);
            sb_status status =
                run_everything(&t->vocabulary, schema, mode == 1 ? SB_SCHEMA_STRICT : 0, &checksum);
            failed = restore_allocation();
            assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
            assert_true(failed || (checksum == expected && successes > 100));
        }
    }
    json_decref(schema);
    free_tokens(t);
}

/* It has a contradiction, losses that are shared, and what makes schemas of its own. */
static const char lossy_schema[] =
    "{\"required\": [\"a\"], \"properties\": {\"a\": {\"enum\": []},"
    "\"b\": {\"format\": \"?\", \"nullable\": true}, \"c\": {\"format\": \"?\"},"
    "\"d\": {\"$id\": \"D\", \"type\": \"object\"},"
    "\"e\": {\"oneOf\": [{\"$ref\": \"D\"}], \"discriminator\": {\"propertyName\": \"k\"}}}}";

TEST(a_failed_allocation_is_never_taken_for_a_loss) {
    tokens *t = make_tokens(0, -1);
    json_t *schema = parse(lossy_schema);
    bool failed = true;
    for (long successes = 0; failed; successes++) {
        fail_allocation_after(successes, false);
        sb_grammar_builder *builder = sb_grammar_builder_create(t->index);
        sb_grammar *grammar;
        sb_status status =
            sb_grammar_compile(builder, sb_rule_schema(builder, schema, 0, "s"), &grammar, NULL);
        failed = restore_allocation();
        assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
        size_t count;
        sb_grammar_unenforced(grammar, &count);
        assert_int_equal(count, failed ? 0 : 3);
        sb_grammar_release(grammar);
    }
    json_decref(schema);
    free_tokens(t);
}

TEST(a_matcher_goes_on_unchanged_after_a_failure) {
    tokens *t = make_tokens(4, -1);
    sb_grammar *grammar = compile_schema(t, varied_schema);
    const char *text = strchr(varied_text, '{');
    uint64_t expected = 0;
    assert_int_equal(follow(grammar, text, &expected), SB_OK);
    bool failed = true;
    for (long successes = 0; failed; successes++) {
        sb_matcher *matcher;
        require(sb_matcher_create(grammar, &matcher) == SB_OK);
        uint64_t checksum = 0;
        fail_allocation_after(successes, false);
        for (const char *at = text; *at; at++) {
            uint64_t before = checksum;
            assert_int_not_equal(sb_matcher_accept(matcher, CALLS), SB_OK);
            assert_int_not_equal(sb_matcher_accept(matcher, MOST_TOKENS), SB_OK);
            if (feed(matcher, (char[]){*at, 0}, &checksum) == SB_OK)
                continue;
            checksum = before;
            assert_int_equal(feed(matcher, (char[]){*at, 0}, &checksum), SB_OK);
        }
        failed = restore_allocation();
        assert_int_equal(checksum, expected);
        sb_matcher_free(matcher);
    }
    sb_grammar_release(grammar);
    free_tokens(t);
}

typedef struct {
    pthread_t thread;
    sb_grammar *grammar;
    sb_status status;
    uint64_t checksum;
} worker;

static void *follow_and_release(void *argument) {
    worker *w = argument;
    w->status = follow(w->grammar, strchr(varied_text, '{'), &w->checksum);
    sb_grammar_release(w->grammar);
    return NULL;
}

TEST(threads_share_a_grammar_and_the_last_one_frees_it) {
    tokens *t = make_tokens(100, -1);
    sb_grammar *grammar = compile_schema(t, varied_schema);
    worker workers[4] = {0};
    for (size_t i = 0; i < SB_COUNT(workers); i++) {
        workers[i].grammar = sb_grammar_retain(grammar);
        require(pthread_create(&workers[i].thread, NULL, follow_and_release, &workers[i]) == 0);
    }
    sb_grammar_release(grammar);
    for (size_t i = 0; i < SB_COUNT(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        assert_int_equal(workers[i].status, SB_OK);
        assert_int_equal(workers[i].checksum, workers[0].checksum);
    }
    free_tokens(t);
}

TEST(a_vocabulary_that_cannot_go_on_gives_an_error_and_no_empty_mask) {
    tokens *t = make_tokens(0, 'u');
    sb_grammar *grammar = compile_schema(t, "{\"type\": \"null\"}");
    assert_int_equal(follow(grammar, "null", &(uint64_t){0}), SB_ERR_UNSUPPORTED);
    sb_grammar_release(grammar);
    free_tokens(t);
}

TEST(a_mask_that_takes_too_much_work_is_refused) {
    tokens *t = make_tokens(WORD_COUNT, -1);
    /* Every word leads to another state, and every alternative stays open in each. */
    sb_buffer schema = {0};
    sb_buffer_append_text(&schema, "{\"type\": \"string\", \"anyOf\": [false");
    for (int i = 0; i < 900; i++)
        sb_buffer_printf(&schema, ", {\"pattern\": \"^.{%d}%c|%c%c\"}", i % WORD_LENGTH,
                         'a' + i % LETTERS, 'A' + i / LETTERS % LETTERS, '0' + i % 10);
    sb_buffer_append_text(&schema, "]}");
    sb_grammar *grammar = compile_schema(t, sb_buffer_text(&schema));
    assert_int_equal(follow(grammar, "\"a", &(uint64_t){0}), SB_ERR_LIMIT);
    sb_grammar_release(grammar);
    sb_buffer_free(&schema);
    free_tokens(t);
}

TEST(a_pattern_is_refused_wherever_its_work_runs_out) {
    static const char pattern[] = "(?=.*a$)b?(?:a$|[ac]$)";
    sb_status status = SB_ERR_LIMIT;
    for (size_t work = 0; status == SB_ERR_LIMIT; work += 1 + work / 4096) {
        sb_effort effort = {.work = work};
        sb_dfa dfa = sb_regex_compile(&effort, (sb_string){pattern, strlen(pattern)});
        sb_dfa_free(&dfa);
        status = effort.status;
    }
    assert_int_equal(status, SB_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_is_reported_and_never_loosens_a_mask),
        cmocka_unit_test(a_failed_allocation_is_never_taken_for_a_loss),
        cmocka_unit_test(a_matcher_goes_on_unchanged_after_a_failure),
        cmocka_unit_test(threads_share_a_grammar_and_the_last_one_frees_it),
        cmocka_unit_test(a_vocabulary_that_cannot_go_on_gives_an_error_and_no_empty_mask),
        cmocka_unit_test(a_mask_that_takes_too_much_work_is_refused),
        cmocka_unit_test(a_pattern_is_refused_wherever_its_work_runs_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
