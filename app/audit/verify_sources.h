/* Where `verify` finds its records: audit logs, files of records, folders, and a batch's files. */
#ifndef SB_AUDIT_VERIFY_SOURCES_H
#define SB_AUDIT_VERIFY_SOURCES_H

#include "audit/verify_chain.h"
#include "cli/report.h"
#include "files/jsonl.h"

typedef enum {
    RESULT_MATCH,
    RESULT_TOKENS_MATCH,
    RESULT_INCOMPLETE,
    RESULT_DIFFERS,
    RESULT_OTHER_MODEL,
    RESULT_OLDER_RULES,
    RESULT_UNREADABLE,
    RESULT_COUNT,
} verify_result;

/* Valid during the call that hands it over. */
typedef struct {
    const char *path;
    uint64_t line;
    const char *id;       /* of the response, or a batch's custom_id; may be NULL */
    const json_t *engine; /* what the record says computed it; may be NULL */
    const char *body;     /* for /v1/verify, or NULL if there is nothing to recompute */
    size_t length;

    /* What reading alone has shown, if that is not RESULT_MATCH. `field` may be NULL. */
    verify_result finding;
    const char *field, *message;
} verify_item;

typedef struct {
    /* Any other status than EXIT_OK ends the reading, and is returned. */
    exit_status (*take)(void *context, const verify_item *item);
    void *context;
    verify_chain *chain; /* NULL if it is not checked */
} verify_reader;

/* Failures are reported. Two files of which one is a batch's output are read as a batch. */
exit_status verify_read(const verify_reader *reader, char *const *paths, size_t count);

/* The two kinds of source. */
exit_status verify_read_records(const verify_reader *reader, const char *path);
exit_status verify_read_batch(const verify_reader *reader, const char *input, const char *output);

/* What they share. Any other status than EXIT_OK ends the reading. */
typedef exit_status verify_line_handler(void *state, const char *path, const jsonl_record *line);
typedef sb_status verify_opener(const char *path, jsonl_reader **out, sb_error *error);
exit_status verify_each_line(const char *path, verify_opener *open, verify_line_handler *handle,
                             void *state);
void verify_set_finding(verify_item *item, verify_result finding, const char *field,
                        const char *message);

#endif
