/* Attention over the groups of positions that a small indexer chooses for each query. */
#ifndef SB_OPS_INDEXED_ATTENTION_H
#define SB_OPS_INDEXED_ATTENTION_H

#include "ops/attention.h"

typedef struct {
    uint32_t group_size; /* consecutive positions, from position 0 */
    uint32_t chosen;     /* groups for each query, which also sees the unfinished one */
} sb_index_budget;

/* At a group's last row, y is the mean of the group's x, and then its first row of `first`. The
 * state is one float more than a row of y. */
void sb_op_pool_groups(sb_device *device, sb_tensor *y, const sb_tensor *x, const sb_tensor *first,
                       const sb_state *state, uint32_t group_size);

/* Writes k to the index's layer of the pool, where a group's key is that of its last position. A
 * row of `choices` then lists the best groups for the heads of q, if not all are within budget. */
void sb_op_choose_groups(sb_device *device, sb_tensor *choices, const sb_tensor *q,
                         const sb_tensor *k, const sb_attention *index, sb_index_budget budget);

/* As sb_op_attention(), as if the keys that were not chosen did not exist. It has no window. */
void sb_op_indexed_attention(sb_device *device, sb_tensor *y, const sb_tensor *q,
                             const sb_tensor *k, const sb_tensor *v, const sb_tensor *choices,
                             const sb_attention *attention, sb_index_budget budget);

#endif
