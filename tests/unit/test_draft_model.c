/* What a draft model saves and costs, by the engine's counters. That it changes no answer under
 * load is in test_invariance.c. */
#include "support/engines.h"

enum { PROMPT = 20, ANSWER = 200 };

static int create_rig(void **state) {
    *state = rig_create_with_draft(SB_ARCH_LLAMA);
    return 0;
}

static int free_rig(void **state) {
    rig_free(*state);
    return 0;
}

/* Penalties keep it from looping, which would leave the drafts to the context. */
static sb_request varied(const rig *self, size_t prompt_count, uint32_t max_tokens) {
    sb_request request = rig_request(self, 0, prompt_count, max_tokens);
    request.sampling.frequency_penalty = 2;
    return request;
}

/* Runs copies of a request, one after the other, and checks their answers. */
static sb_engine_counters run(rig *self, sb_engine_options options, sb_request request,
                              uint32_t count) {
    static sb_trial_entry entries[40];
    sb_answer alone = rig_alone(self, request);
    for (uint32_t i = 0; i < count; i++)
        entries[i] = (sb_trial_entry){.request = request, .arrival_step = 1000 * i};
    rig_run(self, options, entries, count);
    for (uint32_t i = 0; i < count; i++)
        assert_true(same_answer(&entries[i].answers[0], &alone));
    return self->counters;
}

static sb_engine_counters run_once(rig *self, sb_request request) {
    return run(self, (sb_engine_options){0}, request, 1);
}

TEST(test_a_close_copy_of_any_architecture_saves_most_steps) {
    for (sb_arch arch = 0; arch < SB_DECODER_ARCH_COUNT; arch++) {
        rig *self = rig_create_with_draft(arch);
        sb_engine_counters greedy = run_once(self, varied(self, PROMPT, ANSWER));
        assert_int_equal(greedy.steps + greedy.draft_tokens_accepted, ANSWER);
        bool rows_are_dear = sb_model_describe(self->model)->experts;
        if (greedy.draft_model_tokens_accepted < (rows_are_dear ? 1 : ANSWER / 2))
            fail_msg("%s: %u accepted", sb_arch_name(arch),
                     (unsigned)greedy.draft_model_tokens_accepted);

        /* Nor does a pass for one sequence make the draft model read another again. */
        sb_trial_entry pair[] = {{.request = varied(self, PROMPT, ANSWER)},
                                 {.request = varied(self, PROMPT / 2, ANSWER)}};
        rig_run(self, (sb_engine_options){.no_prefix_cache = true}, pair, 2);
        assert_true(self->counters.draft_model_rows < 3 * (2 * ANSWER));
        rig_free(self);
    }
}

TEST(test_sampled_guesses_use_the_random_numbers_of_their_choice) {
    rig *self = *state;
    sb_request request = varied(self, PROMPT, ANSWER);
    request.sampling.temperature = 1;
    request.sampling.top_k = 4;
    request.sampling.seed = 7;
    request.first_choice = 3;
    assert_true(run_once(self, request).draft_model_tokens_accepted > ANSWER * 2 / 3);
}

/* Biases rank the tokens and a penalty strikes out each that was used, so the answer counts up. */
TEST(test_guesses_heed_penalties_for_earlier_guesses_and_none_is_computed_twice) {
    rig *self = *state;
    sb_logit_bias biases[ANSWER];
    for (int i = 0; i < ANSWER; i++)
        biases[i] = (sb_logit_bias){i, 100 * (float)(ANSWER - i)};
    sb_request request = rig_request(self, 0, 1, ANSWER);
    request.sampling.biases = biases;
    request.sampling.bias_count = ANSWER;
    request.sampling.repetition_penalty = 1e6f;
    sb_engine_counters counters = run_once(self, request);
    assert_int_equal(counters.draft_model_tokens_rejected, 0);
    assert_true(counters.draft_model_tokens_accepted > ANSWER * 3 / 4);
    assert_true(counters.draft_model_rows <= ANSWER);
}

/* A constraint that counts up, and fails if it is asked twice about one token. */
typedef struct {
    uint32_t questions, tokens, mask[SB_SMALL_TOKEN_COUNT / 32 + 1];
} counting;

static sb_status start_counting(void *context, void **state) {
    (void)context;
    *state = calloc(1, sizeof(counting));
    return *state ? SB_OK : SB_ERR_NOMEM;
}

