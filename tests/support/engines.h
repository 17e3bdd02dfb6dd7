/* A small generated model with its vocabulary, and ways to run requests on it. */
#ifndef SB_TESTS_ENGINES_H
#define SB_TESTS_ENGINES_H

#include "base/hash.h"
#include "base/util.h"
#include "model/generated.h"
#include "selftest/trial.h"
#include "selftest/vocabulary.h"
#include "support/testing.h"

enum { RIG_TEXTS = 3, RIG_TEXT_TOKENS = 900, RIG_SEED = 5 };

typedef struct {
    sb_config config;
    sb_model *model;
    sb_model *draft; /* used wherever speculation is on; may be NULL */
    sb_small_vocabulary small;
    sb_compute_options compute;
    int32_t speculate;                          /* for options that leave it at zero */
    sb_token texts[RIG_TEXTS][RIG_TEXT_TOKENS]; /* random, to cut prompts from */
    sb_engine_counters counters;                /* of the last run */
} rig;

rig *rig_create(sb_arch arch, sb_type type, sb_numerics numerics);
rig *rig_of_config(sb_config config, sb_type type, sb_numerics numerics);

/* In f32, with its own copy in Q8_0 as the draft model. */
rig *rig_create_with_draft(sb_arch arch);

/* Replaces the draft model with one in Q8_0. RIG_SEED gives it the model's own weights. */
void rig_set_draft(rig *self, sb_config config, uint64_t seed);

void rig_free(rig *self);

/* Greedy, and it runs to `max_tokens` whatever it says. */
sb_request rig_request(const rig *self, size_t text, size_t prompt_count, uint32_t max_tokens);

/* Narrows its answer to three letters, so that it repeats itself, but not reliably. */
void make_repetitive(sb_request *request);

/* These use the rig's compute options, whatever `options` holds. */
sb_engine *rig_engine(const rig *self, sb_engine_options options);
void rig_run(rig *self, sb_engine_options options, sb_trial_entry *entries, size_t count);

/* The request's first choice, computed by itself. */
sb_answer rig_alone(rig *self, sb_request request);

bool same_answer(const sb_answer *a, const sb_answer *b);

/* A scenario counts the answers that differ from what they should be. It must find none under
 * contract 1, and some under drift, which shows that it can. */
void assert_only_drift_differs(sb_arch arch, sb_type type, size_t (*scenario)(rig *self));

/* The same, on a rig with a draft model. */
void assert_invariant_with_draft(sb_arch arch, size_t (*scenario)(rig *self));

/* The same, for a scenario that leaves speculation to the rig: it runs with it and without. */
void assert_invariant(sb_arch arch, sb_type type, size_t (*scenario)(rig *self));

/* The engine must accept it. */
sb_job *submit_request(sb_engine *engine, sb_request request);

/* Waits for the job's next finish event. */
sb_event wait_for_finish(sb_job *job);

#endif
