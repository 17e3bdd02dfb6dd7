/* Keeps web pages away from a server that has no key. A browser sends any page's requests to any
 * address, and lets the page read the replies if its own name is made to resolve there. The Origin
 * header gives away the first, and the Host header the second. */
#ifndef SB_NET_GUARD_H
#define SB_NET_GUARD_H

#include "samebits/base.h"

/* Zeroed, it lets no page in. The strings are borrowed, and "*" stands for every one. */
typedef struct {
    const char *const *origins; /* as "https://app.example:8443"; they get CORS headers */
    size_t origin_count;
    const char *const *hosts; /* names that lead to this server */
    size_t host_count;
    bool has_key; /* the handler checks one, so nothing is refused here */
} guard_rules;

/* A header that is absent is NULL. */
typedef struct {
    const char *origin, *host, *fetch_site, *fetch_destination;
    const char *listening_name; /* as given to --host */
    bool on_loopback;
} guard_request;

typedef enum {
    GUARD_PASS,
    GUARD_PASS_WITH_CORS,
    GUARD_FOREIGN_ORIGIN,
    GUARD_FOREIGN_HOST,
} guard_verdict;

/* Refuses an origin or a host that no request could match. */
sb_status guard_check_rules(const guard_rules *rules, sb_error *error);

guard_verdict guard_judge(const guard_rules *rules, const guard_request *request);

#endif
