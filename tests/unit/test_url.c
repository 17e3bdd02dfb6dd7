#include "support/testing.h"

#include "net/url.h"

TEST(test_a_url_is_taken_apart_as_it_was_written) {
    static const char *const cases[][6] = {
        {"http://host", "http://host", "http://host", "", "", ""},
        {"HTTPS://me:p%40ss@host:443/a%2Fb//?key=1&b#top", "https://me:p%40ss@host:443",
         "https://host:443", "me:p%40ss", "/a%2Fb", "key=1&b"},
        {"http://token@[::1]:8?a=/", "http://token@[::1]:8", "http://[::1]:8", "token", "", "a=/"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        url_parts url;
        sb_error error;
        assert_ok(url_parse(cases[i][0], &url, &error));
        const sb_buffer parts[] = {url.origin, url.shown_origin, url.user, url.path, url.query};
        for (size_t j = 0; j < sizeof parts / sizeof *parts; j++)
            assert_string_equal(sb_buffer_text(&parts[j]), cases[i][j + 1]);
        url_free(&url);
    }
}

TEST(test_other_texts_are_refused) {
    static const char *const texts[] = {"localhost:8000",  "http://",         "http:///v1",
                                        "http:/host",      "ftp://host/file", "http://host/a b",
                                        "http://host:port"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        url_parts url;
        sb_error error;
        assert_fails(url_parse(texts[i], &url, &error), SB_ERR_ARGUMENT, "not an http://");
        url_free(&url);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_url_is_taken_apart_as_it_was_written),
        cmocka_unit_test(test_other_texts_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
