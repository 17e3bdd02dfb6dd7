/* Finds the secrets that names give away inside a text. */
#ifndef SB_PROXY_SEARCH_H
#define SB_PROXY_SEARCH_H

#include "proxy/secrets.h"

/* Reports the secrets in the text's URLs, and in the text itself if it is a form or JSON, under any
 * layers of percent-encoding and of JSON's escapes. False without memory. */
bool secrets_find(const char *text, size_t length, secret_visitor *visit, void *context);

#endif
