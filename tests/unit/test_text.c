/* The C interface of sb_text. tests/python/test_tokenizer*.py compare its ids with oracles. */
#include "samebits/text.h"

#include "base/util.h"
#include "support/testing.h"
#include "text/inputs.h"
#include "text/tokenizer/normalizer.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* Each ` in a file stands for a double quote. */
#define SENTENCEPIECE_JSON                                                                         \
    "{`added_tokens`: [{`content`: `<s>`, `special`: true}, {`content`: `b a`}],"                  \
    " `normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `NFC`},"                         \
    "   {`type`: `Replace`, `pattern`: {`String`: ` `}, `content`: `_`}]},"                        \
    " `pre_tokenizer`: {`type`: `Metaspace`, `replacement`: `_`, `prepend_scheme`: `first`},"      \
    " `post_processor`: {`type`: `TemplateProcessing`, `special_tokens`: {`s`: {`ids`: [0]}},"     \
    "   `pair`: [{`Sequence`: {`id`: `A`}}, {`Sequence`: {`id`: `B`}}],"                           \
    "   `single`: [{`SpecialToken`: {`id`: `s`}}, {`Sequence`: {`id`: `A`}}]},"                    \
    " `decoder`: {`type`: `Sequence`, `decoders`: ["                                               \
    "   {`type`: `Replace`, `pattern`: {`String`: `_`}, `content`: ` `}, {`type`: "                \
    "`ByteFallback`},"                                                                             \
    "   {`type`: `Fuse`}, {`type`: `Strip`, `content`: ` `, `start`: 1}]},"                        \
    " `model`: {`byte_fallback`: true, `merges`: [`_ a`, [`_a`, `b`]], `vocab`: {`<s>`: 0,"        \
    "   `</s>`: 1, `<0xC3>`: 2, `<0xA9>`: 3, `_`: 4, `a`: 5, `b`: 6, `_a`: 7, `_ab`: 8}}}"

/* One model and its decoder, behind every step that encoders have. The map is empty. */
#define ENCODER_JSON(model)                                                                        \
    "{`normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `BertNormalizer`},"              \
    "   {`type`: `Precompiled`, `precompiled_charsmap`: `AAAAAA==`}]},"                            \
    " `pre_tokenizer`: {`type`: `BertPreTokenizer`}, `decoder`: {`type`: `WordPiece`, `prefix`: "  \
    "`#`},"                                                                                        \
    " `post_processor`: {`type`: `BertProcessing`, `cls`: [`a`, 1], `sep`: [`a`, 1]},"             \
    " `model`: " model "}"

static const char *const encoder_files[] = {
    ENCODER_JSON("{`unk_id`: 0, `vocab`: [[`?`, 0], [`a`, -1.5], [`b`, -2], [`ab`, -3]]}"),
    ENCODER_JSON("{`unk_token`: `?`, `continuing_subword_prefix`: `#`,"
                 " `max_input_chars_per_word`: 9, `vocab`: {`?`: 0, `a`: 1, `#b`: 2}}"),
};

static const struct {
    const char *name, *content;
} files[] = {
    {"tokenizer.json", SENTENCEPIECE_JSON},
    {"tokenizer_config.json",
     "{`bos_token`: `<s>`, `eos_token`: `</s>`, `added_tokens_decoder`: {`10`: {`content`: `<x>`}},"
     " `chat_template`: `{{ bos_token }}{{ messages[0].content }}`}"},
    {"generation_config.json", "{`eos_token_id`: [10]}"},
};

static const char sample[] = "ab  ae\xCC\x81<x>b a</s>";
static const sb_token sample_tokens[] = {0, 8, 4, 7, 2, 3, 10, 9, 1};

static char folder[] = "/tmp/samebits-text-XXXXXX";

