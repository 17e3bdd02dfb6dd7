/* How one canonical request differs from another, to explain a miss. */
#ifndef SB_PROXY_DIFFERENCE_H
#define SB_PROXY_DIFFERENCE_H

#include "json/json.h"

/* 0 for equal requests. A few changed characters count for less than a changed value, and that for
 * less than another prompt or another path. */
double difference_measure(const json_t *recorded, const json_t *sent);

/* Appends a line for each of the first few differences, each after a newline. */
void difference_explain(sb_buffer *out, const json_t *recorded, const json_t *sent);

#endif
