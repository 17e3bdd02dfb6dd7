/* One line of OpenAI's batch format in, and one out. Nothing in an output line depends on the
 * machine, the time or the other lines' work. */
#ifndef SB_BATCH_LINE_H
#define SB_BATCH_LINE_H

#include "cli/report.h"
#include "files/jsonl.h"
#include "samebits/openai.h"

/* Every custom_id so far, as a 16-byte hash each. Start from {0}, and free `slots`. */
typedef struct {
    sb_digest *slots;
    size_t count, capacity;
} batch_id_set;

/* What decides a line beside its request. Each reply's line holds it, as "engine". */
typedef struct {
    const char *name, *fingerprint;
    uint32_t context;
} batch_engine;

typedef struct {
    char id[SB_DIGEST_TEXT_SIZE]; /* a hash of the request and the model's fingerprint */
    json_t *custom_id;            /* NULL if the line has none */
    uint64_t line;
    const char *error_code; /* NULL, unless the line cannot be sent, and then `problem` says why */
    sb_error problem;

    /* These live as long as the record. */
    const char *url;
    const json_t *body;
    int64_t seed;
} batch_request;

/* Fails only for lack of memory. Release `custom_id` with json_decref() either way. */
sb_status batch_request_read(const jsonl_record *record, const char *fingerprint,
                             batch_id_set *seen, batch_request *request, sb_error *error);

/* Gives a request without an `error_code` the id that it has under another fingerprint. */
bool batch_request_identify(batch_request *request, const char *fingerprint);

/* The input line as it is sent. The seed is written out, so that an answer that is checked against
 * it cannot bring one of its own choosing. */
void batch_request_append(sb_buffer *out, const batch_request *request);

sb_status batch_request_start(const batch_request *request, sb_openai *service,
                              sb_exchange **exchange, sb_error *error);

/* How the request's output line begins. */
void batch_line_append_start(sb_buffer *line, const batch_request *request);

/* The whole line with its newline. `reply` and `engine` are NULL for a request with an
 * `error_code`. */
void batch_line_append(sb_buffer *line, const batch_request *request, const sb_reply *reply,
                       const batch_engine *engine);

/* Such a reply follows from the machine and not from the request, so it must get no line. */
bool batch_reply_lacked_memory(const sb_reply *reply);

/* What a line means for the exit status. */
exit_status batch_line_outcome(const sb_reply *reply);

#endif