static sb_status allow_next_number(void *state, const uint32_t **mask) {
    counting *self = state;
    *mask = memset(self->mask, 0, sizeof self->mask);
    self->mask[self->tokens / 32] = 1u << self->tokens % 32;
    return self->questions++ == self->tokens ? SB_OK : SB_ERR_LIMIT;
}

static sb_status accept_number(void *state, sb_token token) {
    ((counting *)state)->tokens = (uint32_t)token + 1;
    return SB_OK;
}

TEST(test_a_constraint_masks_the_first_guess_and_is_asked_no_more_often) {
    rig *self = *state;
    sb_request request = rig_request(self, 0, PROMPT, ANSWER);
    request.constraint =
        (sb_constraint){NULL, start_counting, allow_next_number, accept_number, free, NULL};
    sb_engine_counters counters = run(self, (sb_engine_options){.speculate = 1}, request, 1);
    assert_int_equal(counters.draft_model_tokens_rejected, 0);
    assert_int_equal(counters.draft_model_tokens_accepted, ANSWER / 2 - 1);
}

TEST(test_no_draft_is_longer_than_asked) {
    rig *self = *state;
    sb_engine_counters counters =
        run(self, (sb_engine_options){.speculate = 1}, varied(self, PROMPT, ANSWER), 1);
    assert_in_range(counters.steps, ANSWER / 2, ANSWER * 2 / 3);
}

TEST(test_a_useless_model_gets_only_a_trial_now_and_then) {
    rig *self = *state;
    rig_set_draft(self, self->config, RIG_SEED + 1);
    sb_engine_counters first = run_once(self, varied(self, 800, ANSWER));
    assert_in_range(first.draft_model_tokens_rejected, 1, 12);
    assert_in_range(first.draft_model_rows, 1, 200); /* it is spared most of the prompt */
    sb_engine_counters later = run(self, (sb_engine_options){0}, varied(self, PROMPT, ANSWER), 4);
    assert_in_range(later.draft_model_tokens_rejected, 12, 40);
}

TEST(test_a_large_batch_carries_no_guesses_that_would_slow_it) {
    rig *self = *state;
    static sb_trial_entry entries[30];
    for (size_t i = 0; i < SB_COUNT(entries); i++)
        entries[i] = (sb_trial_entry){.request = varied(self, 2, 30)};
    rig_run(self, (sb_engine_options){.no_prefix_cache = true}, entries, SB_COUNT(entries));
    assert_int_equal(self->counters.draft_model_rows, 0);
}

TEST(test_the_draft_model_has_a_prefix_cache_of_its_own) {
    rig *self = *state;
    enum { LONG = 90, COPIES = 4 };
    sb_request request = varied(self, LONG, 60);
    uint64_t cached = run(self, (sb_engine_options){0}, request, COPIES).draft_model_rows;
    uint64_t anew =
        run(self, (sb_engine_options){.no_prefix_cache = true}, request, COPIES).draft_model_rows;
    assert_true(cached + (COPIES - 1) * (LONG - 10) < anew);
}

TEST(test_a_long_prompt_is_read_in_full_once_the_model_has_shown_its_worth) {
    rig *self = *state;
    sb_request request = varied(self, 400, 500);
    request.sampling.temperature = 1e4f; /* so that the end of the prompt is enough to guess by */
    sb_engine_counters counters = run(self, (sb_engine_options){.prefill_chunk = 100}, request, 1);
    assert_true(counters.draft_model_rows > 400 + counters.draft_model_tokens_accepted);
}

TEST(test_a_draft_model_with_a_shorter_context_reads_the_end_of_the_text) {
    rig *self = *state;
    for (uint32_t context = 1; context < 100; context += 49) {
        sb_config config = self->config;
        config.max_context = context;
        rig_set_draft(self, config, RIG_SEED);
        assert_true(run_once(self, varied(self, 120, 300)).draft_model_rows > 0);
    }
}

TEST(test_rows_that_are_padded_to_another_size_work) {
    rig *self = *state;
    /* Each side leads to ids that the other lacks. */
    static const sb_logit_bias last = {SB_SMALL_VOCABULARY - 1, 3};
    for (int padding = -3; padding < 200; padding += 100) {
        sb_config config = self->config;
        config.vocabulary_size += (uint32_t)padding;
        rig_set_draft(self, config, RIG_SEED);
        sb_request request = varied(self, PROMPT, ANSWER);
        request.sampling.biases = &last;
        request.sampling.bias_count = 1;
        assert_true(run_once(self, request).draft_model_tokens_accepted > ANSWER / 3);
    }
}

