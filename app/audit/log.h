/* The audit log: one exchange record a line, in a chain. See docs/guide/audit.md. One thread at a
 * time may use a log. */
#ifndef SB_AUDIT_LOG_H
#define SB_AUDIT_LOG_H

#include "audit/chain.h"

typedef struct audit_log audit_log;

/* Creates the log or continues it, and locks it against other writers. An unfinished last line is
 * moved to PATH.torn. A log without records continues the chain of the file last rotated out. */
sb_status audit_log_open(const char *path, const observer *notes, audit_log **out, sb_error *error);
void audit_log_close(audit_log *log);

/* The `previous` of the next record. */
audit_link audit_log_last(const audit_log *log);

/* Adds `previous` to *record, a JSON object from sb_alloc() that may move, and writes it to the
 * file that has the log's name at this moment. A failure leaves the log as it was. */
sb_status audit_log_append(audit_log *log, char **record, size_t length, sb_error *error);

/* Returns once every record since the last call is on disk. After a failure none of them counts. */
sb_status audit_log_sync(audit_log *log, sb_error *error);

/* Lets go of a file that was moved or deleted, without waiting for the next record. */
sb_status audit_log_reopen(audit_log *log, sb_error *error);

/* Finds out whether a record like the last that failed could be written, and leaves nothing. */
sb_status audit_log_probe(audit_log *log, sb_error *error);

#endif
