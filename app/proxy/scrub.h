/* Takes out what must not reach a cassette: secrets, and whatever --scrub matches. */
#ifndef SB_PROXY_SCRUB_H
#define SB_PROXY_SCRUB_H

#include "files/pattern.h"
#include "proxy/echoes.h"

/* How secrets are told by their names. */
typedef enum {
    SCRUB_NO_NAMES,
    SCRUB_REQUEST,
    SCRUB_REPLY, /* what a model wrote stays, since all that it knew came from the request */
} scrub_side;

typedef struct {
    pattern *const *patterns;
    size_t pattern_count;
    scrub_side side;
    const secrets *known; /* these go wherever they occur; may be NULL */
    secrets *found;       /* takes those that their names gave away; may be NULL, or `known` */

    echo_index echoes; /* of `known`, during a call */
    bool changed;
    sb_error failure; /* its status is SB_OK until something fails */
} scrubber;

/* Appends the text with SCRUBBED for each match. All patterns search the same text, so their order
 * does not matter, and none matches a SCRUBBED that is already there. */
void scrub_text(scrubber *self, sb_buffer *out, const char *text, size_t length);

/* Does that to every string in `value`, in place. Names of members stay. */
void scrub_value(scrubber *self, json_t *value);

/* The same for the fields of a query or a form. */
void scrub_form(scrubber *self, json_t *fields);

#endif
