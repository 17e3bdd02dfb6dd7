/* Decides whether --resume may keep a line of an earlier run. One of today's text rules names what
 * computed it, which must be what computes the rest. An older one is computed again, and must still
 * be the answer. Failures are reported. */
#ifndef SB_BATCH_KEEPER_H
#define SB_BATCH_KEEPER_H

#include "batch/line.h"

enum { BATCH_RECHECKS = 64, BATCH_FINGERPRINT_SIZE = 64 };

typedef struct {
    const char *file;
    uint64_t number;
    const char *text;
    size_t length;
    json_t *outline; /* NULL if the line is torn */
} batch_earlier_line;

typedef struct {
    sb_exchange *exchange;
    const char *file;
    uint64_t number;
    int status; /* the line's */
} batch_recheck;

/* Set the first two members, and zero the rest. */
typedef struct {
    sb_openai *service;
    const batch_engine *engine;

    char older_fingerprint[BATCH_FINGERPRINT_SIZE]; /* which the ids of older lines hash */
    bool has_todays_lines;
    batch_recheck rechecks[BATCH_RECHECKS];
    uint64_t started, finished;
} batch_keeper;

/* Whether it is a reply from before lines named their engine. */
bool batch_line_is_older(const json_t *line);

/* EXIT_OK if the line is the request's result, or the start of it. The verdict on an older line may
 * come with a later call. Sets *outcome to what a whole line means for the exit status. */
exit_status batch_keeper_take(batch_keeper *keeper, const batch_request *request,
                              const batch_earlier_line *line, exit_status *outcome);

/* Waits for the verdicts that are still open. */
exit_status batch_keeper_finish(batch_keeper *keeper);

void batch_keeper_free(batch_keeper *keeper);

#endif
