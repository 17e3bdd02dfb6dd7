#include "engine/groups.h"

#include "base/alloc.h"
#include "base/random.h"

typedef struct sb_numbered_group {
    sb_group group; /* first, so that the scheduler's pointers are also these */
    uint64_t number, jobs;
    struct sb_numbered_group *next_in_bucket;
} numbered_group;

/* The link that leads to the group, or else the one at the end of its bucket. */
static numbered_group **find(sb_groups *groups, uint64_t number) {
    numbered_group **link =
        &groups->buckets[sb_random_below(&(uint64_t){number}, SB_GROUP_BUCKETS)];
    while (*link && (*link)->number != number)
        link = &(*link)->next_in_bucket;
    return link;
}

sb_group *sb_groups_join(sb_groups *groups, uint64_t number) {
    numbered_group *unlisted = NULL, **link = number ? find(groups, number) : &unlisted;
    if (!*link && !(*link = SB_NEW(numbered_group)))
        return NULL;
    (*link)->number = number;
    (*link)->jobs++;
    return &(*link)->group;
}

void sb_groups_leave(sb_groups *groups, sb_group *group) {
    numbered_group *self = (numbered_group *)group;
    if (!self || --self->jobs)
        return;
    if (self->number)
        *find(groups, self->number) = self->next_in_bucket;
    sb_free(self);
}
