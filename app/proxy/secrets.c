#include "proxy/secrets.h"

#include "base/utf8.h"
#include "json/nesting.h"

#include <ctype.h>
#include <string.h>

enum { SHORTEST_KEY = 16, LONGEST_NAME = 128, MARK_LENGTH = sizeof SCRUBBED - 1 };

/* ---- Names: compared by their endings, in lower case and by letters alone ---- */

static const char *const passwords[] = {"password", "passwd", "passphrase", NULL};
static const char *const secret_endings[] = {"authorization",
                                             "authentication",
                                             "secret",
                                             "credential",
                                             "cookie",
                                             "accesstoken",
                                             "refreshtoken",
                                             "apikey",
                                             "accesskey",
                                             "secretkey",
                                             "privatekey",
                                             "authkey",
                                             "accountkey",
                                             "adminkey",
                                             "appkey",
                                             "clientkey",
                                             "consumerkey",
                                             "encryptionkey",
                                             "functionskey",
                                             "licensekey",
                                             "masterkey",
                                             "openaikey",
                                             "servicekey",
                                             "subscriptionkey",
                                             "signingkey",
                                             "virtualkey",
                                             "bearer",
                                             "sessionkey",
                                             "connectionstring",
                                             "secretvalue",
                                             "secretstring",
                                             "authheader",
                                             "authorizationheader",
                                             "clientassertion",
                                             "passwordconfirmation",
                                             NULL};
static const char *const secret_words[] = {"auth", "jwt", NULL};

/* Any other token is a credential. These are a place in a list, or a piece of text. */
static const char *const plain_tokens[] = {
    "page",    "next",    "continuation", "pagination", "cursor",     "sync",   "bos",    "eos",
    "eot",     "pad",     "unk",          "sep",        "cls",        "mask",   "stop",   "start",
    "end",     "first",   "last",         "prefix",     "middle",     "suffix", "image",  "max",
    "special", "decoded", "per",          "prompt",     "completion", "input",  "output", NULL};

static bool is_letter(char c) {
    return isalpha((unsigned char)c);
}

