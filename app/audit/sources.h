/* Where `verify` finds its records: audit logs, files of records, folders, and a batch's files. */
#ifndef SB_AUDIT_SOURCES_H
#define SB_AUDIT_SOURCES_H

#include "audit/chain.h"
#include "samebits/openai.h"

/* Valid during the call that hands it over. */
typedef struct {
    const char *path;
    uint64_t line;
    const char *id;       /* of the response, or a batch's custom_id; may be NULL */
    const json_t *engine; /* what the record says computed it; may be NULL */
    const char *body;     /* for /v1/verify, or NULL if there is nothing to recompute */
    size_t length;

    /* What has been found so far, if that is not a match. `field` may be NULL. */
    sb_verdict_result finding;
    const char *field, *message;
} verify_item;

static inline void verify_set_finding(verify_item *item, sb_verdict_result finding,
                                      const char *field, const char *message) {
    item->finding = finding;
    item->field = field;
    item->message = message;
}

typedef struct {
    /* A failure ends the reading. */
    sb_status (*take)(void *context, const verify_item *item, sb_error *error);
    void *context;
    audit_chain *chain; /* NULL if it is not checked */
    const observer *observer;
} verify_reader;

/* Hands over a place that `differs` by reading alone. */
static inline sb_status verify_take_difference(const verify_reader *reader, verify_item place,
                                               const char *field, const char *message,
                                               sb_error *error) {
    verify_set_finding(&place, SB_VERDICT_DIFFERS, field, message);
    return reader->take(reader->context, &place, error);
}

/* Two files of which one is a batch's output are read as a batch. */
sb_status verify_read(const verify_reader *reader, char *const *paths, size_t count,
                      sb_error *error);

/* The two kinds of source. */
sb_status verify_read_records(const verify_reader *reader, const char *path, sb_error *error);
sb_status verify_read_batch(const verify_reader *reader, const char *input, const char *output,
                            sb_error *error);

#endif
