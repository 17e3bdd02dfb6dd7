/* logrotate renames a file, compresses it and deletes it, and asks nobody. A write that was under
 * way at the rename is safe only if it ended before the compressor opened the file. */
#ifndef SB_AUDIT_MOVE_WATCH_H
#define SB_AUDIT_MOVE_WATCH_H

#include <stdbool.h>

/* A descriptor to close, or -1 if the system cannot watch; the functions below take that too. */
int move_watch_open(int file);

/* Forgets what has happened so far. */
void move_watch_clear(int watch);

/* Whether it is certain that the file was renamed, and that nobody opened it between that and the
 * end of the last write. */
bool move_watch_write_came_first(int watch);

#endif
