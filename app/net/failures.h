/* Which replies tell of a failure that the next try might not have. None is recorded. */
#ifndef SB_NET_FAILURES_H
#define SB_NET_FAILURES_H

#include "json/json.h"

/* A status that depends on the credentials, a quota or the moment, and not on the request. */
bool failure_in_status(int status);

/* The JSON of a 2xx reply, or of one of its events. It may be NULL. */
bool failure_in_json(const json_t *value);

/* Its "error", or NULL if that is empty. Some servers put null, false, "" or an object of those in
 * every reply. */
const json_t *failure_error_member(const json_t *object);

#endif
