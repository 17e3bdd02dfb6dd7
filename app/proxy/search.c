#include "proxy/search.h"

#include "base/alloc.h"
#include "json/nesting.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 128, MOST_LAYERS = 8, MARK_LENGTH = sizeof SCRUBBED - 1 };

typedef struct {
    secret_visitor *visit;
    void *context;
    unsigned layers; /* that were decoded to get this text */
    bool failed;
} finder;

static void find_in_text(finder *self, const char *text, const char *end);

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static const char *find_any(const char *at, const char *end, const char *set) {
    while (at < end && !is_one_of(*at, set))
        at++;
    return at;
}

/* ---- Layers of encoding ---- */

/* Takes one character from *at. */
typedef char decoder(const char **at, const char *end);

/* Skips `prefix` and two hexadecimal digits, if that is what comes. */
static bool take_hex(const char **at, const char *end, const char *prefix, char *byte) {
    size_t length = strlen(prefix);
    if ((size_t)(end - *at) < length + 2 || memcmp(*at, prefix, length) != 0)
        return false;
    char digits[] = {(*at)[length], (*at)[length + 1], '\0'};
    if (!isxdigit((unsigned char)digits[0]) || !isxdigit((unsigned char)digits[1]))
        return false;
    *byte = (char)strtol(digits, NULL, 16);
    *at += length + 2;
    return true;
}

static char decode_percent(const char **at, const char *end) {
    char byte;
    if (take_hex(at, end, "%", &byte))
        return byte;
    byte = *(*at)++;
    return (char)(byte == '+' ? ' ' : byte);
}

/* Any other escape than those of ASCII ends a word, as a space does. */
static char decode_json(const char **at, const char *end) {
    char byte;
    if (take_hex(at, end, "\\u00", &byte))
        return byte;
    if ((byte = *(*at)++) != '\\' || *at == end)
        return byte;
    byte = *(*at)++;
    return (char)(is_one_of(byte, "\"\\/") ? byte : ' ');
}

typedef struct {
    const finder *outer;
    const char *encoded;
    char *plain;
    uint32_t *offsets; /* in `encoded`, of each plain byte and of the end */
} layer;

static void visit_encoded(void *context, const char *start, const char *end) {
    const layer *self = context;
    self->outer->visit(self->outer->context, self->encoded + self->offsets[start - self->plain],
                       self->encoded + self->offsets[end - self->plain]);
}

/* Searches what the text stands for, and reports each secret as it is spelled in the text. */
static void find_encoded(finder *self, const char *text, const char *end, decoder *decode) {
    size_t size = (size_t)(end - text) + 1, length = 0;
    if (self->layers == MOST_LAYERS)
        return;
    layer decoded = {self, text, sb_alloc(size, 1), sb_alloc_zeroed(size, sizeof(uint32_t))};
    finder inner = {visit_encoded, &decoded, self->layers + 1, !decoded.plain || !decoded.offsets};
    for (const char *at = text; !inner.failed && at < end;) {
        decoded.plain[length++] = decode(&at, end);
        decoded.offsets[length] = (uint32_t)(at - text);
    }
    if (length && length < size - 1)
        find_in_text(&inner, decoded.plain, decoded.plain + length);
    self->failed |= inner.failed;
    sb_free(decoded.plain);
    sb_free(decoded.offsets);
}

static name_kind kind_of(const char *at, const char *end, decoder *decode) {
    char name[LONGEST_NAME];
    size_t length = 0;
    while (at < end && length < sizeof name)
        name[length++] = decode(&at, end);
    return at < end ? NAME_PLAIN : secret_name_kind(name, length);
}

/* ---- URLs and forms ---- */

