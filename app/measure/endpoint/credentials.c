#include "measure/endpoint/credentials.h"

#include <string.h>
#include <strings.h>

enum { SHORTEST_SECRET = 8, SHORTEST_IN_AN_ANSWER = 20 };

typedef struct {
    char *text; /* what is masked, or NULL to count only */
    size_t length, shortest;
    bool masks_all_values; /* also those whose name does not say that they are keys */
    size_t keys;
} sweep;

static void take(sweep *self, bool is_key, const char *value, size_t length) {
    self->keys += is_key;
    if (!self->text || length < self->shortest || !(is_key || self->masks_all_values))
        return;
    const char *end = self->text + self->length;
    for (char *at = self->text; (at = memmem(at, (size_t)(end - at), value, length)); at += length)
        memset(at, '*', length);
}

/* The key is the last word, after a scheme such as "Bearer". */
static void take_headers(sweep *self, const char *const *lines) {
    for (; *lines; lines++) {
        const char *word = *lines + strlen(*lines);
        while (word > *lines && word[-1] != ' ' && word[-1] != ':')
            word--;
        if (strncasecmp(*lines, "content-type:", strlen("content-type:")) != 0)
            take(self, api_key_is_named(*lines, strcspn(*lines, ":")), word, strlen(word));
    }
}

static void take_url(sweep *self, const url_parts *url) {
    const char *user = sb_buffer_text(&url->user), *colon = strchr(user, ':');
    const char *password = colon ? colon + 1 : user;
    if (*user)
        take(self, true, password, strlen(password));
    for (const char *field = url->query.bytes; field; field = strchr(field, '&')) {
        field += *field == '&';
        size_t name_length = strcspn(field, "=&");
        const char *value = field + name_length + 1;
        if (field[name_length] == '=' && api_key_is_named(field, name_length))
            take(self, true, value, strcspn(value, "&"));
    }
}

/* A schema's property of such a name is an object, and so no key. */
static bool holds_key(const char *name, const json_t *value) {
    return json_is_string(value) && api_key_is_named(name, strlen(name));
}

static void take_members(sweep *self, json_t *value) {
    const char *name;
    json_t *member;
    json_object_foreach (value, name, member) {
        if (holds_key(name, member))
            take(self, true, json_string_value(member), json_string_length(member));
        take_members(self, member);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        take_members(self, json_array_get(value, i));
}

bool credentials_are_given(const credentials *given) {
    sweep count = {0};
    take_headers(&count, given->headers);
    take_url(&count, given->url);
    return count.keys > 0;
}

void credentials_mask(const credentials *given, bool is_answer, char *text, size_t length) {
    sweep mask = {.length = length,
                  .shortest = is_answer ? SHORTEST_IN_AN_ANSWER : SHORTEST_SECRET,
                  .masks_all_values = !is_answer};
    mask.text = text;
    if (given->key.value)
        take(&mask, true, given->key.value, strlen(given->key.value));
    take_headers(&mask, given->headers);
    take_url(&mask, given->url);
    take_members(&mask, given->extra);
}

static void remove_keys(json_t *value) {
    const char *name;
    json_t *member;
    void *next;
    json_object_foreach_safe (value, next, name, member) {
        if (holds_key(name, member))
            json_object_del(value, name);
        else
            remove_keys(member);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        remove_keys(json_array_get(value, i));
}

json_t *credentials_leave_out(const json_t *extra) {
    json_t *copy = extra ? json_deep_copy(extra) : json_null();
    remove_keys(copy);
    return copy;
}
