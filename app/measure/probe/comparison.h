/* How answers to the same request differ. */
#ifndef SB_MEASURE_PROBE_COMPARISON_H
#define SB_MEASURE_PROBE_COMPARISON_H

#include "measure/endpoint/answer.h"

typedef struct {
    bool splits;   /* the texts differ */
    size_t shared; /* tokens before the split, or words without logprobs */

    /* Logprobs compare only while the context is the same: up to the split, and at it. */
    size_t positions;
    double mean_error, largest_error;
} comparison;

comparison compare_answers(const endpoint_answer *reference, const endpoint_answer *other);

static inline bool comparison_differs(comparison difference) {
    return difference.splits || difference.largest_error > 0;
}

/* The largest change in the logprob of a candidate that both list. */
double compare_tokens(const answer_token *a, const answer_token *b);

/* These grow with the difference, and are 0 for none. Only their order means anything. */
double comparison_text_distance(comparison difference);
double comparison_distance(comparison difference);

/* The length of the first word of `text`, with the white space before it. */
size_t word_length(const char *text, size_t length);

typedef struct {
    const endpoint_answer *answer;
    const char *condition; /* under which it was asked */
} labelled_answer;

/* Where `count` > 0 answers diverge: {"answers", "distinct", "unit", "tree"}. NULL without memory.
 *
 * A node has the "count" of its answers, their "conditions", and the "text" that they share from
 * their parent's split on. If they then differ, it has "branches", the commonest first, and "at":
 * the token where they do, from 1. Without logprobs, the unit is the word. */
json_t *split_tree(const labelled_answer *answers, size_t count);

#endif
