#ifndef SB_API_ROUTES_H
#define SB_API_ROUTES_H

#include "api/openai/reply.h"

/* Writes the reply of a route that needs no engine. A GET has no fields. */
typedef void sb_answerer(sb_buffer *out, const sb_openai *service, sb_fields *fields);

/* One with neither `api` nor `answer` is /v1/verify. */
typedef struct {
    sb_route route;
    const sb_api *api;
    sb_answerer *answer;
} sb_endpoint;

/* NULL if there is none. */
const sb_endpoint *sb_endpoint_find(const char *url);

#endif
