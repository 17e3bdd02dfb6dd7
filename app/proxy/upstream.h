/* Where a request goes when it has no cassette, and with which credentials. */
#ifndef SB_PROXY_UPSTREAM_H
#define SB_PROXY_UPSTREAM_H

#include "net/api_key.h"
#include "net/http.h"
#include "net/httpd/httpd.h"
#include "net/url.h"
#include "proxy/secrets.h"

typedef struct {
    url_parts url;
    sb_buffer shown; /* the URL without its user, password and query */
    bool has_credential;
    secrets secrets;           /* those in the URL, and the key */
    api_key key;               /* the one that may go there */
    const char *inherited_key; /* OPENAI_API_KEY, which a command sends to any base URL; or NULL */
    bool lends_key;            /* to a request that brings no credential; the caller sets it */
    char via[48];              /* marks what this process sends, to tell if it comes back */
} upstream;

/* From a base URL, and what --api-key-env names or NULL. Release *out whatever the result. */
sb_status upstream_parse(const char *url, const char *key_variable, upstream *out, sb_error *error);
void upstream_free(upstream *target);

/* All that sending a request needs, so that another thread can do it. */
typedef struct {
    sb_buffer url, lines;
    const char **headers; /* into `lines`, ended by NULL */
    size_t header_count;
    const char *key;
    bool has_credential; /* of the client's own, or of the URL */
    secrets secrets;
} outgoing;

/* A zeroed `target` still finds the secrets. Release *out whatever the result. */
sb_status upstream_address(const upstream *target, const httpd_exchange *exchange, outgoing *out,
                           sb_error *error);
void outgoing_free(outgoing *request);

/* After a 401 for a request without a credential of its own: says which key went, or why none did.
 * A key that was held back is also named in the reply's error, where a test will show it. */
void upstream_explain_refusal(const upstream *target, const outgoing *request, http_response *reply,
                              sb_buffer *note);

#endif
