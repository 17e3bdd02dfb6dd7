/* The scheduler's groups, by the numbers that requests give them. */
#ifndef SB_ENGINE_GROUPS_H
#define SB_ENGINE_GROUPS_H

#include "engine/queue.h"

enum { SB_GROUP_BUCKETS = 1024 };

/* Start from {0}. It holds memory only while some job is in a group. */
typedef struct {
    struct sb_numbered_group *buckets[SB_GROUP_BUCKETS];
} sb_groups;

/* Counts one more job in the group. Number 0 always makes a new one. NULL without memory. */
sb_group *sb_groups_join(sb_groups *groups, uint64_t number);

/* The group is freed when its last job leaves. It may be NULL. */
void sb_groups_leave(sb_groups *groups, sb_group *group);

#endif
