/* Carries one request to a URL or to a local service, and says what a refusal means. */
#ifndef SB_MEASURE_ENDPOINT_TRANSPORT_H
#define SB_MEASURE_ENDPOINT_TRANSPORT_H

#include "measure/endpoint/credentials.h"
#include "measure/endpoint/options.h"
#include "net/http.h"

typedef struct {
    endpoint_options options;
    json_t *extra;
    model_session local; /* without a URL */
    url_parts url;       /* its path is the one that a route follows */
    sb_buffer shown;     /* the base URL without credentials */
    credentials secrets;
} transport;

/* Checks the options, and loads the model if it is local. *way starts zeroed, must not move
 * afterwards, and is closed whatever the result. */
sb_status transport_open(transport *way, const endpoint_options *options, sb_error *error);
void transport_close(transport *way);

/* One try of a POST, or of a GET without `body`. SB_OK means a reply, whatever its status. Release
 * *reply whatever the result. */
sb_status transport_send(const transport *way, http_client *client, const char *route,
                         const sb_buffer *body, http_response *reply, sb_error *error);

/* The failure for a reply that is no success. `status` is its own, or that of an error in it. */
sb_status transport_refusal(const transport *way, const char *route, const http_response *reply,
                            int status, sb_error *error);

#endif