static const char *path_of(const char *name) {
    static char path[sizeof folder + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static FILE *create(const char *name) {
    FILE *file = fopen(path_of(name), "wb");
    require(file);
    return file;
}

static void put_number(FILE *file, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        fputc((int)(value >> 8 * i & 0xFF), file);
}

static void put_string(FILE *file, const char *text) {
    put_number(file, strlen(text), 8);
    fputs(text, file);
}

/* One string, or an array of several. */
static void put_pair(FILE *file, const char *key, const char *const *texts, size_t count) {
    enum { STRING = 8, ARRAY = 9 };
    put_string(file, key);
    put_number(file, count == 1 ? STRING : ARRAY, 4);
    if (count > 1) {
        put_number(file, STRING, 4);
        put_number(file, count, 8);
    }
    for (size_t i = 0; i < count; i++)
        put_string(file, texts[i]);
}

static void write_gguf(void) {
    FILE *file = create("model.gguf");
    fputs("GGUF", file);
    put_number(file, 3, 4); /* version */
    put_number(file, 0, 8); /* tensors */
    put_number(file, 5, 8); /* pairs */
    put_pair(file, "tokenizer.ggml.model", (const char *[]){"gpt2"}, 1);
    put_pair(file, "tokenizer.ggml.pre", (const char *[]){"llama-bpe"}, 1);
    put_pair(file, "tokenizer.ggml.tokens", (const char *[]){"a", "b", "ab", "\xC4\xA0", "aa"}, 5);
    put_pair(file, "tokenizer.ggml.merges", (const char *[]){"a b", "a a"}, 2);
    put_pair(file, "tokenizer.chat_template", (const char *[]){"hello"}, 1);
    fclose(file);
}

static void write_json(const char *name, const char *content) {
    FILE *file = create(name);
    for (const char *at = content; *at; at++)
        fputc(*at == '`' ? '"' : *at, file);
    fclose(file);
}

static int write_files(void **state) {
    (void)state;
    require(mkdtemp(folder));
    for (size_t i = 0; i < SB_COUNT(files); i++)
        write_json(files[i].name, files[i].content);
    write_gguf();
    return 0;
}

static int remove_files(void **state) {
    (void)state;
    for (size_t i = 0; i < SB_COUNT(files); i++)
        unlink(path_of(files[i].name));
    unlink(path_of("model.gguf"));
    return rmdir(folder);
}

static sb_text *load(const char *chat_template) {
    sb_text *text;
    sb_error error;
    assert_ok(sb_text_load(folder, &(sb_text_options){chat_template}, &text, &error));
    return text;
}

static bool encodes_the_sample(const sb_text *text) {
    sb_token *tokens;
    size_t count;
    sb_status status =
        sb_text_encode(text, sample, strlen(sample), SB_ENCODE_ADD_SPECIAL, &tokens, &count, NULL);
    bool same = status == SB_OK && count == SB_COUNT(sample_tokens) &&
                memcmp(tokens, sample_tokens, sizeof sample_tokens) == 0;
    sb_free(tokens);
    return same;
}

static void assert_renders(const sb_text *text, const char *expected) {
    const char variables[] = "{\"messages\": [{\"role\": \"user\", \"content\": \"hi\"}]}";
    char *output;
    size_t length;
    sb_error error;
    assert_ok(
        sb_text_render_chat(text, variables, strlen(variables), NULL, &output, &length, &error));
    assert_string_equal(output, expected);
    sb_free(output);
}

TEST(test_a_text_goes_through_every_stage_and_back) {
    sb_text *text = load(NULL);
    assert_true(encodes_the_sample(text));
    char *output;
    size_t length;
    sb_error error;
    assert_ok(sb_text_decode(text, sample_tokens, SB_COUNT(sample_tokens), SB_DECODE_SKIP_SPECIAL,
                             &output, &length, &error));
    assert_string_equal(output, "ab  a\xC3\xA9<x>b a");
    assert_int_equal(length, strlen(output));
    sb_free(output);
    sb_text_free(text);
}

TEST(test_empty_input_may_be_null) {
    sb_text *text = load(NULL);
    sb_token *tokens;
    char *output;
    size_t count, length;
    sb_error error;
    assert_ok(sb_text_encode(text, NULL, 0, 0, &tokens, &count, &error));
    assert_int_equal(count, 0);
    assert_ok(sb_text_decode(text, NULL, 0, 0, &output, &length, &error));
    assert_string_equal(output, "");
    sb_free(tokens);
    sb_free(output);
    sb_text_free(text);
}

TEST(test_bad_arguments_are_named) {
    sb_text *text = load(NULL), *missing;
    sb_token *tokens;
    char *output;
    size_t count;
    sb_error error;
    assert_fails(sb_text_encode(text, "ab\xC3", 3, 0, &tokens, &count, &error), SB_ERR_ARGUMENT,
                 "not UTF-8 at byte 2");
    assert_fails(sb_text_decode(text, (sb_token[]){5, -7}, 2, 0, &output, &count, &error),
                 SB_ERR_ARGUMENT, "-7");
    assert_fails(sb_text_load(path_of("absent"), NULL, &missing, &error), SB_ERR_IO, "absent");
    assert_null(missing);
    sb_text_free(text);
}

TEST(test_a_given_template_replaces_the_models_and_changes_the_hash) {
    sb_text *own = load(NULL), *replaced = load("{{ eos_token }}");
    assert_renders(own, "<s>hi");
    assert_renders(replaced, "</s>");
    assert_string_equal(sb_text_chat_template(replaced, true), "{{ eos_token }}");
    assert_memory_not_equal(&sb_text_vocabulary(own)->hash, &sb_text_vocabulary(replaced)->hash,
                            sizeof(sb_digest));
    sb_text_free(own);
    sb_text_free(replaced);
}

static void *encode_repeatedly(void *text) {
    for (int i = 0; i < 1000; i++)
        if (!encodes_the_sample(text))
            return NULL;
    return text;
}

TEST(test_threads_share_one_text) {
    sb_text *text = load(NULL);
    pthread_t threads[3];
    for (size_t i = 0; i < SB_COUNT(threads); i++)
        require(pthread_create(&threads[i], NULL, encode_repeatedly, text) == 0);
    for (size_t i = 0; i < SB_COUNT(threads); i++) {
        void *result;
        require(pthread_join(threads[i], &result) == 0);
        assert_ptr_equal(result, text);
    }
    sb_text_free(text);
}

/* Loads, encodes and decodes, and describes all that came of it. */
static sb_status round_trip(const char *path, char summary[128]) {
    sb_text *text;
    sb_token *tokens = NULL;
    char *output = NULL;
    size_t count = 0, length;
    sb_status status = sb_text_load(path, NULL, &text, NULL);
    if (status == SB_OK)
        status = sb_text_encode(text, sample, strlen(sample), SB_ENCODE_ADD_SPECIAL, &tokens,
                                &count, NULL);
    if (status == SB_OK)
        status = sb_text_decode(text, tokens, count, 0, &output, &length, NULL);
    sb_string pair[] = {sb_string_of(sample), sb_string_of("B")};
    sb_input_rules rules = {.limit = 6, .truncate = true, .lowercase = true};
    sb_text_input input = {0};
    if (status == SB_OK)
        status = sb_text_encode_input(text, pair, 2, &rules, &input, NULL);
    if (status == SB_OK)
        snprintf(summary, 128, "%llx %zu %zu %s",
                 (unsigned long long)sb_text_vocabulary(text)->hash.low, count, input.whole_count,
                 output);
    sb_text_input_free(&input);
    sb_free(output);
    sb_free(tokens);
    sb_text_free(text);
    return status;
}

static void fail_each_allocation(const char *path, bool lasting) {
    char expected[128], summary[128];
    assert_int_equal(round_trip(path, expected), SB_OK);
    for (long successes = 0;; successes++) {
        fail_allocation_after(successes, lasting);
        sb_status status = round_trip(path, summary);
        if (!restore_allocation()) {
            assert_true(successes > 10);
            assert_int_equal(status, SB_OK);
            assert_string_equal(summary, expected);
            return;
        }
        assert_int_equal(status, SB_ERR_NOMEM);
    }
}

TEST(test_any_failed_allocation_is_reported) {
    for (int lasting = 0; lasting < 2; lasting++) {
        fail_each_allocation(folder, lasting);
        fail_each_allocation(path_of("model.gguf"), lasting);
        for (size_t i = 0; i < SB_COUNT(encoder_files); i++) {
            write_json(files[0].name, encoder_files[i]);
            fail_each_allocation(folder, lasting);
        }
        write_json(files[0].name, files[0].content);
    }
}

TEST(test_a_normalizer_is_refused_before_it_outgrows_its_limit) {
    enum { LENGTH = 1000, MOST = 32 * (LENGTH + 1) };
    sb_normalizer_step twice = {SB_NORMALIZE_REPLACE, SB_LITERAL("a"), SB_LITERAL("aa")};
    sb_normalizer_step many = {SB_NORMALIZE_REPLACE, SB_LITERAL("a"),
                               SB_LITERAL("aaaaaaaaaaaaaaa")};
    char letters[LENGTH];
    memset(letters, 'a', LENGTH);
    sb_buffer scratch[2] = {{0}};

    sb_normalizer at_limit = {.steps = {twice, twice, twice, twice, twice}, .count = 5};
    sb_string text = {letters, LENGTH};
    assert_int_equal(sb_normalizer_apply(&at_limit, &text, &(sb_spans){0}, scratch, NULL), SB_OK);
    assert_int_equal(text.length, 32 * LENGTH);

    sb_normalizer past_limit = {.steps = {twice, many, many}, .count = 3};
    text = (sb_string){letters, LENGTH};
    assert_int_equal(sb_normalizer_apply(&past_limit, &text, &(sb_spans){0}, scratch, NULL),
                     SB_ERR_LIMIT);
    for (size_t i = 0; i < 2; i++) {
        assert_true(scratch[i].capacity <= 2 * MOST);
        sb_buffer_free(&scratch[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_text_goes_through_every_stage_and_back),
        cmocka_unit_test(test_empty_input_may_be_null),
        cmocka_unit_test(test_bad_arguments_are_named),
        cmocka_unit_test(test_a_given_template_replaces_the_models_and_changes_the_hash),
        cmocka_unit_test(test_threads_share_one_text),
        cmocka_unit_test(test_any_failed_allocation_is_reported),
        cmocka_unit_test(test_a_normalizer_is_refused_before_it_outgrows_its_limit),
    };
    return cmocka_run_group_tests(tests, write_files, remove_files);
}
