/* Operations on several residual streams, which lie side by side in a row. */
#ifndef SB_OPS_STREAMS_H
#define SB_OPS_STREAMS_H

#include "ops/tensor.h"

/* Every stream of y is x. */
void sb_op_repeat(sb_device *device, sb_tensor *y, const sb_tensor *x, size_t streams);

/* y = the mean of x's streams */
void sb_op_average(sb_device *device, sb_tensor *y, const sb_tensor *x, size_t streams);

/* One value for each stream: the signed square root of its sum over the root of its width. */
void sb_op_root_of_sums(sb_device *device, sb_tensor *y, const sb_tensor *x, size_t streams);

#endif
