/* From a draft model's logits to a guess at the token that the model itself will pick. */
#ifndef SB_ENGINE_DRAFT_GUESS_H
#define SB_ENGINE_DRAFT_GUESS_H

#include "engine/choice.h"

/* Scratch memory. The two models' rows may be padded to different sizes. */
typedef struct {
    const sb_device *device;
    sb_sampler *sampler;
    float *row; /* of the model's size, which is what a request's rules refer to */
    uint32_t shared_size;
} sb_guesser;

typedef struct {
    sb_token token;
    float confidence; /* from 0 to 1 */
} sb_guess;

/* Returns false without memory. Then too, release it with sb_guesser_free(). */
bool sb_guesser_init(sb_guesser *guesser, const sb_device *device, uint32_t row_size,
                     uint32_t draft_row_size);
void sb_guesser_free(sb_guesser *guesser);

/* Guesses what follows the choice's answer and `earlier` guesses, which lie in its tokens, under
 * the request's own rules and random numbers. Returns false if these leave no token. */
bool sb_guesser_pick(sb_guesser *guesser, sb_choice *choice, uint32_t earlier, const float *logits,
                     sb_guess *guess);

/* Refuses a draft model whose ids stand for other text. Either vocabulary may be NULL. */
sb_status sb_check_draft_vocabulary(const sb_model *model, const sb_vocabulary *vocabulary,
                                    const sb_model *draft, const sb_vocabulary *draft_vocabulary,
                                    sb_error *error);

#endif
