/* Which key may go to which URL. */
#ifndef APP_NET_API_KEY_H
#define APP_NET_API_KEY_H

#include "base/error.h"

/* The strings are borrowed from the environment and from the caller. */
typedef struct {
    const char *value;    /* the bearer token, or NULL if none may be sent */
    const char *variable; /* where `value` came from */
    bool withheld;        /* OPENAI_API_KEY is set, and is not meant for this URL */
} api_key;

/* `variable` is what --api-key-env named for this URL, and is SB_ERR_ARGUMENT if it holds no key.
 * With NULL, OPENAI_API_KEY goes only to OpenAI's origin and to that of OPENAI_BASE_URL. */
sb_status api_key_choose(const char *url, const char *variable, api_key *out, sb_error *error);

/* Whether a header, a query parameter or a member of this name holds a key. */
bool api_key_is_named(const char *name, size_t length);

/* What to tell the user after a 401, as a clause that holds no key. */
void api_key_advise(const api_key *key, char *advice, size_t size);

#endif
