/* Goes through the lines that an earlier run wrote, and computes older ones again. */
#ifndef SB_BATCH_RESUME_H
#define SB_BATCH_RESUME_H

#include "files/observer.h"
#include "samebits/batch.h"

enum { BATCH_RECHECKS = 64 };

typedef struct {
    sb_exchange *exchange;
    uint64_t number;
    int status; /* the line's */
} batch_recheck;

/* Set the first four members, and zero the rest. */
typedef struct {
    const char *path;
    sb_batch_keeper *keeper;
    sb_openai *service;
    const observer *observer;

    batch_recheck rechecks[BATCH_RECHECKS];
    uint64_t started, finished;
} batch_resume;

/* As sb_batch_keeper_take(). An older line may be refused by a later call. */
sb_status batch_resume_take(batch_resume *resume, const sb_batch_request *request,
                            sb_batch_earlier_line *line, sb_error *error);

/* Waits for the rechecks, and then is sb_batch_keeper_finish(). */
sb_status batch_resume_finish(batch_resume *resume, uint64_t *size, sb_error *error);

/* Frees the keeper too. */
void batch_resume_free(batch_resume *resume);

#endif
