/* The perplexity of a text, and how far one model's predictions are from another's. */
#ifndef SB_MEASURE_SCORE_SCORE_H
#define SB_MEASURE_SCORE_SCORE_H

#include "measure/score/windows.h"
#include "measure/statistics.h"

/* Zeroed means the defaults. */
typedef struct {
    uint32_t window, stride, max_tokens;
} score_options;

typedef struct {
    const text_walk *walk;
    uint32_t window, stride;
    size_t token_count;
    char digest[SB_DIGEST_TEXT_SIZE]; /* over the prompt digests of the windows */

    /* One entry for each token that was scored, in order. */
    size_t scored;
    size_t *positions;
    float *logprobs;

    /* With a reference: three more such arrays, and their summary. */
    float *reference_logprobs, *divergences, *agreements;
    estimate divergence, agreement;
    double median, percentile_99, largest; /* of the divergences */

    progress_bar bar;
} text_scores;

/* *scores borrows the walk. Release it whatever the result. */
sb_status score_text(const text_walk *walk, const score_options *options, text_scores *scores,
                     sb_error *error);
void score_free(text_scores *scores);

estimate score_perplexity(const float *logprobs, size_t count);

/* NULL without memory. */
json_t *score_json(const text_scores *scores);

#endif
