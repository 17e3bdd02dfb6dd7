/* A request as a cassette holds it. */
#ifndef SB_PROXY_REQUEST_H
#define SB_PROXY_REQUEST_H

#include "proxy/key.h"
#include "proxy/secrets.h"

/* A request as it arrived. No string is NULL but `content_encoding`. */
typedef struct {
    const char *method, *path, *query, *content_type, *body;
    size_t body_length;
    const char *content_encoding;
    size_t most_bytes; /* to which a compressed body may expand */
    json_t *headers;   /* those that request_is_matched_by() picked; may be NULL */
} wire_request;

/* Whether a header can change the answer. Most only name the client, or count its tries. */
bool request_is_matched_by(const match_rules *rules, const char *header);

/* Begins a cassette: all its members but the reply's. The request's secrets join `known`.
 * Here and below, SB_ERR_ARGUMENT is a body that holds too many values. */
sb_status request_describe(const wire_request *request, const match_rules *rules, secrets *known,
                           json_t **record, sb_error *error);

/* What the request is to a cassette that is not "exact": that has no headers, rounded numbers, and
 * a compressed body's digest. Release out->value. */
sb_status request_loose_key(const wire_request *request, const match_rules *rules,
                            const secrets *known, request_key *out, sb_error *error);

#endif
