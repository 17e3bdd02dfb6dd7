/* The audit log: one exchange record a line, each with the SHA-256 of the line before it as its
 * `previous`. See docs/audit.md. */
#ifndef SB_SERVER_AUDIT_H
#define SB_SERVER_AUDIT_H

#include "samebits/base.h"
#include "server/sha256.h"

typedef struct audit_log audit_log;

/* A value of `previous`. */
typedef struct {
    char hex[SHA256_HEX_SIZE];
} audit_link;

/* What the first line of a log holds: zeros. */
audit_link audit_link_first(void);

/* What the line after this one holds. `line` is without its newline. */
audit_link audit_link_after(const char *line, size_t length);

/* Creates the log or continues it, and locks it against other writers. An unfinished last line is
 * moved to PATH.torn, and *torn_bytes says how long it was. */
sb_status audit_log_open(const char *path, audit_log **out, size_t *torn_bytes, sb_error *error);
void audit_log_close(audit_log *log);

/* The `previous` of the next record. */
const char *audit_log_previous(const audit_log *log);

/* Returns once the line is on disk. A failure leaves the log as it was. One thread at a time. */
sb_status audit_log_append(audit_log *log, const char *line, size_t length, sb_error *error);

#endif
