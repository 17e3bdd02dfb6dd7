/* A request as a cassette holds it, and the key that decides which requests are the same. Users
 * keep cassettes for good, so what docs/proxy.md says of the key must stay true. */
#ifndef SB_SERVER_PROXY_REQUEST_H
#define SB_SERVER_PROXY_REQUEST_H

#include "server/proxy/forms.h"
#include "server/proxy/scrub.h"
#include "server/sha256.h"

/* A request as it arrived. No string is NULL. */
typedef struct {
    const char *method, *path, *query, *content_type, *body;
    size_t body_length;
} wire_request;

typedef struct {
    const char *const *ignored; /* as "user" or "messages[].name" */
    size_t ignored_count;
    pattern *const *patterns;
    size_t pattern_count;
} match_rules;

/* Checks the syntax of a field to ignore. */
sb_status request_check_field(const char *field, sb_error *error);

/* Begins a cassette: all its members but the reply's. The query's credentials join `known`. */
sb_status request_describe(const wire_request *request, const match_rules *rules, secrets *known,
                           json_t **record, sb_error *error);

typedef struct {
    json_t *value; /* method, path, and where there are any, query, request and request_encoding */
    char key[SHA256_HEX_SIZE];
} canonical_request;

/* From a new cassette or an old one, under today's rules. Release out->value. */
sb_status request_canonical(const json_t *record, const match_rules *rules, canonical_request *out,
                            sb_error *error);

#endif
