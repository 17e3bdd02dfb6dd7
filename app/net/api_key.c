#include "net/api_key.h"

#include "base/util.h"
#include "net/url.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char OPENAI_VARIABLE[] = "OPENAI_API_KEY", OPENAI_ORIGIN[] = "https://api.openai.com";

static const char *read_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool ends_with_any(const char *name, size_t length, const char *const *endings,
                          size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t size = strlen(endings[i]);
        if (length >= size && strncasecmp(name + length - size, endings[i], size) == 0)
            return true;
    }
    return false;
}

sb_status api_key_choose(const char *url, const char *variable, api_key *out, sb_error *error) {
    *out = (api_key){.variable = variable ? variable : OPENAI_VARIABLE};
    const char *value = read_variable(out->variable), *base = read_variable("OPENAI_BASE_URL");
    if (variable && !value) /* It is not quoted: a slip of the shell makes it the key itself. */
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "the variable that --api-key-env names is empty or not set (give its name, "
                       "without a $)");
    if (variable || url_same_origin(url, OPENAI_ORIGIN) || (base && url_same_origin(url, base)))
        out->value = value;
    else
        out->withheld = value != NULL;
    return SB_OK;
}

bool api_key_is_named(const char *name, size_t length) {
    static const char *const endings[] = {"authorization", "auth",      "key",    "token",
                                          "secret",        "password",  "cookie", "sig",
                                          "signature",     "credential"};
    static const char *const harmless[] = {"cache_key", "idempotency-key", "eos_token",
                                           "bos_token", "pad_token",       "stop_token"};
    return ends_with_any(name, length, endings, SB_COUNT(endings)) &&
           !ends_with_any(name, length, harmless, SB_COUNT(harmless));
}

void api_key_advise(const api_key *key, char *advice, size_t size) {
    if (key->value)
        snprintf(advice, size, "check the key in %s", key->variable);
    else if (key->withheld)
        snprintf(advice, size,
                 "%s was not sent, since it goes only to OpenAI or OPENAI_BASE_URL; name this "
                 "URL's key with --api-key-env NAME",
                 key->variable);
    else
        snprintf(advice, size, "name the variable that holds the key with --api-key-env NAME");
}
