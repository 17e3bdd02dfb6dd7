/* The rule for keys. Nothing here opens a connection. */
#include "support/testing.h"

#include "net/api_key.h"

static int set_keys(void **state __attribute__((unused))) {
    return setenv("OPENAI_API_KEY", "openai's", true) || setenv("OTHER_KEY", "other's", true) ||
           unsetenv("OPENAI_BASE_URL");
}

static const char *key_for(const char *url, const char *variable) {
    sb_error error;
    api_key key;
    assert_ok(api_key_choose(url, variable, &key, &error));
    assert_int_equal(key.withheld, !key.value);
    return key.value ? key.value : "none";
}

TEST(test_openais_key_goes_to_its_origin_however_that_is_spelled) {
    assert_string_equal(key_for("https://api.openai.com/v1", NULL), "openai's");
    assert_string_equal(key_for("HTTPS://API.OpenAI.com:443?x=1", NULL), "openai's");
}

TEST(test_openais_key_goes_to_no_other_origin) {
    static const char *const urls[] = {
        "http://api.openai.com/v1",
        "https://api.openai.com:8443/v1",
        "https://api.openai.com.example/v1",
        "https://api.openai.com@gateway.example/v1",
        "https://gateway.example/api.openai.com",
        "https://gateway.example#@api.openai.com",
        "http://localhost:8000/v1",
        "api.openai.com",
        "",
    };
    for (size_t i = 0; i < sizeof urls / sizeof *urls; i++)
        assert_string_equal(key_for(urls[i], NULL), "none");
}

TEST(test_openais_key_goes_to_the_origin_of_the_base_url_too) {
    setenv("OPENAI_BASE_URL", "http://gateway.example/openai/v1", true);
    assert_string_equal(key_for("http://gateway.example:80/v1", NULL), "openai's");
    assert_string_equal(key_for("https://api.openai.com/v1", NULL), "openai's");
    assert_string_equal(key_for("http://gateway.example:81/openai/v1", NULL), "none");
}

TEST(test_a_named_variable_goes_to_any_url_in_place_of_openais) {
    assert_string_equal(key_for("http://localhost:8000/v1", "OTHER_KEY"), "other's");
    assert_string_equal(key_for("https://api.openai.com/v1", "OTHER_KEY"), "other's");
    assert_string_equal(key_for("http://localhost:8000/v1", "OPENAI_API_KEY"), "openai's");
}

TEST(test_a_named_variable_without_a_key_is_refused_and_not_quoted) {
    sb_error error;
    api_key key;
    assert_fails(api_key_choose("https://api.openai.com/v1", "sk-pasted", &key, &error),
                 SB_ERR_ARGUMENT, "--api-key-env");
    assert_null(strstr(error.message, "sk-pasted"));
    assert_null(key.value);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_openais_key_goes_to_its_origin_however_that_is_spelled,
                               set_keys),
        cmocka_unit_test_setup(test_openais_key_goes_to_no_other_origin, set_keys),
        cmocka_unit_test_setup(test_openais_key_goes_to_the_origin_of_the_base_url_too, set_keys),
        cmocka_unit_test_setup(test_a_named_variable_goes_to_any_url_in_place_of_openais, set_keys),
        cmocka_unit_test_setup(test_a_named_variable_without_a_key_is_refused_and_not_quoted,
                               set_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
