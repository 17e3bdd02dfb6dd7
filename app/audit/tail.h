/* Where an audit log's chain ends. A record may be huge, so none is ever parsed or held whole. */
#ifndef SB_AUDIT_TAIL_H
#define SB_AUDIT_TAIL_H

#include "audit/chain.h"

#include <sys/stat.h>

/* Records hold prompts. */
#define AUDIT_FILE_MODE (S_IRUSR | S_IWUSR)

/* Makes the file ready for another line, or refuses one that is no audit log. It ends a whole last
 * record with a newline, and moves half of one to PATH.torn. *last is "" if there is no record. */
sb_status audit_tail_mend(int fd, const char *path, const observer *notes, audit_link *last,
                          sb_error *error);

/* The end of the newest log among PATH.1, PATH.2.gz, PATH-20260302 and the like, or "". */
sb_status audit_tail_of_rotated(const char *path, const observer *notes, audit_link *last,
                                sb_error *error);

/* Cuts the file after the last newline in its first `limit` bytes. A failure sets errno. */
bool audit_tail_cut(int fd, off_t limit);

#endif
