#include "base/random.h"
#include "base/utf8.h"
#include "base/util.h"
#include "engine/transcript.h"
#include "support/testing.h"

typedef struct {
    sb_stop_rules *rules;
    sb_transcript transcript;
    sb_buffer shown;
} reader;

static sb_string_finder *finder_for(const sb_string *strings, size_t count) {
    size_t total_length = 0;
    for (size_t i = 0; i < count; i++)
        total_length += strings[i].length;
    sb_string_finder *finder = sb_string_finder_create(total_length);
    require(finder);
    for (size_t i = 0; i < count; i++)
        sb_string_finder_add(finder, strings[i].bytes, strings[i].length);
    sb_string_finder_finish(finder);
    return finder;
}

static reader start_reading(const sb_string *stops, size_t count, bool include) {
    static sb_stop_rules rules;
    rules = (sb_stop_rules){.stops = finder_for(stops, count), .include_stop_string = include};
    return (reader){.rules = &rules, .transcript = sb_transcript_start(&rules)};
}

static reader start_reasoning(const char *open, const char *stop) {
    reader self = start_reading(&(sb_string){stop, strlen(stop)}, 1, false);
    self.rules->reasoning_open = (sb_string){open, strlen(open)};
    self.rules->reasoning_close = finder_for(&(sb_string){"</think>", 8}, 1);
    self.transcript = sb_transcript_start(self.rules);
    return self;
}

/* Returns all the text that has been given out. */
static const char *feed(reader *self, const char *bytes, bool may_stop) {
    require(sb_transcript_add(&self->transcript, (sb_string){bytes, strlen(bytes)}, may_stop));
    sb_string certain = sb_transcript_certain(&self->transcript);
    assert_int_equal(sb_utf8_valid_prefix(certain.bytes, certain.length), certain.length);
    sb_buffer_append(&self->shown, certain.bytes, certain.length);
    sb_transcript_drop(&self->transcript, certain.length);
    return sb_buffer_text(&self->shown);
}

static void feed_in_pieces(reader *self, const char *text, size_t size) {
    for (size_t at = 0; at < strlen(text) && !self->transcript.stopped; at += size) {
        char piece[64] = "";
        feed(self, strncat(piece, text + at, size), true);
    }
}

static void end_with(reader *self, const char *expected) {
    sb_string rest = sb_transcript_finish(&self->transcript);
    sb_buffer_append(&self->shown, rest.bytes, rest.length);
    assert_string_equal(self->shown.bytes, expected);
    sb_buffer_free(&self->shown);
    sb_transcript_free(&self->transcript);
    sb_free(self->rules->stops);
    sb_free(self->rules->reasoning_close);
    sb_free(self->rules->call_open);
    sb_free(self->rules->call_close);
}

TEST(test_text_comes_out_in_whole_characters) {
    reader self = start_reading(NULL, 0, false);
    assert_string_equal(feed(&self, "a\xE2", true), "a");
    assert_string_equal(feed(&self, "\x82", true), "a");
    assert_string_equal(feed(&self, "\xAC\xFF\xC3", true), "a€\uFFFD");
    assert_string_equal(feed(&self, "z\xF0\x9F", true), "a€\uFFFD\uFFFDz");
    end_with(&self, "a€\uFFFD\uFFFDz\uFFFD");
}

TEST(test_the_start_of_a_stop_string_is_held_back_until_it_is_ruled_out) {
    reader self = start_reading(&(sb_string){"€nd", 5}, 1, false);
    assert_string_equal(feed(&self, "x€", true), "x");
    assert_string_equal(feed(&self, "n€", true), "x€n");
    end_with(&self, "x€n€");
}

TEST(test_a_stop_string_does_not_count_before_min_tokens) {
    reader self = start_reading(&(sb_string){"ab", 2}, 1, false);
    feed(&self, "aba", false);
    assert_false(self.transcript.stopped);
    feed(&self, "b\xE2", true);
    assert_true(self.transcript.stopped);
    end_with(&self, "ab");
}

TEST(test_stop_strings_apply_to_the_answer_wherever_the_tokens_are_cut) {
    static const struct {
        const char *open, *stop, *text, *kept;
    } cases[] = {
        {"", "b", "abc</think>xbz", "abc</think>x"},
        {"", "b", "abc</think", "abc</think"},
        {"", "\n", "a\n</</think>\n\nx\ny", "a\n</</think>\n\nx"},
        {"", ">x", "a</think>xy>xz", "a</think>xy"},
        {"", "</think>", "a</think>b</think>c", "a</think>b"},
        {"<think>", "\n", "\n<think>\na\n</think>\nx\ny", "\n<think>\na\n</think>\nx"},
        {"<think>", "<", "<think>a</think>b<c", "<think>a</think>b"},
        {"<think>", "b", "a<think>b</think>", "a<think>"},
        {"<think>", "\n", " \n<thing>", " "},
        {"<think>", "th", "<thin", "<"},
        {"<think>", "x", " <thin", " <thin"},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++) {
        size_t length = strlen(cases[i].text);
        for (size_t size = 1; size <= length; size++) {
            reader self = start_reasoning(cases[i].open, cases[i].stop);
            feed_in_pieces(&self, cases[i].text, size);
            end_with(&self, cases[i].kept);
        }
    }
}

