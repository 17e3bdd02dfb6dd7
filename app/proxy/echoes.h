/* Finds known secrets in a text, in a time that does not grow with their number: a listing can hold
 * thousands of signed URLs. */
#ifndef SB_PROXY_ECHOES_H
#define SB_PROXY_ECHOES_H

#include "proxy/secrets.h"

typedef struct {
    const secrets *known;
    struct echo_slot *slots; /* NULL if there is no secret */
    unsigned bits;           /* of a slot's number */
} echo_index;

/* Takes the secrets that `known` has now; it may grow later, or be NULL. False without memory. */
bool echo_index_build(const secrets *known, echo_index *out);
void echo_index_free(echo_index *index);

void echoes_find(const echo_index *index, const char *text, size_t length, secret_visitor *visit,
                 void *context);

#endif
