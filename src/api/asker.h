/* Whom a request's jobs are for: who is woken, whose share of the batch they take, and whose cached
 * prefixes they may use. */
#ifndef SB_API_ASKER_H
#define SB_API_ASKER_H

#include "api/request.h"
#include "base/hash.h"

#include <string.h>

typedef struct {
    void (*wake)(void *context);
    void *wake_context;
    sb_digest scope;
    uint64_t group;
} sb_asker;

static inline sb_asker sb_asker_of(const sb_exchange_options *options) {
    const char *scope = options->cache_scope;
    return (sb_asker){options->wake, options->wake_context,
                      scope ? sb_hash(scope, strlen(scope)) : (sb_digest){0}, options->group};
}

/* A request's cache_salt divides the asker's scope further. */
static inline void sb_asker_sign(const sb_asker *asker, sb_api_request *request) {
    sb_request *job = &request->job;
    job->wake = asker->wake;
    job->wake_context = asker->wake_context;
    job->group = asker->group ? asker->group : (uintptr_t)request;
    job->cache_scope = asker->scope;
    if (!request->cache_salt.length)
        return;
    sb_hasher hasher;
    sb_hasher_start(&hasher);
    sb_hasher_add_digest(&hasher, asker->scope);
    sb_hasher_add_field(&hasher, request->cache_salt.bytes, request->cache_salt.length);
    job->cache_scope = sb_hasher_digest(&hasher);
}

#endif
