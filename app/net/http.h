/* The HTTP client: blocking requests that can stream, follow redirects and retry. */
#ifndef APP_NET_HTTP_H
#define APP_NET_HTTP_H

#include "base/buffer.h"
#include "files/observer.h"

#include <stdatomic.h>

/* Keeps connections open between requests. One thread may use it at a time. It follows the usual
 * proxy variables, and CURL_CA_BUNDLE, REQUESTS_CA_BUNDLE, SSL_CERT_FILE and SSL_CERT_DIR. */
typedef struct http_client http_client;

/* How the network failed, where a later try might fare better. */
typedef enum {
    HTTP_FAULT_NONE,
    HTTP_FAULT_BROKEN,      /* the connection ended before the reply did */
    HTTP_FAULT_SILENT,      /* `timeout` passed */
    HTTP_FAULT_UNREACHABLE, /* there was no connection */
} http_fault;

typedef struct {
    int status;        /* 0 if no reply began */
    sb_buffer headers; /* a lower-case name, a NUL, the value and a NUL, for each in turn */
    sb_buffer body;    /* unless it was streamed */
    http_fault fault;
} http_response;

typedef enum {
    HTTP_FOLLOW_NONE,
    HTTP_FOLLOW_SAME_ORIGIN, /* a redirect elsewhere is the response */
    HTTP_FOLLOW_ALL,
} http_follow;

/* Zeroed means the defaults. */
typedef struct {
    const char *method; /* GET */
    const char *url;
    const char *const *headers; /* "Name: value", ended by NULL */
    const char *bearer_token;   /* sent to the scheme, host and port of `url`, and no other */
    const char *body;
    size_t body_length;
    http_follow follow; /* the same method is sent again */
    double timeout;     /* the longest silence in seconds, connecting included; 0: no limit */
    const atomic_bool *cancel; /* once another thread sets it, the request fails within a second */

    /* Further tries after 408, 429, 500, 502, 503, 504 or a connection that broke, unless some of
     * the body has been streamed. Each waits as Retry-After says, or else twice as long as the
     * last. A host that cannot be reached at all is not tried again. */
    unsigned retries;
    const observer *observer; /* hears of each retry */

    /* The seconds that a response asks for in a way of its own, or a negative number. */
    double (*asked_wait)(const http_response *response);

    /* Takes the body of a 2xx response as it arrives. A failure ends the request with it. */
    sb_status (*receive)(void *context, const http_response *response, const char *bytes,
                         size_t length, sb_error *error);
    void *context;
} http_request;

sb_status http_client_new(http_client **out, sb_error *error);
void http_client_free(http_client *client);

/* SB_OK means that a whole response came, whatever its status. A failure of the network is
 * SB_ERR_SYSTEM. *response is overwritten, and must be released whatever the result. */
sb_status http_send(http_client *client, const http_request *request, http_response *response,
                    sb_error *error);

void http_response_free(http_response *response);

/* The value of the first header with this lower-case name, or NULL. */
const char *http_header(const http_response *response, const char *name);

static inline bool http_succeeded(const http_response *response) {
    return response->status / 100 == 2;
}

/* A server that asks for more has refused the request. Quotas of five minutes are within it. */
enum { HTTP_LONGEST_WAIT_SECONDS = 330 };

/* The seconds that Retry-After-Ms or Retry-After asks for, or a negative number. */
double http_retry_after(const http_response *response);

/* SB_ERR_CANCELLED as soon as *cancel is set. `cancel` may be NULL. */
sb_status http_wait(double seconds, const atomic_bool *cancel, sb_error *error);

/* Percent-encodes all but letters, digits, "-._~" and the characters in `keep`, which
 * curl_easy_escape() cannot be told to keep. */
void http_append_escaped(sb_buffer *url, const char *text, const char *keep);

#endif
