/* Where the answers to one request diverge. */
#ifndef SB_MEASURE_PROBE_SPLIT_TREE_H
#define SB_MEASURE_PROBE_SPLIT_TREE_H

#include "measure/endpoint/answer.h"

typedef struct {
    const endpoint_answer *answer;
    const char *condition; /* under which it was asked */
} labelled_answer;

/* For `count` > 0 answers: {"answers", "distinct", "unit", "tree"}, or NULL without memory.
 *
 * A node has the "count" of its answers, their "conditions", and the "text" that they share from
 * their parent's split on. If they then differ, it has "branches", the commonest first, and "at":
 * the token where they do, from 1. Without logprobs, the unit is the word. */
json_t *split_tree(const labelled_answer *answers, size_t count);

#endif
