#include "sample/sampler.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/util.h"
#include "sample/ranking.h"
#include "sample/weights.h"

#include <math.h>
#include <string.h>

static const float greedy_below = 1e-5f;

struct sb_sampler {
    const sb_device *device;
    uint32_t size;
    float *edited;    /* the logits, if a rule changes any */
    float *odds;      /* against the best token; zero for one that a filter took out */
    uint32_t *counts; /* for penalties; all zero between rows */
    sb_shortlist shortlist;

    /* The loaded row */
    const float *logits;
    float max, temperature;
    bool greedy, filtered;
};

sb_sampler *sb_sampler_create(const sb_device *device, uint32_t row_size) {
    sb_sampler *sampler = SB_NEW(sb_sampler);
    if (!sampler)
        return NULL;
    *sampler = (sb_sampler){
        .device = device,
        .size = row_size,
        .edited = sb_alloc(row_size, sizeof(float)),
        .odds = sb_alloc(row_size, sizeof(float)),
        .counts = sb_alloc_zeroed(row_size, sizeof(uint32_t)),
        .shortlist.keys = sb_alloc(row_size, sizeof(sb_rank_key)),
        .shortlist.spare = sb_alloc(row_size, sizeof(sb_rank_key)),
    };
    if (sampler->edited && sampler->odds && sampler->counts && sampler->shortlist.keys &&
        sampler->shortlist.spare)
        return sampler;
    sb_sampler_free(sampler);
    return NULL;
}

void sb_sampler_free(sb_sampler *sampler) {
    if (!sampler)
        return;
    sb_free(sampler->edited);
    sb_free(sampler->odds);
    sb_free(sampler->counts);
    sb_free(sampler->shortlist.keys);
    sb_free(sampler->shortlist.spare);
    sb_free(sampler);
}

bool sb_sampling_is_greedy(const sb_sampling *sampling) {
    return sampling->temperature < greedy_below;
}

static bool has_penalties(const sb_sampling *sampling) {
    return sampling->repetition_penalty != 1 || sampling->frequency_penalty != 0 ||
           sampling->presence_penalty != 0;
}

static void ban_range(float *logits, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        logits[i] = -INFINITY;
}

static void ban_list(float *logits, sb_token_list tokens) {
    for (size_t i = 0; i < tokens.count; i++)
        logits[tokens.items[i]] = -INFINITY;
}

static void apply_mask(float *logits, const uint32_t *mask, size_t count) {
    for (size_t first = 0; first < count; first += 32) {
        size_t end = SB_MIN(first + 32, count);
        uint32_t banned = ~mask[first / 32] & UINT32_MAX >> (first + 32 - end);
        if (banned == UINT32_MAX)
            ban_range(logits, first, end);
        else
            for (; banned; banned &= banned - 1)
                logits[first + (size_t)__builtin_ctz(banned)] = -INFINITY;
    }
}

/* counts[token] is 1 more than the token's count in the answer, and is cleared on first use. */
static void penalise_once_each(sb_sampler *sampler, const sb_sampling *sampling,
                               sb_token_list tokens) {
    for (size_t i = 0; i < tokens.count; i++) {
        sb_token token = tokens.items[i];
        if (!sampler->counts[token])
            continue;
        uint32_t repeats = sampler->counts[token] - 1;
        sampler->counts[token] = 0;
        float logit = sampler->edited[token];
        logit =
            logit > 0 ? logit / sampling->repetition_penalty : logit * sampling->repetition_penalty;
        if (repeats)
            logit =
                logit - sampling->frequency_penalty * (float)repeats - sampling->presence_penalty;
        sampler->edited[token] = logit;
    }
}

static void apply_penalties(sb_sampler *sampler, const sb_sample_rules *rules) {
    for (size_t i = 0; i < rules->prompt.count; i++)
        sampler->counts[rules->prompt.items[i]] = 1;
    for (size_t i = 0; i < rules->answer.count; i++) {
        uint32_t *count = &sampler->counts[rules->answer.items[i]];
        *count += *count ? 1 : 2;
    }
    penalise_once_each(sampler, rules->sampling, rules->prompt);
    penalise_once_each(sampler, rules->sampling, rules->answer);
}

static void edit_logits(sb_sampler *sampler, const float *raw, const sb_sample_rules *rules,
                        bool withhold) {
    float *logits = memcpy(sampler->edited, raw, sampler->size * sizeof *raw);
    if (rules->mask)
        apply_mask(logits, rules->mask, rules->limit);
    ban_range(logits, rules->limit, sampler->size);
    ban_list(logits, rules->banned);
    if (withhold)
        ban_list(logits, rules->withheld);
    const sb_sampling *sampling = rules->sampling;
    for (size_t i = 0; i < sampling->bias_count; i++)
        logits[sampling->biases[i].token] += sampling->biases[i].bias;
    if (has_penalties(sampling))
        apply_penalties(sampler, rules);
    sampler->logits = logits;
    sampler->max = sb_row_max(sampler->device, logits, sampler->size);
}

