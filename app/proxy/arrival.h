/* A request's own copy of what came, since an exchange may be read only on the event loop. */
#ifndef SB_PROXY_ARRIVAL_H
#define SB_PROXY_ARRIVAL_H

#include "net/httpd/httpd.h"
#include "proxy/request.h"

typedef struct {
    const char *method, *path; /* these last as long as the exchange */
    sb_buffer query, content_type, content_encoding, body;
    json_t *headers; /* those that are matched */
} arrival;

/* False without memory. Release *out whatever the result. */
bool arrival_take(const httpd_exchange *exchange, const match_rules *rules, arrival *out);
void arrival_free(arrival *self);

wire_request arrival_view(const arrival *self, size_t most_bytes);

#endif