/* scheme://user:password@host, or a token in place of both. */
static void find_in_authorities(const finder *self, const char *path, const char *end) {
    for (const char *user; (user = memmem(path, (size_t)(end - path), "://", 3));) {
        user += 3;
        path = find_any(user, end, "/?#");
        const char *at = memrchr(user, '@', (size_t)(path - user));
        const char *colon = at ? find_any(user, at, ":") : NULL;
        if (at && colon + 1 < at)
            self->visit(self->context, colon + 1, at);
        else if (at && is_secret_value(NAME_KEY, user, (size_t)(colon - user)))
            self->visit(self->context, user, colon);
    }
}

/* A word that is the whole text may be a form, so its start counts too. */
static void find_in_parameters(finder *self, const char *word, const char *end, bool is_whole) {
    static const char escaped_and[] = "u0026"; /* after a backslash, as Go writes & in JSON */
    size_t skipped = sizeof escaped_and - 1;
    bool in_query = (size_t)(end - word) > skipped && memcmp(word, escaped_and, skipped) == 0;
    for (const char *name = in_query ? word + skipped : word; name < end;) {
        const char *stop = find_any(name, end, "=&;?#"), *value = name;
        if (stop + 1 < end && *stop == '=' && stop[1] != '=' && (in_query || is_whole)) {
            name_kind kind = kind_of(name, stop, decode_percent);
            value = stop + 1;
            stop = find_any(value, end, kind >= NAME_SIGNATURE ? "&#" : "&;?#");
            if (value < stop && ((in_query && kind >= NAME_SIGNATURE) ||
                                 is_secret_value(kind, value, (size_t)(stop - value))))
                self->visit(self->context, value, stop);
        }
        if (memchr(value, '%', (size_t)(stop - value)))
            find_encoded(self, value, stop, decode_percent);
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

static void find_in_urls(finder *self, const char *text, const char *end) {
    for (const char *word = text; word < end;) {
        const char *after = end_of_word(word, end), *last = after;
        bool is_whole = word == text && after == end;
        while (!is_whole && last > word && is_one_of(last[-1], ".,;:!)]}")) /* the sentence's */
            last--;
        find_in_authorities(self, word, last);
        if (find_any(word, last, "=%") < last)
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
        if (is_secret_value(NAME_KEY, key, (size_t)(at - key)) &&
            find_any(key, at, "0123456789") < at)
            self->visit(self->context, key, at);
    }
}

/* ---- JSON ---- */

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

/* It goes by the quotes alone, so that the text keeps its spelling and need not parse. A name
 * speaks for the string after it, or for a list of strings. */
static void find_in_json(finder *self, const char *at, const char *end) {
    name_kind kind = NAME_PLAIN;
    while ((at = find_any(at, end, "\"")) < end) {
        const char *start = at + 1, *stop = closing_quote(start, end);
        at = skip_space(stop + (stop < end), end);
        bool is_name = at < end && *at == ':';
        if (is_name)
            kind = kind_of(start, stop, decode_json);
        else if (start < stop && kind != NAME_CODE &&
                 is_secret_value(kind, start, (size_t)(stop - start)))
            self->visit(self->context, start, stop);
        else if (memchr(start, '\\', (size_t)(stop - start)))
            find_encoded(self, start, stop, decode_json);
        if (at < end && (is_name || *at == ','))
            at = skip_space(at + 1, end);
        if (is_name && at < end && *at == '[' && kind != NAME_PASS)
            at = skip_space(at + 1, end);
        if (at == end || *at != '"')
            kind = NAME_PLAIN;
    }
}

static void find_in_text(finder *self, const char *text, const char *end) {
    const char *first = skip_space(text, end);
    size_t length = (size_t)(end - text);
    if (first < end && is_one_of(*first, "{[\""))
        find_in_json(self, first, end);
    find_after_scheme(self, text, end);
    if (memchr(text, '=', length) || memchr(text, '@', length) || memchr(text, '%', length))
        find_in_urls(self, text, end);
}

bool secrets_find(const char *text, size_t length, secret_visitor *visit, void *context) {
    finder self = {.visit = visit, .context = context};
    find_in_text(&self, text, text + length);
    return !self.failed;
}
