/* The one rule for what a secret is, in a header, a query, a form, JSON or a URL. */
#ifndef SB_PROXY_SECRETS_H
#define SB_PROXY_SECRETS_H

#include "json/json.h"

#define SCRUBBED "<scrubbed>"

/* From the least certain to the most. */
typedef enum {
    NAME_PLAIN,
    NAME_CODE,      /* OAuth's, if it is a parameter and looks random */
    NAME_OTHER_KEY, /* as "acme_key", if it looks random */

    /* From here on, a header, a parameter or a form field is a credential by its name alone. */
    NAME_SIGNATURE, /* in JSON it signs a model's reasoning, and the client must send it back */
    NAME_KEY,       /* in JSON, "key" and "token" alone often mean something else */
    NAME_TOKEN,
    NAME_PASS, /* in JSON, only as a string: it may also count rounds, or list tests */

    /* From here on, so is all that a member of JSON holds. */
    NAME_SECRET,
    NAME_PWD,      /* a password, unless it is the path of a working directory */
    NAME_PASSWORD, /* even as a number */
} name_kind;

name_kind secret_name_kind(const char *name, size_t length);
bool is_credential_name(const char *name);

/* Where nothing but the name and the value says that this is a credential. */
bool is_secret_value(name_kind kind, const char *value, size_t length);

/* Values to remove wherever they are echoed, each followed by a NUL. Start from {0}. */
typedef struct {
    sb_buffer values;
} secrets;

/* Leaves out a scheme, as in "Bearer KEY", and ignores a value so short that it could be a word.
 * `known` may be NULL, here and below. */
void secrets_add(secrets *known, const char *value, size_t length);

/* Adds the value of a header or a parameter, if it is a secret. */
void secrets_add_field(secrets *known, const char *name, const char *value);

/* Adds the secrets of a query or a form. Removes the fields that are credentials by their names
 * alone, and tells if it had any. */
bool secrets_take(secrets *known, json_t *fields);

typedef void secret_visitor(void *context, const char *start, const char *end);

#endif
