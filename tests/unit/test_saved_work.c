/* Work that the engine saves without changing a bit: drafts, and prompts that are shared. */
#include "engine/drafter.h"
#include "support/engines.h"

enum { TEXT = 30000, PASSAGE = 60 };

TEST(test_a_passage_from_the_far_end_of_a_long_text_is_drafted_and_resumed_after_an_edit) {
    static sb_token tokens[TEXT + 2 * PASSAGE];
    sb_random_tokens(1, 50000, tokens, TEXT);
    sb_drafter drafter = {0};
    for (uint32_t count = 1; count <= TEXT; count += 7) /* the index grows many times */
        require(sb_drafter_follow(&drafter, tokens, count));
    memcpy(tokens + TEXT, tokens + 100, PASSAGE * sizeof *tokens);
    tokens[TEXT + PASSAGE - 1] = 50000;
    require(sb_drafter_follow(&drafter, tokens, TEXT + PASSAGE - 1));
    assert_true(sb_drafter_chance(&drafter, 0) > 0.9f);
    require(sb_drafter_follow(&drafter, tokens, TEXT + PASSAGE));
    sb_drafter_write(&drafter, tokens, PASSAGE);
    assert_memory_equal(tokens + TEXT + PASSAGE, tokens + 100 + PASSAGE, PASSAGE * sizeof *tokens);
    sb_drafter_free(&drafter);
}

TEST(test_a_draft_never_copies_from_beyond_its_own_end) {
    sb_token tokens[400];
    for (uint64_t seed = 0; seed < 40; seed++) {
        sb_random_tokens(seed, 2 + (uint32_t)seed, tokens, SB_COUNT(tokens));
        sb_drafter drafter = {0};
        for (uint32_t count = 1; count <= SB_COUNT(tokens); count++) {
            require(sb_drafter_follow(&drafter, tokens, count));
            assert_true(!drafter.matched || drafter.source < count);
        }
        sb_drafter_free(&drafter);
    }
}

/* Its answer is "aaa...". */
static sb_request looping(const rig *self, size_t text, uint32_t max_tokens) {
    static const sb_logit_bias letter = {'a', 1000};
    sb_request request = rig_request(self, text, 10, max_tokens);
    request.sampling.biases = &letter;
    request.sampling.bias_count = 1;
    return request;
}

static sb_engine_counters run_copies(rig *self, sb_engine_options options, sb_request request,
                                     size_t count) {
    static sb_trial_entry entries[64];
    for (size_t i = 0; i < count; i++)
        entries[i] = (sb_trial_entry){.request = request};
    rig_run(self, options, entries, count);
    return self->counters;
}

static int create_rig(void **state) {
    *state = rig_create(SB_ARCH_LLAMA, SB_TYPE_BF16, SB_NUMERICS_1);
    return 0;
}

static int free_rig(void **state) {
    rig_free(*state);
    return 0;
}

TEST(test_each_accepted_draft_saves_a_step_and_none_is_longer_than_asked) {
    rig *self = *state;
    for (int32_t most = 1; most <= SB_MAX_SPECULATION; most *= 4) {
        sb_engine_options options = {.speculate = most, .max_batch = 1, .prefill_chunk = 10};
        sb_engine_counters run = run_copies(self, options, looping(self, 0, 200), 1);
        assert_int_equal(run.steps + run.draft_tokens_accepted, 200);
        assert_int_equal(run.draft_tokens_rejected, 0);
        assert_in_range(run.steps, 200 / (most + 1), 200 / (most + 1) + 20);
    }
}

TEST(test_drafting_backs_off_when_it_misses) {
    rig *self = *state;
    static const sb_logit_bias letters[] = {{'a', 1e4f}, {'b', 1e4f}, {'c', 1e4f}, {'d', 1e4f},
                                            {'e', 1e4f}, {'f', 1e4f}, {'g', 1e4f}, {'h', 1e4f}};
    sb_request dice = rig_request(self, 0, 10, 600);
    dice.sampling.temperature = 100;
    dice.sampling.biases = letters;
    dice.sampling.bias_count = SB_COUNT(letters);
    /* Nearly every step has a match of two or three tokens, which goes on one time in eight. */
    assert_in_range(run_copies(self, (sb_engine_options){0}, dice, 1).draft_tokens_rejected, 1, 90);
}

