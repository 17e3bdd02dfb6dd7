#include "measure/score/score.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/util.h"

#include <math.h>

enum { DEFAULT_WINDOW = 1024 };

static void record_token(void *context, size_t position, const sb_event *event,
                         const sb_event *expected) {
    text_scores *scores = context;
    size_t i = scores->scored++;
    scores->positions[i] = position;
    scores->logprobs[i] = event->logprob;
    if (expected) {
        size_t count = text_walk_shared_logits(scores->walk);
        scores->reference_logprobs[i] = expected->logprob;
        scores->divergences[i] =
            (float)statistics_divergence(expected->logits, event->logits, count);
        scores->agreements[i] = (float)(statistics_argmax(expected->logits, count) ==
                                        statistics_argmax(event->logits, count));
    }
    progress_update(&scores->bar, position);
}

static sb_status score_windows(text_scores *scores, sb_error *error) {
    sb_hasher digests;
    sb_hasher_start(&digests);
    text_window window = {.visit = record_token, .context = scores};
    for (; window.end < scores->token_count; window.start += scores->stride) {
        window.first_scored = SB_MAX(window.end, window.start + 1);
        window.end = SB_MIN(window.start + scores->window, scores->token_count);
        if (window.first_scored >= window.end)
            continue;
        sb_digest digest;
        SB_TRY(text_walk_window(scores->walk, &window, &digest, error));
        sb_hasher_add_digest(&digests, digest);
    }
    sb_digest_format(sb_hasher_digest(&digests), scores->digest);
    return SB_OK;
}

static sb_status compare(text_scores *scores, sb_error *error) {
    size_t count = scores->scored;
    float *sorted = sb_memdup(scores->divergences, count, sizeof *sorted);
    if (!sorted)
        return SB_FAIL_NOMEM(error);
    statistics_sort(sorted, count);
    scores->divergence = statistics_mean(scores->divergences, count);
    if (scores->divergence.low < 0)
        scores->divergence.low = 0;
    scores->agreement = statistics_share(scores->agreements, count);
    scores->median = statistics_quantile(sorted, count, 0.5);
    scores->percentile_99 = statistics_quantile(sorted, count, 0.99);
    scores->largest = (double)sorted[count - 1];
    sb_free(sorted);
    return SB_OK;
}

sb_status score_text(const text_walk *walk, const score_options *options, text_scores *scores,
                     sb_error *error) {
    *scores =
        (text_scores){.walk = walk, .window = options->window, .token_count = walk->token_count};
    SB_TRY(text_walk_fit_window(walk, DEFAULT_WINDOW, &scores->window, error));
    scores->stride = options->stride ? options->stride : scores->window / 2;
    if (scores->stride > scores->window)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "--stride %u is longer than the window of %u",
                       scores->stride, scores->window);
    if (options->max_tokens)
        scores->token_count = SB_MIN(scores->token_count, options->max_tokens);

    size_t count = scores->token_count;
    scores->positions = sb_alloc(count, sizeof(size_t));
    scores->logprobs = sb_alloc(count, (walk->compares ? 4 : 1) * sizeof(float));
    if (!scores->positions || !scores->logprobs)
        return SB_FAIL_NOMEM(error);
    if (walk->compares) {
        scores->reference_logprobs = scores->logprobs + count;
        scores->divergences = scores->logprobs + 2 * count;
        scores->agreements = scores->logprobs + 3 * count;
    }
    scores->bar = progress_start(walk->observer, "scoring", "tokens", 0, count);
    sb_status status = score_windows(scores, error);
    progress_clear(&scores->bar);
    return status == SB_OK && walk->compares ? compare(scores, error) : status;
}

void score_free(text_scores *scores) {
    sb_free(scores->positions);
    sb_free(scores->logprobs);
}

estimate score_perplexity(const float *logprobs, size_t count) {
    estimate mean = statistics_mean(logprobs, count);
    return (estimate){exp(-mean.value), exp(-mean.high), exp(-mean.low)};
}
