#include "measure/flips/background_temperature.h"

#include "base/alloc.h"
#include "base/random.h"
#include "base/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HIGHEST = BACKGROUND_TEMPERATURES - 1, RESAMPLES = 2000, TAIL = RESAMPLES / 40 };

typedef struct {
    const background_search *search;
    uint32_t *agreeing; /* a row of prompts for each step of the scale */
    bool tried[BACKGROUND_TEMPERATURES];
    uint32_t *weights; /* how often each prompt counts */
    int64_t *surplus;  /* the endpoint's prompts less the reference's, for each agreement */
} scale;

typedef struct {
    size_t low, high;
} step_range;

static double temperature_at(double step) {
    return step > 0 ? exp2(1 - (HIGHEST - step) / 2) : 0;
}

static uint32_t *row(const scale *state, size_t step) {
    return state->agreeing + step * state->search->prompts;
}

static double mean_agreement(const background_search *search, const uint32_t *agreeing) {
    double sum = 0;
    for (size_t i = 0; i < search->prompts; i++)
        sum += agreeing[i];
    return sum / ((double)search->prompts * search->runs);
}

static sb_status try_step(scale *state, size_t step, sb_error *error) {
    const background_search *search = state->search;
    if (state->tried[step])
        return SB_OK;
    state->tried[step] = true;
    return search->sample(search->context, temperature_at((double)step), row(state, step), error);
}

/* In prompts, so that equal distances compare equal. */
static int64_t distance(const scale *state, size_t step) {
    const background_search *search = state->search;
    memset(state->surplus, 0, (search->runs + (size_t)1) * sizeof *state->surplus);
    for (size_t i = 0; i < search->prompts; i++) {
        state->surplus[search->agreeing[i]] += state->weights[i];
        state->surplus[row(state, step)[i]] -= state->weights[i];
    }
    int64_t running = 0, largest = 0;
    for (size_t count = 0; count <= search->runs; count++) {
        running += state->surplus[count];
        largest = SB_MAX(largest, llabs(running));
    }
    return largest;
}

/* The lowest and the highest step at the smallest distance. */
static step_range nearest(const scale *state) {
    step_range best = {0, 0};
    int64_t least = INT64_MAX;
    for (size_t step = 0; step <= HIGHEST; step++) {
        if (!state->tried[step])
            continue;
        int64_t here = distance(state, step);
        if (here < least)
            best.low = step;
        if (here <= least)
            best.high = step;
        least = SB_MIN(least, here);
    }
    return best;
}

/* The middle 95% of the nearest steps when the prompts are drawn again, with replacement. */
static step_range resample(const scale *state) {
    size_t prompts = state->search->prompts;
    size_t lows[BACKGROUND_TEMPERATURES] = {0}, highs[BACKGROUND_TEMPERATURES] = {0};
    uint64_t random = 0;
    for (size_t draw = 0; draw < RESAMPLES; draw++) {
        memset(state->weights, 0, prompts * sizeof *state->weights);
        for (size_t i = 0; i < prompts; i++)
            state->weights[sb_random_below(&random, (uint32_t)prompts)]++;
        step_range best = nearest(state);
        lows[best.low]++;
        highs[best.high]++;
    }
    step_range range = {0, HIGHEST};
    for (size_t passed = lows[0]; passed <= TAIL;)
        passed += lows[++range.low];
    for (size_t passed = highs[HIGHEST]; passed <= TAIL;)
        passed += highs[--range.high];
    for (size_t i = 0; i < prompts; i++)
        state->weights[i] = 1;
    step_range best = nearest(state);
    return (step_range){SB_MIN(range.low, best.low), SB_MAX(range.high, best.high)};
}

/* Agreement falls as the temperature rises. */
static sb_status bisect(scale *state, sb_error *error) {
    const background_search *search = state->search;
    double target = mean_agreement(search, search->agreeing);
    for (size_t low = 0, high = HIGHEST + 1; high - low > 1;) {
        size_t middle = (low + high) / 2;
        SB_TRY(try_step(state, middle, error));
        if (mean_agreement(search, row(state, middle)) >= target)
            low = middle;
        else
            high = middle;
    }
    return SB_OK;
}

/* Several steps may be nearest; the estimate is their middle, or 0 if 0 is one of them. The
 * interval reaches half-way to the steps that were passed over. */
static void summarise(const scale *state, step_range range, background_temperature *out) {
    const background_search *search = state->search;
    step_range best = nearest(state);
    *out = (background_temperature){
        .temperature = {best.low ? temperature_at((double)(best.low + best.high) / 2) : 0,
                        range.low > 1 ? temperature_at((double)range.low - 0.5) : 0,
                        range.high < HIGHEST ? temperature_at((double)range.high + 0.5) : HUGE_VAL},
        .distance = (double)distance(state, best.low) / (double)search->prompts,
        .mean_agreement = mean_agreement(search, search->agreeing),
    };
    for (size_t step = 0; step <= HIGHEST; step++)
        if (state->tried[step])
            out->trials[out->trial_count++] = (temperature_trial){
                .temperature = temperature_at((double)step),
                .distance = (double)distance(state, step) / (double)search->prompts,
                .mean_agreement = mean_agreement(search, row(state, step))};
}

static sb_status search_scale(scale *state, background_temperature *out, sb_error *error) {
    /* At temperature 0 the reference never varies. */
    for (size_t i = 0; i < state->search->prompts; i++)
        row(state, 0)[i] = state->search->runs;
    state->tried[0] = true;

    SB_TRY(bisect(state, error));
    /* It ends when the steps just outside the range have been tried, and passed over. */
    for (;;) {
        step_range range = resample(state);
        size_t below = range.low - (range.low > 0), above = SB_MIN(range.high + 1, HIGHEST);
        if (state->tried[below] && state->tried[above]) {
            summarise(state, range, out);
            return SB_OK;
        }
        SB_TRY(try_step(state, below, error));
        SB_TRY(try_step(state, above, error));
    }
}

sb_status background_temperature_estimate(const background_search *search,
                                          background_temperature *out, sb_error *error) {
    scale state = {
        .search = search,
        .agreeing = sb_alloc(search->prompts, BACKGROUND_TEMPERATURES * sizeof(uint32_t)),
        .weights = sb_alloc(search->prompts, sizeof(uint32_t)),
        .surplus = sb_alloc(search->runs + (size_t)1, sizeof(int64_t)),
    };
    sb_status status = state.agreeing && state.weights && state.surplus
                           ? search_scale(&state, out, error)
                           : SB_FAIL_NOMEM(error);
    sb_free(state.agreeing);
    sb_free(state.weights);
    sb_free(state.surplus);
    return status;
}
