/* HTTP and HTTPS URLs, as libcurl reads them. */
#ifndef SB_NET_URL_H
#define SB_NET_URL_H

#include "base/buffer.h"

/* Nothing is percent-decoded, and a part that the URL lacks is empty. */
typedef struct {
    sb_buffer origin;       /* "https://user:password@host:port", to send requests to */
    sb_buffer shown_origin; /* the same without the user and the password */
    sb_buffer user;         /* "user" or "user:password" */
    sb_buffer path;         /* without the slashes at its end */
    sb_buffer query;        /* without the "?" */
} url_parts;

/* Whether it starts with http:// or https://. */
bool url_is_http(const char *text);

/* Any other text is SB_ERR_ARGUMENT. The message does not quote it, since it may hold a password.
 * Release *out whatever the result. */
sb_status url_parse(const char *text, url_parts *out, sb_error *error);
void url_free(url_parts *url);

/* Whether the scheme, host and port are the same. False if either cannot be read. */
bool url_same_origin(const char *url, const char *other_url);

#endif
