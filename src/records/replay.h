/* Checks a record whose text rules are older, with the engine alone: its own prompt ids must give
 * its tokens, digests and logprobs, and its text must be what those tokens spell. */
#ifndef SB_RECORDS_REPLAY_H
#define SB_RECORDS_REPLAY_H

#include "api/asker.h"
#include "records/difference.h"
#include "records/record.h"

/* Start from {0}. */
typedef struct {
    json_t *body;
    sb_generation generation;
    size_t own_stop_tokens; /* the request's; those after them stand for end tokens */
    bool same_fingerprint;
    bool shows_end_tokens; /* as the record's text does */

    bool other_template;   /* the prompt holds the messages, but is not what this template makes */
    bool checks_picks;     /* false if a mask that is gone took part in them */
    bool weights_unproven; /* nothing shows that this model made the record */
    sb_difference difference;
} sb_replay;

/* Submits the jobs, or finds a difference at once. */
void sb_replay_start(sb_replay *replay, const sb_record *record, const sb_openai *service,
                     const sb_asker *asker, sb_fault *fault);

/* Looks for a difference, once the generation has ended. */
void sb_replay_conclude(sb_replay *replay, const sb_record *record, sb_fault *fault);

void sb_replay_free(sb_replay *replay);

#endif
