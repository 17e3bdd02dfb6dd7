/* Gets one answer out of a server: it rewords a request that is refused for its form, and repeats
 * one whose failure may pass. Any number of threads may share a negotiator. */
#ifndef SB_MEASURE_ENDPOINT_NEGOTIATION_H
#define SB_MEASURE_ENDPOINT_NEGOTIATION_H

#include "measure/endpoint/answer.h"
#include "measure/endpoint/transport.h"

typedef struct {
    transport way;
    _Atomic uint64_t retries;
    _Atomic double next_retry_note;

    /* What the server has shown so far. */
    atomic_bool was_reached, has_answered, ends_replies, ends_streams;
} negotiator;

/* The first that the server lists. Release *model with sb_free(). */
sb_status negotiation_first_model(negotiator *self, http_client *client, char **model,
                                  sb_error *error);

typedef struct {
    const endpoint_query *query;
    const char *model;
    unsigned quirks; /* gains the changes that were tried */
    bool is_first;   /* nothing was answered before, so the question itself may still change */
    bool keep_going; /* as in endpoint_round */
} negotiation;

sb_status negotiation_ask(negotiator *self, http_client *client, negotiation *terms,
                          endpoint_answer *answer, sb_error *error);

#endif
