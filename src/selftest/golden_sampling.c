/* Golden cases for the sampler and the stop rules. */
#include "base/error.h"
#include "base/util.h"
#include "selftest/golden.h"

#include <math.h>

static sb_request sampled_request(const sb_golden *self, sb_sampling sampling) {
    sb_request request = sb_golden_greedy(self, 5, 12);
    request.sampling = sampling;
    request.sampling.seed = -7;
    request.sampling.top_p = sampling.top_p ? sampling.top_p : 1;
    request.sampling.repetition_penalty =
        sampling.repetition_penalty ? sampling.repetition_penalty : 1;
    request.logprobs = 3;
    request.processed_logprobs = true;
    return request;
}

static sb_status run_samplers(sb_golden *self) {
    static const sb_logit_bias biases[] = {{'a', 9.5f}, {'b', 8.25f}, {SB_SMALL_TOKEN_THE, -3}};
    static const struct {
        const char *name;
        sb_sampling sampling;
    } cases[] = {
        {"temperature", {.temperature = 0.7f}},
        {"top-k", {.temperature = 1.5f, .top_k = 9}},
        {"top-p", {.temperature = 1, .top_p = 0.8f}},
        {"min-p", {.temperature = 1.25f, .min_p = 0.1f}},
        {"all-filters", {.temperature = 2, .top_k = 40, .top_p = 0.9f, .min_p = 0.02f}},
        {"bias-and-penalties",
         {.temperature = 0.5f,
          .repetition_penalty = 1.3f,
          .frequency_penalty = 0.7f,
          .presence_penalty = -0.4f,
          .biases = biases,
          .bias_count = SB_COUNT(biases)}},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++)
        SB_TRY(sb_golden_run(self, cases[i].name, SB_GOLDEN_EVENTS,
                             sampled_request(self, cases[i].sampling)));

    sb_request request = sampled_request(self, (sb_sampling){.temperature = 1});
    request.processed_logprobs = false;
    request.prompt_logprobs = 2;
    request.choices = 3;
    return sb_golden_run(self, "choices-and-raw-logprobs", SB_GOLDEN_EVENTS, request);
}

static sb_status run_edges(sb_golden *self) {
    /* A bias this large absorbs the logit, so these tokens tie. */
    static const sb_logit_bias ties[] = {{'z', 1e30f}, {'y', 1e30f}, {'x', 1e30f}, {'w', 1e30f}};
    static const sb_logit_bias bans[] = {{'a', -INFINITY}, {'b', 9}, {'c', 9}};
    static const struct {
        const char *name;
        sb_sampling sampling;
    } cases[] = {
        {"greedy-with-penalties",
         {.temperature = 9e-6f,
          .top_k = 1,
          .repetition_penalty = 0.75f,
          .frequency_penalty = 1.5f,
          .presence_penalty = 0.5f}},
        {"coldest-temperature", {.temperature = 1e-5f}},
        {"greedy-tie", {.biases = ties, .bias_count = SB_COUNT(ties)}},
        {"top-k-tie", {.temperature = 1, .top_k = 3, .biases = ties, .bias_count = SB_COUNT(ties)}},
        {"top-p-tie",
         {.temperature = 1, .top_p = 0.5f, .biases = ties, .bias_count = SB_COUNT(ties)}},
        {"least-top-p", {.temperature = 1, .top_p = 1e-30f}},
        {"banned-token", {.temperature = 1, .biases = bans, .bias_count = SB_COUNT(bans)}},
    };
    for (size_t i = 0; i < SB_COUNT(cases); i++)
        SB_TRY(sb_golden_run(self, cases[i].name, SB_GOLDEN_EVENTS,
                             sampled_request(self, cases[i].sampling)));

    sb_request request = sampled_request(self, (sb_sampling){.temperature = 1});
    request.sampling.seed = INT64_MAX;
    request.first_choice = 4000;
    SB_TRY(sb_golden_run(self, "late-choice", SB_GOLDEN_EVENTS, request));

    request = sampled_request(self, (sb_sampling){.temperature = 1.5f,
                                                  .min_p = 1e-4f,
                                                  .repetition_penalty = 1.2f,
                                                  .presence_penalty = 0.5f});
    request.prompt_count = 24;
    request.score_from = 9;
    request.prompt_logprobs = 2;
    request.max_tokens = 0;
    return sb_golden_run(self, "processed-prompt-logprobs", SB_GOLDEN_EVENTS, request);
}

static sb_status start_letters(void *context, void **state) {
    *state = context;
    return SB_OK;
}

static sb_status allow_letters(void *state, const uint32_t **mask) {
    static const uint32_t letters[(SB_SMALL_TOKEN_COUNT + 31) / 32] = {['a' / 32] = 0x07FFFFFE};
    (void)state;
    *mask = letters;
    return SB_OK;
}

static sb_status accept_letter(void *state, sb_token token) {
    (void)state;
    return token >= 'a' && token <= 'z' ? SB_OK : SB_ERR_ARGUMENT;
}

static void finish_letters(void *state) {
    (void)state;
}

