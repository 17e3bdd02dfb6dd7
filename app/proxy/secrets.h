/* The one rule for what a secret is, in a header, a query, a form, JSON or a URL inside a string.
 */
#ifndef SB_PROXY_SECRETS_H
#define SB_PROXY_SECRETS_H

#include "json/json.h"

#define SCRUBBED "<scrubbed>"

/* A header, a parameter or a form field is a credential unless its name is plain. */
typedef enum {
    NAME_PLAIN,
    NAME_SIGNATURE, /* in JSON it signs a model's reasoning, and the client must send it back */
    NAME_KEY,       /* in JSON, "key" and "token" alone often mean something else */
    NAME_TOKEN,
    NAME_PASSWORD, /* even as a number */
    NAME_SECRET,
} name_kind;

name_kind secret_name_kind(const char *name, size_t length);
bool is_credential_name(const char *name);

/* Long, and one word. */
bool looks_like_key(const char *text, size_t length);

/* Values to remove wherever they are echoed, each followed by a NUL. Start from {0}. */
typedef struct {
    sb_buffer values;
} secrets;

/* Leaves out a scheme, as in "Bearer KEY", and ignores a value so short that it could be a word.
 * `known` may be NULL, here and below. */
void secrets_add(secrets *known, const char *value, size_t length);

/* Moves the credentials out of a query or a form, and tells if it had any. */
bool secrets_take(secrets *known, json_t *fields);

/* Reports the secrets in the text's URLs, and in the text itself if it is a form or JSON. */
typedef void secret_visitor(void *context, const char *start, const char *end);
void secrets_find(const char *text, size_t length, secret_visitor *visit, void *context);

#endif