/* Shortens *length to what comes before `ending`, if the name has it. */
static bool cut_ending(const char *name, size_t *length, const char *ending) {
    size_t left = strlen(ending), at = *length;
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

static bool has_ending(const char *name, size_t length, const char *const *endings, bool as_word) {
    for (size_t at = length; *endings; endings++, at = length)
        if (cut_ending(name, &at, *endings) && (!as_word || starts_word(name, at)))
            return true;
    return false;
}

static bool is_just(const char *name, size_t length, const char *word) {
    return cut_ending(name, &length, word) && !length;
}

name_kind secret_name_kind(const char *name, size_t length) {
    size_t singular = length, stem = length;
    cut_ending(name, &singular, "s");
    if (has_ending(name, singular, passwords, false))
        return NAME_PASSWORD;
    if (has_ending(name, singular, secret_endings, false) ||
        has_ending(name, length, secret_words, true))
        return NAME_SECRET;
    if (cut_ending(name, &stem, "token")) {
        if (!stem)
            return NAME_TOKEN;
        return has_ending(name, stem, plain_tokens, true) ? NAME_PLAIN : NAME_SECRET;
    }
    if (cut_ending(name, &stem, "signature") || is_just(name, length, "sig"))
        return NAME_SIGNATURE;
    return is_just(name, length, "key") ? NAME_KEY : NAME_PLAIN;
}

bool is_credential_name(const char *name) {
    return secret_name_kind(name, strlen(name)) != NAME_PLAIN;
}

/* ---- Values ---- */

bool looks_like_key(const char *text, size_t length) {
    bool has_symbol = false;
    for (size_t i = 0; i < length; i++) {
        if (!isgraph((unsigned char)text[i]))
            return false;
        has_symbol |= isalnum((unsigned char)text[i]) != 0;
    }
    return has_symbol && length >= SHORTEST_KEY;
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

static void add_field(secrets *known, const json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++)
        add_field(known, json_array_get(value, i));
    if (json_is_string(value))
        secrets_add(known, json_string_value(value), json_string_length(value));
}

bool secrets_take(secrets *known, json_t *fields) {
    size_t before = json_object_size(fields);
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe (fields, next, name, value) {
        if (is_credential_name(name)) {
            add_field(known, value);
            json_object_del(fields, name);
        }
    }
    return json_object_size(fields) < before;
}

/* ---- Inside a text ---- */

typedef struct {
    secret_visitor *visit;
    void *context;
} finder;

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static const char *find_any(const char *at, const char *end, const char *set) {
    while (at < end && !is_one_of(*at, set))
        at++;
    return at;
}

static name_kind kind_of(const char *name, const char *end) {
    return end - name > LONGEST_NAME ? NAME_PLAIN : secret_name_kind(name, (size_t)(end - name));
}

/* Where nothing else says that this is a credential. */
static bool is_plainly_secret(name_kind kind, const char *value, const char *end) {
    if (kind == NAME_KEY || kind == NAME_TOKEN)
        return looks_like_key(value, (size_t)(end - value));
    return kind == NAME_PASSWORD || kind == NAME_SECRET;
}

/* scheme://user:password@host, or a token in place of both. */
static void find_in_authority(const finder *self, const char *word, const char *end) {
    const char *mark = memmem(word, (size_t)(end - word), "://", 3);
    if (!mark)
        return;
    const char *user = mark + 3, *path = find_any(user, end, "/?#");
    const char *at = memrchr(user, '@', (size_t)(path - user));
    const char *colon = at ? find_any(user, at, ":") : NULL;
    if (at && colon + 1 < at)
        self->visit(self->context, colon + 1, at);
    else if (at && looks_like_key(user, (size_t)(colon - user)))
        self->visit(self->context, user, colon);
}

/* A word that is the whole text may be a form, so its start counts too. */
static void find_in_parameters(const finder *self, const char *word, const char *end,
                               bool is_whole) {
    static const char escaped_and[] = "u0026"; /* after a backslash, as Go writes & in JSON */
    size_t skipped = sizeof escaped_and - 1;
    bool in_query = (size_t)(end - word) > skipped && memcmp(word, escaped_and, skipped) == 0;
    for (const char *name = in_query ? word + skipped : word; name < end;) {
        const char *stop = find_any(name, end, "=&;?#");
        if (stop + 1 < end && *stop == '=' && stop[1] != '=' && (in_query || is_whole)) {
            const char *value = stop + 1;
            name_kind kind = kind_of(name, stop);
            const char *last = kind == NAME_PLAIN ? value : find_any(value, end, "&#");
            if (value < last && (in_query || is_plainly_secret(kind, value, last)))
                self->visit(self->context, value, last);
            stop = find_any(last, end, "&;?#");
        }
        in_query |= stop < end && (*stop == '?' || *stop == '#');
        name = stop + (stop < end);
    }
}

static const char *end_of_word(const char *at, const char *end) {
    for (; at < end; at++) {
        if (*at == '<' && end - at >= MARK_LENGTH && memcmp(at, SCRUBBED, MARK_LENGTH) == 0)
            at += MARK_LENGTH - 1;
        else if (!isgraph((unsigned char)*at) || is_one_of(*at, "\"'`<>\\"))
            break;
    }
    return at;
}

static void find_in_urls(const finder *self, const char *text, const char *end) {
    for (const char *word = text; word < end;) {
        const char *after = end_of_word(word, end), *last = after;
        bool is_whole = word == text && after == end;
        while (!is_whole && last > word && is_one_of(last[-1], ".,;:!)]}")) /* the sentence's */
            last--;
        find_in_authority(self, word, last);
        if (memchr(word, '=', (size_t)(last - word)))
            find_in_parameters(self, word, last, is_whole);
        word = after + (after < end);
    }
}

/* The scheme gives a key away, whatever its header is called. A word without a digit is prose. */
static void find_after_scheme(const finder *self, const char *at, const char *end) {
    static const char scheme[] = "Bearer ";
    while ((at = memmem(at, (size_t)(end - at), scheme, strlen(scheme)))) {
        const char *key = at + strlen(scheme);
        at = end_of_word(key, end);
        if (looks_like_key(key, (size_t)(at - key)) && find_any(key, at, "0123456789") < at)
            self->visit(self->context, key, at);
    }
}

static const char *skip_space(const char *at, const char *end) {
    while (at < end && sb_is_json_space(*at))
        at++;
    return at;
}

static const char *closing_quote(const char *at, const char *end) {
    while (at < end && *at != '"')
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at;
}

/* It goes by the quotes alone, so that the text keeps its spelling and need not parse. */
static void find_in_json(const finder *self, const char *at, const char *end) {
    name_kind kind = NAME_PLAIN;
    while ((at = find_any(at, end, "\"")) < end) {
        const char *start = at + 1, *stop = closing_quote(start, end);
        if (start < stop && is_plainly_secret(kind, start, stop))
            self->visit(self->context, start, stop);
        at = skip_space(stop + (stop < end), end);
        bool is_name = at < end && *at == ':';
        at = skip_space(at + is_name, end);
        kind = is_name && at < end && *at == '"' ? kind_of(start, stop) : NAME_PLAIN;
    }
}

void secrets_find(const char *text, size_t length, secret_visitor *visit, void *context) {
    finder self = {visit, context};
    const char *end = text + length, *first = skip_space(text, end);
    if (first < end && is_one_of(*first, "{["))
        find_in_json(&self, first, end);
    find_after_scheme(&self, text, end);
    if (memchr(text, '=', length) || memchr(text, '@', length))
        find_in_urls(&self, text, end);
}
