/* A cassette: one exchange record in a file of its own. See docs/reference/file-formats.md. */
#ifndef SB_PROXY_CASSETTE_H
#define SB_PROXY_CASSETTE_H

#include "net/http.h"
#include "proxy/secrets.h"

enum { CASSETTE_VERSION = 1 };

/* Completes what request_describe() began, with the body of `reply` or else with `events`. */
sb_status cassette_add_reply(json_t *record, const http_response *reply, json_t *events,
                             sb_error *error);

/* Takes the reply's secrets out: those that are `known`, and those that join them by their names.
 */
sb_status cassette_scrub_reply(json_t *record, secrets *known, sb_error *error);

void cassette_write(sb_buffer *out, const json_t *record);

/* Reads and checks one; messages name the path. *record is NULL for JSON that is plainly something
 * else, having neither "url" nor "request". */
sb_status cassette_read(const char *path, json_t **record, sb_error *error);

/* Fills in the reply that a checked cassette holds. Release *out whatever the result. */
sb_status cassette_render(const json_t *record, http_response *out, sb_error *error);

#endif