TEST(test_a_full_batch_carries_no_drafts) {
    rig *self = *state;
    sb_engine_options options = {.no_prefix_cache = true, .prefill_chunk = 1024};
    assert_true(run_copies(self, options, looping(self, 0, 24), 4).draft_tokens_accepted > 0);
    sb_engine_counters full = run_copies(self, options, looping(self, 0, 24), 64);
    assert_int_equal(full.draft_tokens_accepted + full.draft_tokens_rejected, 0);
}

TEST(test_drafts_stop_at_the_end_of_the_context_and_of_the_pool) {
    rig *self = *state;
    sb_request request = looping(self, 0, SB_UNLIMITED);
    sb_engine_counters run =
        run_copies(self, (sb_engine_options){.context = 65, .kv_tokens = 64}, request, 1);
    assert_true(run.draft_tokens_accepted > 30);
    assert_int_equal(run.generated_tokens, 55);
    assert_int_equal(run.computed_rows, 64);
}

/* A constraint that allows lines of a's, each one longer than the last. */
typedef struct {
    uint32_t line, column;
    uint32_t mask[SB_SMALL_TOKEN_COUNT / 32 + 1];
} staircase;

static sb_status start_stairs(void *context, void **state) {
    (void)context;
    *state = calloc(1, sizeof(staircase));
    return *state ? SB_OK : SB_ERR_NOMEM;
}

static sb_status allow_stair(void *state, const uint32_t **mask) {
    staircase *self = state;
    unsigned token = self->column < 8 + self->line ? 'a' : '\n';
    *mask = memset(self->mask, 0, sizeof self->mask);
    self->mask[token / 32] = 1u << token % 32;
    return SB_OK;
}

static sb_status accept_stair(void *state, sb_token token) {
    staircase *self = state;
    self->line += token == '\n';
    self->column = token == '\n' ? 0 : self->column + 1;
    return SB_OK;
}

static size_t drafts_under_every_rule(rig *self) {
    enum { KINDS = 5, LENGTH = 90 }; /* past the sliding windows */
    sb_trial_entry alone[KINDS];
    for (size_t i = 0; i < KINDS; i++) {
        alone[i] = (sb_trial_entry){.request = looping(self, i % RIG_TEXTS, LENGTH)};
        alone[i].request.logprobs = 2;
    }
    alone[0].request.constraint =
        (sb_constraint){NULL, start_stairs, allow_stair, accept_stair, free, NULL};
    alone[1].request.stop_strings = &(sb_string){"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", 31};
    alone[1].request.stop_string_count = 1;
    for (size_t i = 2; i < KINDS; i++)
        make_repetitive(&alone[i].request);
    alone[2].request.sampling.frequency_penalty = 0.1f;
    alone[3].request.sampling.temperature = alone[4].request.sampling.temperature = 0.7f;
    alone[3].request.processed_logprobs = true;
    alone[4].request.choices = 3;
    rig_run(self, sb_trial_alone(self->compute), alone, KINDS);
    assert_int_equal(alone[1].answers[0].reason, SB_FINISH_STOP_STRING);

    /* Three at once in a small pool, so that they preempt each other, and one that finds them. */
    size_t differing = 0;
    for (size_t i = 0; i < KINDS; i++) {
        sb_trial_entry entries[4] = {alone[i], alone[i], alone[(i + 1) % KINDS], alone[i]};
        const size_t origins[] = {i, i, (i + 1) % KINDS, i};
        entries[1].arrival_step = entries[2].arrival_step = 20;
        entries[3].arrival_step = 1000;
        rig_run(self, (sb_engine_options){.kv_tokens = 160}, entries, 4);
        for (size_t j = 0; j < 4; j++)
            for (size_t k = 0; k < entries[j].request.choices; k++)
                differing += !same_answer(&entries[j].answers[k], &alone[origins[j]].answers[k]);
        const sb_engine_counters *run = &self->counters;
        assert_true(run->prefix_cache_hit_tokens > 0 && (run->preemptions > 0 || i < 3));
        if (self->draft)
            assert_true(run->draft_model_tokens_accepted > 0);
        else
            assert_int_equal(run->draft_tokens_accepted && run->draft_tokens_rejected,
                             self->speculate != SB_NO_SPECULATION);
    }
    return differing;
}