static sb_status run_stop_rules(sb_golden *self) {
    sb_request request = sampled_request(self, (sb_sampling){.temperature = 1});
    request.constraint = (sb_constraint){.start = start_letters,
                                         .allowed = allow_letters,
                                         .accept = accept_letter,
                                         .finish = finish_letters};
    SB_TRY(sb_golden_run(self, "constraint", SB_GOLDEN_EVENTS, request));

    static const sb_logit_bias end_soon = {SB_SMALL_TOKEN_END, 100};
    request = sampled_request(
        self, (sb_sampling){.temperature = 1, .biases = &end_soon, .bias_count = 1});
    request.ignore_end_tokens = false;
    request.min_tokens = 5;
    SB_TRY(sb_golden_run(self, "min-tokens", SB_GOLDEN_EVENTS, request));

    /* So hot that these four tokens come at random, until they spell a stop string. */
    static const sb_logit_bias pieces[] = {{SB_SMALL_TOKEN_STOP, 900},
                                           {SB_SMALL_TOKEN_EURO_START, 900},
                                           {SB_SMALL_TOKEN_EURO_END, 900},
                                           {SB_SMALL_TOKEN_TOOL, 900}};
    static const sb_string stops[] = {{"stopstops", 9}, {"\xE2\x82\xAC!st", 6}};
    request = sampled_request(
        self, (sb_sampling){.temperature = 20, .biases = pieces, .bias_count = SB_COUNT(pieces)});
    request.max_tokens = 64;
    request.stop_strings = stops;
    request.stop_string_count = SB_COUNT(stops);
    return sb_golden_run(self, "stop-strings", SB_GOLDEN_EVENTS, request);
}

/* These tokens come at random: special ones, one without text, and the halves of a character. */
static sb_request awkward_request(const sb_golden *self) {
    static const sb_logit_bias awkward[] = {
        {SB_SMALL_TOKEN_STOP, 900},  {SB_SMALL_TOKEN_EURO_START, 900},
        {SB_SMALL_TOKEN_TOOL, 900},  {SB_SMALL_TOKEN_EURO_END, 900},
        {SB_SMALL_TOKEN_EMPTY, 900}, {SB_SMALL_TOKEN_COUNT, 900},
        {SB_SMALL_TOKEN_END, 900}};
    sb_request request = sampled_request(
        self, (sb_sampling){.temperature = 20, .biases = awkward, .bias_count = SB_COUNT(awkward)});
    request.max_tokens = 32;
    return request;
}

static sb_status run_text_rules(sb_golden *self) {
    static const sb_token tool = SB_SMALL_TOKEN_TOOL, stop_tokens[] = {'a', SB_SMALL_TOKEN_STOP};
    static const sb_string stop_strings[] = {{"top", 3}, {"sto", 3}, {"st", 2}};
    sb_request request = awkward_request(self);
    request.skip_special_tokens = false;
    SB_TRY(sb_golden_run(self, "special-tokens", SB_GOLDEN_EVENTS, request));

    request = awkward_request(self);
    request.shown_tokens = &tool;
    request.shown_token_count = 1;
    SB_TRY(sb_golden_run(self, "shown-tokens", SB_GOLDEN_EVENTS, request));

    request = awkward_request(self);
    request.stop_tokens = stop_tokens;
    request.stop_token_count = SB_COUNT(stop_tokens);
    request.min_tokens = 3;
    SB_TRY(sb_golden_run(self, "stop-tokens", SB_GOLDEN_EVENTS, request));
    request.include_stop_string = true;
    SB_TRY(sb_golden_run(self, "included-stop-token", SB_GOLDEN_EVENTS, request));

    request = awkward_request(self);
    request.stop_strings = stop_strings;
    request.stop_string_count = SB_COUNT(stop_strings);
    request.include_stop_string = true;
    request.min_tokens = 14;
    return sb_golden_run(self, "included-stop-string", SB_GOLDEN_EVENTS, request);
}

/* Rows longer than a block of a row sum, and an answer that the context ends. */
static sb_status run_wide_rows(sb_golden *self) {
    sb_config config = sb_config_small(SB_ARCH_QWEN3, SB_TYPE_Q8_0);
    config.vocabulary_size = 4201;
    config.max_context = 9;
    SB_TRY(sb_golden_use_model(self, &config, SB_TYPE_Q8_0, SB_DTYPE_AUTO));
    sb_sampling sampling = {.temperature = 2, .top_k = 3000, .top_p = 0.9f};
    return sb_golden_run(self, "wide-rows-and-full-context", SB_GOLDEN_EVENTS,
                         sampled_request(self, sampling));
}

sb_status sb_golden_check_sampling(sb_golden *self) {
    sb_config config = sb_config_small(SB_ARCH_LLAMA, SB_TYPE_F32);
    SB_TRY(sb_golden_use_model(self, &config, SB_TYPE_F32, SB_DTYPE_AUTO));
    SB_TRY(run_samplers(self));
    SB_TRY(run_edges(self));
    SB_TRY(run_stop_rules(self));
    SB_TRY(run_text_rules(self));
    SB_TRY(sb_golden_run(self, "fingerprint", SB_GOLDEN_FINGERPRINT, sb_golden_greedy(self, 1, 0)));
    return run_wide_rows(self);
}