TEST(test_a_draft_model_never_guesses_an_id_that_it_could_not_read) {
    rig *self = *state;
    sb_config config = self->config;
    config.vocabulary_size--;
    rig_set_draft(self, config, RIG_SEED);
    sb_request request = rig_request(self, 0, PROMPT, 10);
    request.sampling.biases = &(sb_logit_bias){SB_SMALL_VOCABULARY - 1, 1000};
    request.sampling.bias_count = 1;
    sb_engine_counters counters = run_once(self, request);
    assert_true(counters.draft_model_rows > 0 && !counters.draft_model_tokens_accepted);
}

static sb_status try_engine(rig *self, sb_engine_options options, sb_error *error) {
    sb_engine *engine;
    options.compute = self->compute;
    options.draft = self->draft;
    sb_status status =
        sb_engine_create(self->model, &self->small.vocabulary, &options, &engine, error);
    sb_engine_free(engine);
    return status;
}

TEST(test_another_vocabulary_is_refused_but_other_reserved_tokens_are_not) {
    rig *self = *state;
    sb_error error;
    sb_small_vocabulary other;
    sb_engine_options options = {.draft_vocabulary = sb_small_vocabulary_init(&other)};
    other.bytes[other.offsets[SB_SMALL_TOKEN_TOOL] + 1] = 'c';
    other.vocabulary.count--;
    assert_ok(try_engine(self, options, &error));
    other.bytes['a'] = 'b';
    assert_fails(try_engine(self, options, &error), SB_ERR_ARGUMENT, "vocabulary: its token 97 ");

    assert_fails(try_engine(self, (sb_engine_options){.speculate = SB_NO_SPECULATION}, &error),
                 SB_ERR_ARGUMENT, "speculate turns drafts off");
    sb_config config = self->config;
    config.vocabulary_size = 2000;
    rig_set_draft(self, config, RIG_SEED);
    assert_fails(try_engine(self, (sb_engine_options){0}, &error), SB_ERR_ARGUMENT,
                 "vocabulary: 2000 tokens");
}

TEST(test_a_draft_model_counts_in_the_memory_budget_and_not_in_the_fingerprint) {
    rig *self = *state;
    sb_engine *with = rig_engine(self, (sb_engine_options){.max_batch = 1 << 16});
    sb_engine *without =
        rig_engine(self, (sb_engine_options){.max_batch = 1 << 16, .speculate = SB_NO_SPECULATION});
    const sb_engine_info *a = sb_engine_describe(with), *b = sb_engine_describe(without);
    assert_string_equal(a->fingerprint, b->fingerprint);
    assert_true(a->options.kv_tokens < b->options.kv_tokens);
    sb_engine_free(with);
    sb_engine_free(without);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, create_rig, free_rig)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_close_copy_of_any_architecture_saves_most_steps),
        WITH_RIG(test_sampled_guesses_use_the_random_numbers_of_their_choice),
        WITH_RIG(test_guesses_heed_penalties_for_earlier_guesses_and_none_is_computed_twice),
        WITH_RIG(test_a_constraint_masks_the_first_guess_and_is_asked_no_more_often),
        WITH_RIG(test_a_draft_model_never_guesses_an_id_that_it_could_not_read),
        WITH_RIG(test_no_draft_is_longer_than_asked),
        WITH_RIG(test_a_useless_model_gets_only_a_trial_now_and_then),
        WITH_RIG(test_a_large_batch_carries_no_guesses_that_would_slow_it),
        WITH_RIG(test_the_draft_model_has_a_prefix_cache_of_its_own),
        WITH_RIG(test_a_long_prompt_is_read_in_full_once_the_model_has_shown_its_worth),
        WITH_RIG(test_a_draft_model_with_a_shorter_context_reads_the_end_of_the_text),
        WITH_RIG(test_rows_that_are_padded_to_another_size_work),
        WITH_RIG(test_another_vocabulary_is_refused_but_other_reserved_tokens_are_not),
        WITH_RIG(test_a_draft_model_counts_in_the_memory_budget_and_not_in_the_fingerprint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
