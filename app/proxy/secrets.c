#include "proxy/secrets.h"

#include "base/utf8.h"
#include "base/util.h"

#include <ctype.h>
#include <string.h>

enum { SHORTEST_KEY = 16 };

/* ---- Names: compared by their endings, in lower case and by letters alone ---- */

static const char passwords[] = "password passwd passphrase passcode";
static const char secret_endings[] =
    "authorization authentication secret credential cookie bearer accesstoken refreshtoken apikey "
    "accesskey secretkey privatekey authkey accountkey adminkey appkey clientkey consumerkey "
    "encryptionkey functionskey licensekey masterkey openaikey servicekey subscriptionkey "
    "signingkey virtualkey sessionkey connectionstring secretvalue secretstring authheader "
    "authorizationheader clientassertion passwordconfirmation authcode authorizationcode "
    "accesscode codeverifier";

/* Any other token, key or pass is a credential. These are a place in a list, or a piece of text. */
static const char plain_tokens[] =
    "page next continuation pagination cursor sync bos eos eot pad unk sep cls mask stop start end "
    "first last prefix middle suffix image max special decoded per prompt completion input output";
static const char plain_keys[] =
    "cache sort idempotency dedup deduplication partition routing shard row range hash foreign "
    "lookup group object s file model message translation public publishable";
static const char plain_passes[] = "second single multi forward backward boarding n num test tests";

static bool is_letter(char c) {
    return isalpha((unsigned char)c);
}

/* Shortens *length to what comes before the first word of `ending`, if the name ends with that. */
static bool cut_ending(const char *name, size_t *length, const char *ending) {
    size_t left = strcspn(ending, " "), at = *length;
    for (; at && left; at--)
        if (is_letter(name[at - 1]) && tolower((unsigned char)name[at - 1]) != ending[--left])
            return false;
    *length = left ? *length : at;
    return !left;
}

static bool starts_word(const char *name, size_t at) {
    return !at || !is_letter(name[at - 1]) ||
           (islower((unsigned char)name[at - 1]) && isupper((unsigned char)name[at]));
}

static bool has_ending(const char *name, size_t length, const char *endings, bool as_word) {
    for (size_t at = length; *endings; at = length) {
        if (cut_ending(name, &at, endings) && (!as_word || starts_word(name, at)))
            return true;
        endings += strcspn(endings, " ");
        endings += *endings == ' ';
    }
    return false;
}

static bool is_plain_stem(const char *name, size_t stem, const char *own_stems) {
    return has_ending(name, stem, plain_tokens, true) || has_ending(name, stem, own_stems, true);
}

static bool is_just(const char *name, size_t length, const char *word) {
    return cut_ending(name, &length, word) && !length;
}

name_kind secret_name_kind(const char *name, size_t length) {
    size_t singular = length, stem = length;
    cut_ending(name, &singular, "s");
    if (is_just(name, length, "pwd"))
        return NAME_PWD;
    if (has_ending(name, singular, passwords, false) || has_ending(name, length, "pwd pw", true))
        return NAME_PASSWORD;
    if (has_ending(name, singular, secret_endings, false) ||
        has_ending(name, length, "auth jwt", true))
        return NAME_SECRET;
    if (cut_ending(name, &stem, "token"))
        return !stem ? NAME_TOKEN : is_plain_stem(name, stem, "") ? NAME_PLAIN : NAME_SECRET;
    if (cut_ending(name, &stem, "pass") && starts_word(name, stem))
        return !stem                                     ? NAME_PASS
               : is_plain_stem(name, stem, plain_passes) ? NAME_PLAIN
                                                         : NAME_PASSWORD;
    if (has_ending(name, length, "signature", false) || is_just(name, length, "sig"))
        return NAME_SIGNATURE;
    if (is_just(name, length, "key"))
        return NAME_KEY;
    if (cut_ending(name, &singular, "key"))
        return is_plain_stem(name, singular, plain_keys) ? NAME_PLAIN : NAME_OTHER_KEY;
    return is_just(name, length, "code") ? NAME_CODE : NAME_PLAIN;
}

bool is_credential_name(const char *name) {
    return secret_name_kind(name, strlen(name)) >= NAME_SIGNATURE;
}

/* ---- Values ---- */

/* Long, and one word. */
static bool looks_like_key(const char *text, size_t length) {
    bool has_symbol = false;
    for (size_t i = 0; i < length; i++) {
        if (!isgraph((unsigned char)text[i]))
            return false;
        has_symbol |= isalnum((unsigned char)text[i]) != 0;
    }
    return has_symbol && length >= SHORTEST_KEY;
}

/* Not a few words, as "created_at_descending" is. What --scrub has left of a key counts too, so
 * that an older cassette matches the request that it was made from. */
static bool looks_random(const char *text, size_t length) {
    bool is_words = true;
    for (size_t i = 0, letters = 0; i < length && is_words; i++) {
        letters = is_letter(text[i]) ? letters + 1 : 0;
        is_words = letters < SHORTEST_KEY && !isdigit((unsigned char)text[i]);
    }
    return (!is_words && looks_like_key(text, length)) ||
           memmem(text, length, SCRUBBED, strlen(SCRUBBED));
}

bool is_secret_value(name_kind kind, const char *value, size_t length) {
    if (kind == NAME_CODE || kind == NAME_OTHER_KEY)
        return looks_random(value, length);
    if (kind == NAME_KEY || kind == NAME_TOKEN)
        return looks_like_key(value, length);
    return kind == NAME_PWD ? !length || *value != '/' : kind >= NAME_PASS;
}

void secrets_add(secrets *known, const char *value, size_t length) {
    const char *space = memrchr(value, ' ', length), *secret = space ? space + 1 : value;
    length -= (size_t)(secret - value);
    if (!known || length < SHORTEST_KEY || memchr(secret, '\0', length) ||
        sb_utf8_valid_prefix(secret, length) < length)
        return;
    sb_buffer_append(&known->values, secret, length);
    sb_buffer_append_byte(&known->values, '\0');
}

void secrets_add_field(secrets *known, const char *name, const char *value) {
    if (is_credential_name(name) ||
        is_secret_value(secret_name_kind(name, strlen(name)), value, strlen(value)))
        secrets_add(known, value, strlen(value));
}

bool secrets_take(secrets *known, json_t *fields) {
    size_t before = json_object_size(fields);
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe (fields, next, name, value) {
        for (size_t i = 0; i < SB_MAX(json_array_size(value), (size_t)1); i++) {
            const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
            if (json_is_string(item))
                secrets_add_field(known, name, json_string_value(item));
        }
        if (is_credential_name(name))
            json_object_del(fields, name);
    }
    return json_object_size(fields) < before;
}
