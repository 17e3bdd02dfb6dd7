/* Checks an exchange record: its request is read and answered again, with the recorded tokens as
 * the engine's guess, and the two responses are compared. If they differ and the record's text
 * rules are older, its tokens are replayed. */
#ifndef SB_RECORDS_VERIFY_H
#define SB_RECORDS_VERIFY_H

#include "records/replay.h"

/* Start from {0}. */
typedef struct {
    const sb_openai *service;
    sb_asker asker;
    sb_record record;
    sb_difference difference; /* from today's reply */

    sb_embedding embedding; /* for a record of vectors or scores, in place of the generation */

    bool replays;
    sb_replay replay;

    sb_verdict verdict; /* its message is NULL until the result is known */
    sb_buffer message;
} sb_verification;

/* Submits what must be recomputed, if anything, as `generation`. `service` is one of the catalog's.
 * A fault means that the text is no record. */
void sb_verification_start(sb_verification *verification, sb_catalog catalog,
                           const sb_openai *service, const char *text, size_t length,
                           const sb_exchange_options *options, sb_generation *generation,
                           sb_fault *fault);

/* As sb_generation_collect(). Returns true once there is a verdict or a fault. */
bool sb_verification_advance(sb_verification *verification, sb_generation *generation, bool block,
                             sb_fault *fault);

/* The body of the reply. */
void sb_verification_write(sb_buffer *out, const sb_verification *verification);

void sb_verification_free(sb_verification *verification);

#endif
