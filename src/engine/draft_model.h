/* Runs a draft model along with the choices, in a lane of its own. It only ever guesses, so when
 * memory or pages run out it guesses less, and no choice fails. */
#ifndef SB_ENGINE_DRAFT_MODEL_H
#define SB_ENGINE_DRAFT_MODEL_H

#include "engine/draft_guess.h"
#include "engine/draft_record.h"
#include "engine/lane.h"

/* A choice's text as the draft model reads it. Where all of it would be too long or too dear, that
 * is its first token and then its end. */
struct sb_follower {
    sb_sequence sequence; /* first, so that the lane's pointers are also followers */
    sb_choice *choice;
    uint32_t skipped;    /* its token i > 0 is the choice's token i + skipped */
    uint32_t copied;     /* of its tokens */
    uint32_t affordable; /* tokens to read before it guesses */

    /* For one step */
    bool asked;   /* for a guess in the next pass */
    bool guessed; /* in the last pass */
    uint32_t guess_count;
    sb_guess guesses[SB_MAX_SPECULATION];
    uint32_t worth_checking; /* the caller's: so many guesses, which are all right with `chance` */
    float chance;
};

typedef struct {
    sb_lane lane;
    sb_group group; /* of all followers */
    sb_guesser guesser;
    uint32_t capacity; /* the most tokens that a follower may have, guesses included */
    sb_draft_record greedy, sampled;
    uint64_t computed_rows;
} sb_draft_model;

/* Of `options->draft`, for a model with `row_size` logits. `options` has every default filled in.
 * On failure too, release *draft with sb_draft_model_free(). */
sb_status sb_draft_model_init(sb_draft_model *draft, sb_device *device, uint32_t row_size,
                              const sb_engine_options *options, const sb_budget *budget,
                              sb_error *error);
void sb_draft_model_free(sb_draft_model *draft);

sb_draft_record *sb_draft_model_record(sb_draft_model *draft, const sb_choice *choice);

/* Learns how the last step's guesses fared, and lets go of the choices that are not `running`. */
void sb_draft_model_begin_step(sb_draft_model *draft, const sb_sequence_list *running);

/* Asks for a first guess for a choice that is decoding, at the price of reading up to `affordable`
 * tokens. Returns false if that is too few. */
bool sb_draft_model_ask(sb_draft_model *draft, sb_choice *choice, uint32_t affordable);

/* The step's first pass, and each later one. They add a guess to those that were asked, in the
 * choice's tokens too, unless one has more to read first or cannot go on. */
void sb_draft_model_guess_first(sb_draft_model *draft);
void sb_draft_model_guess_next(sb_draft_model *draft);

/* Call it while the choice still has its tokens. It need not have a follower. */
void sb_draft_model_forget(sb_draft_model *draft, sb_choice *choice);

#endif
