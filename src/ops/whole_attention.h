/* Attention within sequences that are all there in one step, so that a query may look ahead. */
#ifndef SB_OPS_WHOLE_ATTENTION_H
#define SB_OPS_WHOLE_ATTENTION_H

#include "ops/cache.h"

enum { SB_DISTANCE_BUCKETS = 32 };

typedef struct {
    const sb_span *spans; /* they cover the rows in order; only their lengths matter */
    size_t span_count;
    uint32_t head_size;
    uint32_t window; /* a query sees the keys that are fewer positions away than this; 0: all */
    bool causal;     /* and none that come after it */
    float scale;
    const sb_tensor *distance_bias; /* NULL, or [SB_DISTANCE_BUCKETS, heads] to add to the scores */
} sb_whole_attention;

void sb_op_whole_attention(sb_device *device, sb_tensor *y, const sb_tensor *q, const sb_tensor *k,
                           const sb_tensor *v, const sb_whole_attention *attention);

#endif
