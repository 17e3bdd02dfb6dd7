/* The key that decides which requests are the same. Users keep cassettes for good, so it is
 * computed from what one holds, in the same way for a new cassette and an old one. */
#ifndef SB_PROXY_KEY_H
#define SB_PROXY_KEY_H

#include "files/sha256.h"
#include "proxy/scrub.h"

typedef struct {
    const char *const *ignored; /* as "user" or "messages[].name" */
    size_t ignored_count;
    pattern *const *patterns;
    size_t pattern_count;
    const char *const *headers; /* to match by, beside the usual ones */
    size_t header_count;
} match_rules;

/* Checks the syntax of a field to ignore. */
sb_status key_check_field(const char *field, sb_error *error);

typedef struct {
    json_t *value; /* what is hashed: see docs/reference/file-formats.md */
    char hash[SHA256_HEX_SIZE];
} request_key;

/* Release out->value. */
sb_status key_of(const json_t *record, const match_rules *rules, request_key *out, sb_error *error);

/* The same, with each number as the nearest double. */
sb_status key_of_rounded(const json_t *record, const match_rules *rules, request_key *out,
                         sb_error *error);

/* For a request under these rules. */
scrubber key_scrubber(const match_rules *rules);

/* Fails, and releases *value, if the scrubber failed or *value is NULL. */
sb_status key_check_scrubbed(const scrubber *scrub, json_t **value, sb_error *error);

#endif
