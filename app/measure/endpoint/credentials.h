/* The keys that a user gives for an endpoint: in a variable, a header, the URL or --extra. */
#ifndef SB_MEASURE_ENDPOINT_CREDENTIALS_H
#define SB_MEASURE_ENDPOINT_CREDENTIALS_H

#include "net/api_key.h"
#include "net/url.h"
#include "json/json.h"

/* All of it is borrowed. */
typedef struct {
    api_key key;
    const char *const *headers; /* "Name: value", ended by NULL */
    const url_parts *url;
    json_t *extra;
} credentials;

/* Whether a header or the URL holds one. */
bool credentials_are_given(const credentials *given);

/* Overwrites them with asterisks, since some servers quote one in an error, which goes on to logs
 * and saved results. In a model's answer, only one that is too long to be a word is masked. */
void credentials_mask(const credentials *given, bool is_answer, char *text, size_t length);

/* A copy of --extra that may be saved. NULL without memory. */
json_t *credentials_leave_out(const json_t *extra);

#endif