TEST(test_drafts_change_nothing_under_constraints_stop_strings_penalties_and_sampling) {
    assert_invariant(SB_ARCH_GEMMA3, SB_TYPE_BF16, drafts_under_every_rule);
    assert_invariant_with_draft(SB_ARCH_GEMMA3, drafts_under_every_rule);
}

/* Each choice computes its prompt's last row for itself, since it needs the logits. */
TEST(test_choices_compute_their_prompt_once_wherever_it_ends_in_its_page) {
    rig *self = *state;
    static const uint32_t lengths[] = {2, 20, 32, 33, 50, 64};
    for (size_t i = 0; i < 4 * SB_COUNT(lengths); i++) {
        uint32_t length = lengths[i / 4], answer = i % 2 ? 1 : 3;
        sb_request request = rig_request(self, 0, length, answer);
        request.choices = 8;
        request.sampling.temperature = 1;
        sb_engine_options options = {
            .max_batch = 3, .no_prefix_cache = i % 4 < 2, .speculate = SB_NO_SPECULATION};
        assert_int_equal(run_copies(self, options, request, 1).computed_rows,
                         length - 1 + 8 * answer);
    }
}

static size_t simultaneous_requests(rig *self) {
    enum { COUNT = 6, OWN = 5, LONGEST = 100 };
    static const uint32_t prefixes[] = {4, 25, 64, 70, LONGEST};
    sb_token prompts[COUNT][LONGEST + OWN];
    size_t differing = 0;
    for (size_t p = 0; p < SB_COUNT(prefixes); p++) {
        sb_trial_entry entries[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            memcpy(prompts[i], self->texts[0], sizeof prompts[i]);
            prompts[i][prefixes[p]] = (sb_token)i;
            entries[i] = (sb_trial_entry){.request = rig_request(self, 0, prefixes[p] + OWN, 1)};
            entries[i].request.prompt = prompts[i];
        }
        rig_run(self, (sb_engine_options){.prefill_chunk = p % 2 ? 512 : 40}, entries, COUNT);
        assert_int_equal(self->counters.computed_rows, prefixes[p] + COUNT * OWN);
        assert_int_equal(self->counters.prefix_cache_hit_tokens, (COUNT - 1) * prefixes[p]);
        sb_answer alone = rig_alone(self, entries[COUNT - 1].request);
        differing += !same_answer(&entries[COUNT - 1].answers[0], &alone);
    }
    return differing;
}

TEST(test_simultaneous_requests_compute_their_common_prefix_once) {
    assert_invariant(SB_ARCH_LLAMA, SB_TYPE_BF16, simultaneous_requests);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            test_a_passage_from_the_far_end_of_a_long_text_is_drafted_and_resumed_after_an_edit),
        cmocka_unit_test(test_a_draft_never_copies_from_beyond_its_own_end),
        cmocka_unit_test(test_each_accepted_draft_saves_a_step_and_none_is_longer_than_asked),
        cmocka_unit_test(test_drafting_backs_off_when_it_misses),
        cmocka_unit_test(test_a_full_batch_carries_no_drafts),
        cmocka_unit_test(test_drafts_stop_at_the_end_of_the_context_and_of_the_pool),
        cmocka_unit_test(
            test_drafts_change_nothing_under_constraints_stop_strings_penalties_and_sampling),
        cmocka_unit_test(test_choices_compute_their_prompt_once_wherever_it_ends_in_its_page),
        cmocka_unit_test(test_simultaneous_requests_compute_their_common_prefix_once),
    };
    return cmocka_run_group_tests(tests, create_rig, free_rig);
}
