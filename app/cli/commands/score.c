#include "base/alloc.h"
#include "base/hash.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/score_report.h"
#include "measure/score/windows.h"
#include "measure/statistics.h"

enum { DEFAULT_WINDOW = 1024 };

typedef struct {
    model_flags model;
    const char *against;
    int against_dtype;
    uint32_t window, stride, max_tokens;
    bool has_against_dtype, per_token, json;
} score_flags;

typedef struct {
    const text_walk *walk;
    text_scores scores;
    progress_bar bar;
} scorer;

static void record_token(void *context, size_t position, const sb_event *event,
                         const sb_event *expected) {
    scorer *state = context;
    text_scores *scores = &state->scores;
    size_t i = scores->scored++;
    scores->positions[i] = position;
    scores->logprobs[i] = event->logprob;
    if (expected) {
        size_t count = text_walk_shared_logits(state->walk);
        scores->reference_logprobs[i] = expected->logprob;
        scores->divergences[i] =
            (float)statistics_divergence(expected->logits, event->logits, count);
        scores->agreements[i] = (float)(statistics_argmax(expected->logits, count) ==
                                        statistics_argmax(event->logits, count));
    }
    progress_update(&state->bar, position);
}

static sb_status score_windows(scorer *state, sb_error *error) {
    text_scores *scores = &state->scores;
    sb_hasher digests;
    sb_hasher_start(&digests);
    text_window window = {.visit = record_token, .context = state};
    for (; window.end < scores->token_count; window.start += scores->stride) {
        window.first_scored = SB_MAX(window.end, window.start + 1);
        window.end = SB_MIN(window.start + scores->window, scores->token_count);
        if (window.first_scored >= window.end)
            continue;
        sb_digest digest;
        SB_TRY(text_walk_window(state->walk, &window, &digest, error));
        sb_hasher_add_digest(&digests, digest);
    }
    scores->digest = sb_hasher_digest(&digests);
    return SB_OK;
}

static sb_status measure(scorer *state, const score_flags *flags, sb_error *error) {
    text_scores *scores = &state->scores;
    SB_TRY(text_walk_fit_window(state->walk, DEFAULT_WINDOW, &scores->window, error));
    scores->stride = flags->stride ? flags->stride : scores->window / 2;
    if (scores->stride > scores->window)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "--stride %u is longer than the window of %u",
                       scores->stride, scores->window);
    if (flags->max_tokens)
        scores->token_count = SB_MIN(scores->token_count, flags->max_tokens);

    size_t count = scores->token_count;
    scores->positions = sb_alloc(count, sizeof(size_t));
    scores->logprobs = sb_alloc(count, (scores->reference ? 4 : 1) * sizeof(float));
    if (!scores->positions || !scores->logprobs)
        return SB_FAIL_NOMEM(error);
    if (scores->reference) {
        scores->reference_logprobs = scores->logprobs + count;
        scores->divergences = scores->logprobs + 2 * count;
        scores->agreements = scores->logprobs + 3 * count;
    }
    state->bar = progress_start(&console, "scoring", "tokens", 0, count);
    sb_status status = score_windows(state, error);
    progress_clear(&state->bar);
    return status;
}

static exit_status score(const text_walk *walk, const score_flags *flags) {
    sb_error error;
    scorer state = {.walk = walk,
                    .scores = {.session = &walk->session,
                               .reference = walk->compares ? &walk->reference : NULL,
                               .window = flags->window,
                               .tokens = walk->tokens,
                               .token_count = walk->token_count}};
    exit_status status;
    if (measure(&state, flags, &error) != SB_OK)
        status = report_error(&error);
    else if (flags->json)
        status = score_print_json(&state.scores);
    else
        status = score_print_text(&state.scores, flags->per_token);
    sb_free(state.scores.positions);
    sb_free(state.scores.logprobs);
    return status;
}

int command_score(char **argv) {
    score_flags flags = {0};
    const option options[] = {
        {"window", "N", "tokens in a window (default 1024, or the context if that is less)",
         .count = &flags.window, .min = 2},
        {"stride", "N", "tokens from one window's start to the next (default: half a window)",
         .count = &flags.stride, .min = 1},
        {"max-tokens", "N", "score only the text's first N tokens", .count = &flags.max_tokens,
         .min = 2},
        {"against", "MODEL", "the reference for KL divergence and top-1 agreement",
         .text = &flags.against},
        {"against-dtype", NULL, "the reference's --dtype; without --against, of the same model",
         .choice = &flags.against_dtype, .choices = dtype_choices,
         .given = &flags.has_against_dtype},
        {"per-token", NULL, "print a tab-separated row for each token", .flag = &flags.per_token},
        {"json", NULL, "print JSON, with every token's logprob", .flag = &flags.json},
        {0},
    };
    const usage syntax = {
        .synopsis = "score -m MODEL [OPTIONS] FILE",
        .about = "Measures the perplexity of a text, or of stdin for -. Each token is scored once, "
                 "in the earliest window that holds it.",
        .example =
            "samebits score -m openai-community/gpt2 book.txt\n"
            "samebits score -m openai-community/gpt2 --dtype q8_0 --against-dtype f32 book.txt",
        .options = options,
        .model = &flags.model,
        .min_operands = 1,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;

    model_flags reference = flags.model;
    reference.model = flags.against ? flags.against : flags.model.model;
    reference.dtype = flags.against_dtype;
    bool compares = flags.against || flags.has_against_dtype;
    text_walk walk = {0};
    exit_status status =
        text_walk_open(given.operands[0], &flags.model, compares ? &reference : NULL, &walk);
    if (status == EXIT_OK)
        status = score(&walk, &flags);
    text_walk_close(&walk);
    return status;
}
