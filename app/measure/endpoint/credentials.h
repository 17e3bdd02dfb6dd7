/* The keys that a user gives for an endpoint: in a variable, a header, the URL or --extra. */
#ifndef SB_MEASURE_ENDPOINT_CREDENTIALS_H
#define SB_MEASURE_ENDPOINT_CREDENTIALS_H

#include "measure/endpoint/endpoint.h"

/* Whether a header or the URL holds one. */
bool credentials_are_given(const endpoint_options *options);

/* Overwrites them with asterisks, since some servers quote one in an error, which goes on to logs
 * and saved results. In a model's answer, only one that is too long to be a word is masked. */
void credentials_mask(const endpoint_options *options, bool is_answer, char *text, size_t length);

/* A copy of --extra that may be saved. NULL without memory. */
json_t *credentials_leave_out(const json_t *extra);

#endif
