#include "engine/draft_guess.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/util.h"
#include "math/functions.h"
#include "sample/draw.h"
#include "text/vocabulary.h"

#include <string.h>

enum { MOST_PADDING = 1024 };

bool sb_guesser_init(sb_guesser *guesser, const sb_device *device, uint32_t row_size,
                     uint32_t draft_row_size) {
    *guesser = (sb_guesser){.device = device,
                            .sampler = sb_sampler_create(device, row_size),
                            .row = sb_alloc_zeroed(row_size, sizeof(float)),
                            .shared_size = SB_MIN(row_size, draft_row_size)};
    return guesser->sampler && guesser->row;
}

void sb_guesser_free(sb_guesser *guesser) {
    sb_sampler_free(guesser->sampler);
    sb_free(guesser->row);
}

/* A draw walks along the tokens as far as its number says. The model's own weights shift that
 * place a little, so the best guess is the token that most numbers nearby would draw. */
static sb_guess likeliest_draw(const sb_sampler *sampler, uint64_t number) {
    enum { DRAWS = 9 };
    static const float shifts[DRAWS] = {-0.2f,  -0.11f, -0.06f, -0.025f, 0,
                                        0.025f, 0.06f,  0.11f,  0.2f};
    float place = (float)number * 0x1p-64f;
    float room = 4 * place * (1 - place); /* nothing shifts at either end */
    sb_guess best = {0}, run = {SB_NO_TOKEN, 0};
    for (size_t i = 0; i < DRAWS; i++) {
        int64_t shift = (int64_t)(shifts[i] * room * 0x1p64f);
        sb_token token = sb_sampler_draw(sampler, number + (uint64_t)shift);
        if (token != run.token)
            run = (sb_guess){token, 0};
        run.confidence += (shifts[i] == 0 ? 1.5f : 1) / (DRAWS + 0.5f); /* which breaks ties */
        if (run.confidence > best.confidence)
            best = run;
    }
    return best;
}

static sb_guess best_token(sb_sampler *sampler) {
    sb_token token = sb_sampler_draw(sampler, 0);
    sb_distribution distribution = sb_sampler_processed(sampler);
    return (sb_guess){token, sb_exp(sb_distribution_logprob(&distribution, token))};
}

bool sb_guesser_pick(sb_guesser *guesser, sb_choice *choice, uint32_t earlier, const float *logits,
                     sb_guess *guess) {
    uint32_t size = guesser->shared_size;
    sb_sample_rules rules;
    if (!sb_row_all_finite(guesser->device, logits, size) ||
        sb_choice_rules(choice, earlier, &rules) != SB_OK)
        return false;
    rules.limit = SB_MIN(rules.limit, size);
    memcpy(guesser->row, logits, size * sizeof *logits);
    sb_error ignored;
    if (sb_sampler_load(guesser->sampler, guesser->row, sb_row_max(guesser->device, logits, size),
                        &rules, &ignored) != SB_OK)
        return false;
    if (sb_sampling_is_greedy(rules.sampling)) {
        *guess = best_token(guesser->sampler);
        return true;
    }
    sb_digest history =
        sb_history_extend(choice->history, choice->sequence.tokens + choice->length, earlier);
    *guess = likeliest_draw(guesser->sampler,
                            sb_draw_number(rules.sampling->seed, choice->index, history));
    return true;
}

/* Relatives name their reserved tokens differently, and add some. That only costs a guess. */
static bool is_ordinary(const sb_vocabulary *vocabulary, sb_token token) {
    return sb_token_bytes(vocabulary, token).length && !vocabulary->flags[token];
}

static bool agree_on(const sb_vocabulary *a, const sb_vocabulary *b, sb_token token) {
    sb_string ours = sb_token_bytes(a, token), theirs = sb_token_bytes(b, token);
    return (!is_ordinary(a, token) && !is_ordinary(b, token)) ||
           (ours.length == theirs.length && !memcmp(ours.bytes, theirs.bytes, ours.length));
}

sb_status sb_check_draft_vocabulary(const sb_model *model, const sb_vocabulary *vocabulary,
                                    const sb_model *draft, const sb_vocabulary *draft_vocabulary,
                                    sb_error *error) {
    uint32_t size = sb_model_describe(model)->vocabulary_size;
    uint32_t draft_size = sb_model_describe(draft)->vocabulary_size;
    if (!vocabulary || !draft_vocabulary) {
        if (SB_MAX(size, draft_size) - SB_MIN(size, draft_size) <= MOST_PADDING)
            return SB_OK;
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "the draft model has another vocabulary: %u tokens, where the model has %u",
                       draft_size, size);
    }
    for (uint32_t id = 0; id < SB_MAX(vocabulary->count, draft_vocabulary->count); id++) {
        if (!agree_on(vocabulary, draft_vocabulary, (sb_token)id))
            return SB_FAIL(error, SB_ERR_ARGUMENT,
                           "the draft model has another vocabulary: its token %u is not the "
                           "model's (they have %u and %u tokens)",
                           id, draft_vocabulary->count, vocabulary->count);
    }
    return SB_OK;
}
