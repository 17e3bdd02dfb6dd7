/* The probe's experiment. A trial asks one prompt under every condition. A round is a few trials,
 * one request at a time, and then all their load at once. Rounds follow each other, so that other
 * people's traffic falls on all conditions alike. */
#ifndef SB_MEASURE_PROBE_TRIALS_H
#define SB_MEASURE_PROBE_TRIALS_H

#include "measure/endpoint/endpoint.h"

/* A trial's requests, in the order they are sent. */
typedef enum {
    /* The prompt behind a random tag, which no cache can hold the first time. */
    SLOT_COLD,
    SLOT_WARM,
    SLOT_WARM_AGAIN,
    /* The prompt itself. After other prompts, any part of it may be cached; from then on, all. */
    SLOT_RETURNING,
    SLOT_ALONE,
    SLOT_ALONE_AGAIN,
    SLOT_STREAMED,
    /* The same, sampled. */
    SLOT_SEEDED,
    SLOT_SEEDED_AGAIN,
    SLOT_OTHER_SEED,
    SLOT_LOADED, /* this one and all that follow */
} probe_slot;

enum { PROBE_ROUND_TRIALS = 4 };

/* Set the first four, and zero the rest. */
typedef struct {
    const json_t *prompts; /* trial t takes prompt t, and goes round when they run out */
    uint32_t load;         /* requests in flight */
    uint32_t max_tokens, top_logprobs;

    endpoint_answer *answers; /* [count, probe_trial_size()] */
    size_t count, capacity;
    bool all_sampled; /* there is no temperature 0, so that a seed stands in for it */
} probe_trials;

size_t probe_trial_size(const probe_trials *trials);

/* How many of the prompts have been asked. The trials of one lie this far apart. */
size_t probe_prompt_count(const probe_trials *trials);

static inline const endpoint_answer *probe_answer(const probe_trials *trials, size_t trial,
                                                  size_t slot) {
    return &trials->answers[trial * probe_trial_size(trials) + slot];
}

/* Runs `count` more. After a failure, the rounds that were finished are kept. */
sb_status probe_trials_run(probe_trials *trials, endpoint *target, size_t count, sb_error *error);

void probe_trials_free(probe_trials *trials);

#endif
