#include "measure/flips/gap_log.h"

#include "base/alloc.h"
#include "base/util.h"
#include "measure/statistics.h"

#include <math.h>

/* For a server that gives neither logprobs nor usage. */
enum { BYTES_PER_TOKEN = 4 };

sb_status gap_log_add_group(gap_log *log, const char *name, sb_error *error) {
    char *copy = sb_strdup(name);
    if (!copy || !SB_RESERVE(log->groups, log->capacity, log->count + 1)) {
        sb_free(copy);
        return SB_FAIL_NOMEM(error);
    }
    log->groups[log->count++] = (gap_group){.name = copy};
    return SB_OK;
}

void gap_log_free(gap_log *log) {
    for (size_t i = 0; i < log->count; i++) {
        gap_group *group = &log->groups[i];
        for (size_t j = 0; j < group->count; j++)
            sb_free(group->pairs[j].samples);
        sb_free(group->pairs);
        sb_free(group->name);
    }
    sb_free(log->groups);
    *log = (gap_log){0};
}

run_pair *gap_group_add_pair(gap_group *group, size_t count) {
    gap_sample *samples = sb_alloc(SB_MAX(count, 1), sizeof *samples);
    if (!samples || !SB_RESERVE(group->pairs, group->capacity, group->count + 1)) {
        sb_free(samples);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        samples[i] = (gap_sample){.gap = NAN, .change = NAN};
    group->pairs[group->count] = (run_pair){.samples = samples, .count = count, .compared = count};
    return &group->pairs[group->count++];
}

/* `split` may be `count`: the reference ended there, and the other run went on. */
static run_pair *add_split_pair(gap_group *group, size_t count, bool diverged, size_t split) {
    run_pair *pair = gap_group_add_pair(group, diverged ? SB_MAX(count, split + 1) : count);
    if (pair && diverged) {
        pair->samples[split].flipped = true;
        pair->compared = split + 1;
    }
    return pair;
}

static run_pair *add_texts(gap_group *group, const endpoint_answer *reference,
                           const endpoint_answer *other) {
    sb_string a = reference->output, b = other->output;
    size_t shared = shared_prefix_length(a, b);
    /* The bound keeps out tokens that were never shown, such as hidden reasoning. */
    size_t count = reference->completion_tokens > 0
                       ? SB_MIN((size_t)reference->completion_tokens, a.length)
                       : sb_divide_up(a.length, BYTES_PER_TOKEN);
    return add_split_pair(group, count, !sb_strings_equal(a, b),
                          shared * count / SB_MAX(a.length, 1));
}

static float finite_or_nan(double value) {
    return isfinite((float)value) ? (float)value : NAN;
}

/* Tokens that are part of a character may all be spelled alike, and cannot be told apart. */
static float gap_change(const answer_token *reference, const answer_token *other) {
    if (reference->top_count < 2 ||
        sb_strings_equal(reference->top[0].text, reference->top[1].text))
        return NAN;
    const token_candidate *first = token_find(other, reference->top[0].text);
    const token_candidate *second = token_find(other, reference->top[1].text);
    if (!first || !second)
        return NAN;
    return finite_or_nan(first->logprob - second->logprob - token_gap(reference));
}

sb_status gap_group_add_answers(gap_group *group, const endpoint_answer *reference,
                                const endpoint_answer *other, sb_error *error) {
    size_t shared = answers_shared_tokens(reference, other);
    bool diverged = shared < SB_MAX(reference->token_count, other->token_count);
    bool tokens_tell = reference->token_count && other->token_count &&
                       (diverged || sb_strings_equal(reference->output, other->output));
    if (!tokens_tell)
        return add_texts(group, reference, other) ? SB_OK : SB_FAIL_NOMEM(error);

    run_pair *pair = add_split_pair(group, reference->token_count, diverged, shared);
    if (!pair)
        return SB_FAIL_NOMEM(error);
    for (size_t i = 0; i < reference->token_count; i++) {
        pair->samples[i].gap = finite_or_nan(token_gap(&reference->tokens[i]));
        if (i < pair->compared && i < other->token_count)
            pair->samples[i].change = gap_change(&reference->tokens[i], &other->tokens[i]);
    }
    return SB_OK;
}

gap_sample gap_sample_from_logits(const float *reference, const float *other, size_t count) {
    size_t first = statistics_argmax(reference, count), second = first == 0;
    for (size_t i = second + 1; i < count; i++)
        if (reference[i] > reference[second] && i != first)
            second = i;
    double gap = (double)reference[first] - (double)reference[second];
    return (gap_sample){.gap = (float)gap,
                        .change = (float)((double)other[first] - (double)other[second] - gap),
                        .flipped = statistics_argmax(other, count) != first};
}
