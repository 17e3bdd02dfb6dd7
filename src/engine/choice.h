/* One answer in the making: what turns rows of logits into tokens, text and a digest.
 * Only the computing threads touch a choice, one at a time. */
#ifndef SB_ENGINE_CHOICE_H
#define SB_ENGINE_CHOICE_H

#include "base/hash.h"
#include "engine/drafter.h"
#include "engine/events.h"
#include "engine/request.h"
#include "engine/scheduler.h"
#include "engine/transcript.h"

typedef struct sb_follower sb_follower;

typedef struct {
    sb_sequence sequence; /* first, so that the scheduler's pointers are also choices */
    sb_job *job;
    const sb_order *order;
    uint32_t index;
    uint32_t length; /* of the prompt and the answer so far; guessed tokens may follow */
    uint32_t accepted, rejected; /* of the proposed tokens */
    sb_drafter drafter;
    sb_follower *follower; /* in the draft model, or NULL */
    uint32_t drafted;      /* rows in this step */
    bool drafted_by_model;
    sb_digest history;
    sb_hasher hasher;        /* of the scored prompt, and then of the answer */
    sb_digest prompt_digest; /* once the prompt is scored */
    sb_transcript transcript;
    void *constraint_state;
    bool constraint_started;
    struct {
        bool known;
        sb_status status;
        const uint32_t *bits;
    } mask; /* for the next token */

    sb_event_queue events; /* not yet sent to the job */
    bool ended;
    sb_event_node finish;
    sb_error error;
} sb_choice;

/* A row of raw logits, with what can be known of it before the tokens ahead of it are settled. */
typedef struct {
    sb_choice *choice;
    uint32_t position;
    const float *logits;
    bool finite;
    sb_digest hash;
    float max, log_sum;
} sb_row;

/* The choice must stay where it is from now on. `offset` counts from the order's first choice. */
void sb_choice_init(sb_choice *choice, sb_job *job, const sb_order *order, uint32_t offset);

/* Readies the sequence for the scheduler, unless that ends the choice. The first choice alone
 * scores the prompt. A NULL `group` means that memory ran out. */
void sb_choice_start(sb_choice *choice, sb_place scope, sb_group *group);

/* How many drafted rows it could use in the step that was planned: none unless it is decoding. */
uint32_t sb_choice_room_for_drafts(const sb_choice *choice);

/* Call it from the stepping thread before a step in which the choice takes rows. */
void sb_choice_prepare(sb_choice *choice);

/* The rules for the token that follows the answer and this many guesses, which lie in its tokens.
 * A constraint cannot take a token back, so it masks only where there are none. */
sb_status sb_choice_rules(sb_choice *choice, uint32_t guesses, sb_sample_rules *rules);

/* Whether the row at this position is still of use: no earlier row ended or corrected it. */
bool sb_choice_wants(const sb_choice *choice, uint32_t position);

/* Fills in the fields after `logits`. Rows of one choice may be examined at the same time. */
void sb_row_examine(sb_row *row, const sb_device *device);

/* The one routine that hashes, masks and picks, whether the row was decoded, guessed or scored. */
void sb_choice_take_row(sb_choice *choice, const sb_row *row, sb_sampler *sampler);

/* These do nothing to a choice that has ended. */
void sb_choice_end(sb_choice *choice, sb_finish_reason reason);
void sb_choice_fail(sb_choice *choice, const sb_error *error);

bool sb_choice_has_scored_prompt(const sb_choice *choice);

/* Releases what only a running choice needs. Take it out of the scheduler first. */
void sb_choice_retire(sb_choice *choice);
void sb_choice_free(sb_choice *choice);

#endif