static sb_ranked_row loaded_row(const sb_sampler *sampler) {
    return (sb_ranked_row){sampler->logits, sampler->size, sampler->max};
}

static uint64_t multiply_high(uint64_t a, uint64_t b) {
    return (uint64_t)((unsigned __int128)a * b >> 64);
}

static void keep_best(sb_sampler *sampler, sb_quota quota) {
    sb_rank_keep_best(&sampler->shortlist, loaded_row(sampler), quota, sampler->odds);
    sampler->filtered = true;
}

static void apply_filters(sb_sampler *sampler, const sb_sampling *sampling) {
    float *odds = sampler->odds;
    float min_p = sampling->min_p;
    if (min_p > 0) {
        for (size_t i = 0, size = sampler->size; i < size; i++)
            odds[i] = odds[i] < min_p ? 0 : odds[i];
        sampler->filtered = true;
    }
    if (sampling->top_k && sampling->top_k < sampler->size)
        keep_best(sampler, (sb_quota){.needed = sampling->top_k});
    if (sampling->top_p < 1) {
        uint64_t fraction = (uint64_t)(sampling->top_p * 0x1p64f);
        uint64_t needed = multiply_high(fraction, sb_weights_total(odds, sampler->size));
        keep_best(sampler, (sb_quota){.odds = odds, .needed = SB_MAX(needed, 1)});
    }
}

sb_status sb_sampler_load(sb_sampler *sampler, const float *logits, float max,
                          const sb_sample_rules *rules, sb_error *error) {
    const sb_sampling *sampling = rules->sampling;
    sampler->logits = logits;
    sampler->max = max;
    if (rules->mask || rules->limit < sampler->size || rules->banned.count ||
        rules->withheld.count || sampling->bias_count || has_penalties(sampling))
        edit_logits(sampler, logits, rules, true);
    if (sampler->max == -INFINITY && rules->withheld.count)
        edit_logits(sampler, logits, rules, false);
    if (sampler->max == -INFINITY)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the constraint and logit_bias allow no token");
    if (sampler->max == INFINITY)
        return SB_FAIL(error, SB_ERR_NUMERIC, "logit_bias or a penalty made a logit infinite");

    sampler->greedy = sb_sampling_is_greedy(sampling);
    sampler->temperature = sampler->greedy ? 1 : sampling->temperature;
    sampler->filtered = false;
    if (!sampler->greedy) {
        sb_row_exp(sampler->device, sampler->odds, sampler->logits, sampler->size, sampler->max,
                   sampler->temperature);
        apply_filters(sampler, sampling);
    }
    return SB_OK;
}

sb_token sb_sampler_draw(const sb_sampler *sampler, uint64_t number) {
    if (sampler->greedy)
        return sb_rank_best(loaded_row(sampler));
    /* The target is below the total, so the walk ends, and never on a token of weight zero. */
    uint64_t target = multiply_high(number, sb_weights_total(sampler->odds, sampler->size));
    return sb_weights_find(sampler->odds, sampler->size, target);
}

static void ban_filtered(sb_sampler *sampler) {
    for (size_t i = 0, size = sampler->size; i < size; i++)
        sampler->edited[i] = sb_weight(sampler->odds[i]) ? sampler->logits[i] : -INFINITY;
    sampler->logits = sampler->edited;
}

sb_distribution sb_sampler_processed(sb_sampler *sampler) {
    if (sampler->filtered)
        ban_filtered(sampler);
    sb_distribution result = {sampler->logits, sampler->max, sampler->temperature, 0};
    float *scaled = sampler->odds;
    for (size_t i = 0, size = sampler->size; i < size; i++)
        scaled[i] = (result.logits[i] - result.max) / result.temperature;
    result.log_sum = sb_row_log_sum_exp(sampler->device, scaled, sampler->size, 0);
    return result;
}

float sb_distribution_logprob(const sb_distribution *distribution, sb_token token) {
    return (distribution->logits[token] - distribution->max) / distribution->temperature -
           distribution->log_sum;
}

uint32_t sb_sampler_top(sb_sampler *sampler, const sb_distribution *distribution, uint32_t wanted,
                        sb_logprob *top) {
    if (!wanted)
        return 0;
    sb_shortlist *list = &sampler->shortlist;
    sb_rank_list_best(list, (sb_ranked_row){distribution->logits, sampler->size, distribution->max},
                      wanted);
    for (size_t i = 0; i < list->count; i++) {
        sb_token token = sb_rank_key_token(list->keys[i]);
        top[i] = (sb_logprob){token, sb_distribution_logprob(distribution, token)};
    }
    return (uint32_t)list->count;
}
