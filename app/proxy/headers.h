/* Which headers travel each way, and which of a reply's a cassette keeps. */
#ifndef SB_PROXY_HEADERS_H
#define SB_PROXY_HEADERS_H

#include "json/json.h"

bool header_goes_upstream(const char *name);
bool header_goes_to_client(const char *name);
bool header_is_recorded(const char *name);

/* A list is as http_response holds it. */
void headers_add(sb_buffer *list, const char *name, const char *value);

typedef struct {
    const char *name, *value;
} header;

/* Start from {0}. */
bool headers_next(const sb_buffer *list, header *each);

/* Into an object, by lower-case name. A repeated one is joined with commas, as HTTP allows. False
 * without memory. */
bool headers_collect(json_t *object, const char *name, const char *value);

#endif