TEST(test_a_stop_string_does_not_cut_a_call) {
    static const struct {
        const char *close, *stop, *text, *kept;
    } cases[] = {
        {"</c>", "\n", "a<c>\nb\n</c><c>\n</c>d\ne", "a<c>\nb\n</c><c>\n</c>d"},
        {"</c>", "\n", "a\n<c>b</c>", "a"},
        {"</c>", "</c>", "<c>b</c>d", "<c>b"},
        {"</c>", "<c>", "a<c>b</c>", "a"},
        {"</c>", "b", "<think><c></think>abc", "<think><c></think>a"},
        {"", "b", "a<c>b</c>b", "a<c>b</c>b"},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++) {
        sb_string close = {cases[i].close, strlen(cases[i].close)};
        for (size_t size = 1; size <= strlen(cases[i].text); size++) {
            reader self = start_reasoning("<think>", cases[i].stop);
            self.rules->call_open = finder_for(&(sb_string){"<c>", 3}, 1);
            self.rules->call_close = close.length ? finder_for(&close, 1) : NULL;
            feed_in_pieces(&self, cases[i].text, size);
            end_with(&self, cases[i].kept);
        }
    }
}

TEST(test_reasoning_is_not_held_back_for_a_stop_string) {
    reader self = start_reasoning("<think>", "abc");
    assert_string_equal(feed(&self, "<think>ab", true), "<think>ab");
    assert_string_equal(feed(&self, "</think>ab", true), "<think>ab</think>");
    end_with(&self, "<think>ab</think>ab");
}

TEST(test_min_tokens_covers_text_that_might_have_opened_reasoning) {
    reader self = start_reasoning("<think>", "\n");
    feed(&self, "\n", false);
    feed(&self, "a\nb", true);
    end_with(&self, "\na");
}

static size_t random_word(uint64_t *random, char *word, uint32_t least, uint32_t most) {
    size_t length = least + sb_random_below(random, most - least + 1);
    for (size_t i = 0; i < length; i++)
        word[i] = (char)('a' + sb_random_below(random, 3));
    word[length] = '\0';
    return length;
}

/* The earliest start, then the shortest, then the first listed. Returns `count` if there is none.
 */
static size_t search_plainly(const char *text, const sb_string *stops, size_t count) {
    size_t best = count;
    for (size_t i = 0; i < count; i++) {
        const char *found = strstr(text, stops[i].bytes);
        const char *rival = best < count ? strstr(text, stops[best].bytes) : NULL;
        if (found &&
            (!rival || found < rival || (found == rival && stops[i].length < stops[best].length)))
            best = i;
    }
    return best;
}

TEST(test_stop_strings_are_found_as_a_plain_search_finds_them) {
    size_t stopped = 0;
    for (uint64_t seed = 0; seed < 5000; seed++) {
        uint64_t random = seed;
        char words[6][8], text[64] = "";
        sb_string stops[6];
        size_t count = 1 + sb_random_below(&random, 6), length = 0, match = count;
        for (size_t i = 0; i < count; i++)
            stops[i] = (sb_string){words[i], random_word(&random, words[i], 2, 6)};
        bool include = seed % 2;
        reader self = start_reading(stops, count, include);
        for (size_t token = 0; token < 10 && match == count; token++) {
            char *piece = text + length;
            length += random_word(&random, piece, 0, 5);
            feed(&self, piece, true);
            match = search_plainly(text, stops, count);
            assert_int_equal(self.transcript.stopped, match < count);
        }
        if (match < count) {
            assert_int_equal(self.transcript.stop_index, match);
            strstr(text, stops[match].bytes)[include ? stops[match].length : 0] = '\0';
            stopped++;
        }
        end_with(&self, text);
    }
    assert_in_range(stopped, 1000, 4500);
}

/* Comparing each string with each end of the text would take some 10^10 steps here. */
TEST(test_many_long_stop_strings_that_nearly_match_are_handled) {
    enum { STRINGS = 500, LONGEST = 2000, TOKENS = 20000 };
    static char run[LONGEST + 1];
    static sb_string stops[STRINGS];
    memset(run, 'a', LONGEST);
    run[LONGEST - 1] = 'b';
    for (size_t i = 0; i < STRINGS; i++)
        stops[i] = (sb_string){run + i, LONGEST - i};
    reader self = start_reading(stops, STRINGS, false);
    for (size_t i = 0; i < TOKENS; i++)
        feed(&self, "a", true);
    assert_int_equal(strlen(feed(&self, "b", true)), TOKENS - (LONGEST - 1));
    assert_true(self.transcript.stopped && self.transcript.stop_index == 0);
    static char expected[TOKENS];
    end_with(&self, memset(expected, 'a', TOKENS - (LONGEST - 1)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_comes_out_in_whole_characters),
        cmocka_unit_test(test_the_start_of_a_stop_string_is_held_back_until_it_is_ruled_out),
        cmocka_unit_test(test_a_stop_string_does_not_count_before_min_tokens),
        cmocka_unit_test(test_stop_strings_apply_to_the_answer_wherever_the_tokens_are_cut),
        cmocka_unit_test(test_a_stop_string_does_not_cut_a_call),
        cmocka_unit_test(test_reasoning_is_not_held_back_for_a_stop_string),
        cmocka_unit_test(test_min_tokens_covers_text_that_might_have_opened_reasoning),
        cmocka_unit_test(test_stop_strings_are_found_as_a_plain_search_finds_them),
        cmocka_unit_test(test_many_long_stop_strings_that_nearly_match_are_handled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
