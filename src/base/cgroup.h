/* The limits that Linux's control groups, of version 1 or 2, put on this process. Each is the
 * lowest from the process's own group upward, or UINT64_MAX if there is none. */
#ifndef SB_BASE_CGROUP_H
#define SB_BASE_CGROUP_H

#include <stdint.h>

/* `root` goes before every path that is read. It is "" except in tests. */
uint64_t sb_cgroup_memory(const char *root);
uint64_t sb_cgroup_cpus(const char *root);

#endif
