/* What `fliprate` observes: pairs of runs, token by token. The gap at a token is the lead of the
 * likeliest candidate over the second, in logits. */
#ifndef SB_MEASURE_FLIPS_GAP_LOG_H
#define SB_MEASURE_FLIPS_GAP_LOG_H

#include "measure/endpoint/answer.h"

/* NaN stands for what is not known. */
typedef struct {
    float gap;    /* in the reference run */
    float change; /* Δ: the other run's gap between the same two candidates, less `gap` */
    bool flipped; /* the other run picked another token */
} gap_sample;

typedef struct {
    gap_sample *samples; /* one for each token of the reference run */
    size_t count;
    size_t compared; /* the first so many had the same context in both runs */
} run_pair;

/* A prompt or a window. Groups count as independent of each other, and nothing inside one does. */
typedef struct {
    char *name;
    run_pair *pairs;
    size_t count, capacity;
} gap_group;

/* Start from {0}. */
typedef struct {
    gap_group *groups;
    size_t count, capacity;
    size_t across_backends; /* pairs whose answers came from two; a saved log does not say */
} gap_log;

sb_status gap_log_add_group(gap_log *log, const char *name, sb_error *error);
void gap_log_free(gap_log *log);

/* Adds a pair of `count` tokens of which nothing is known yet, all of them compared. NULL without
 * memory. */
run_pair *gap_group_add_pair(gap_group *group, size_t count);

/* Adds two answers to one prompt, compared up to and including the token where they diverge.
 * Without logprobs, that token is estimated from the texts. */
sb_status gap_group_add_answers(gap_group *group, const endpoint_answer *reference,
                                const endpoint_answer *other, sb_error *error);

/* From two rows of `count` >= 2 logits. Among equals the lowest id leads, as in the sampler. */
gap_sample gap_sample_from_logits(const float *reference, const float *other, size_t count);

/* As JSON Lines, with one pair of runs a line: see docs/reference/file-formats.md. */
sb_status gap_file_write(const char *path, const gap_log *log, sb_error *error);

/* Fills a zeroed log. Lines with the same "group" need not be neighbours. Release *log whatever the
 * result. */
sb_status gap_file_read(const char *path, gap_log *log, sb_error *error);

#endif
