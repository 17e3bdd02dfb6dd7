/* From a recorded stream back to the whole reply that the same request would have got. */
#ifndef SB_RECORDS_JOIN_H
#define SB_RECORDS_JOIN_H

#include "json/json.h"

/* `events` is a cassette's array of {"data": ...}. It lacks "usage" if the stream did. Returns NULL
 * for lack of memory; release the result with json_decref(). */
json_t *sb_join_events(const json_t *events);

#endif
