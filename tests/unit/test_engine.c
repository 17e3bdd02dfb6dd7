/* What a request gets: its endings, events, digest and fingerprint. */
#include "support/engines.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static rig *bench;

static int create_rig(void **state) {
    (void)state;
    bench = rig_create(SB_ARCH_LLAMA, SB_TYPE_BF16, SB_NUMERICS_1);
    return 0;
}

static int free_rig(void **state) {
    (void)state;
    rig_free(bench);
    return 0;
}

typedef struct {
    char text[1024];
    sb_event finish;
    sb_error error;
} reply;

static reply ask_with(sb_engine_options options, sb_request request) {
    reply result = {0};
    sb_engine *engine = rig_engine(bench, options);
    sb_job *job = submit_request(engine, request);
    for (sb_event event; sb_job_wait(job, &event);) {
        strncat(result.text, event.text.bytes, event.text.length);
        result.finish = event;
        if (event.error)
            result.error = *event.error;
    }
    assert_int_equal(result.finish.kind, SB_EVENT_FINISH);
    assert_int_equal(sb_engine_read_counters(engine).kv_tokens_in_use, 0);
    sb_job_free(job);
    sb_engine_free(engine);
    return result;
}

static reply ask(sb_request request) {
    return ask_with((sb_engine_options){0}, request);
}

static void assert_reply(reply got, const char *text, sb_finish_reason reason, uint32_t tokens) {
    assert_string_equal(got.text, text);
    assert_int_equal(got.finish.reason, reason);
    assert_int_equal(got.finish.generated_tokens, tokens);
}

/* A constraint that dictates the answer. Past the end of its script, it sets no mask. */
typedef struct {
    const sb_token *tokens;
    size_t count, accepted;
    uint32_t mask[SB_SMALL_TOKEN_COUNT / 32 + 1];
    int states, releases;
} script;

static sb_status start_script(void *context, void **state) {
    script *self = *state = context;
    self->accepted = 0;
    self->states++;
    return SB_OK;
}

static sb_status allow_next(void *state, const uint32_t **mask) {
    script *self = state;
    *mask = NULL;
    if (self->accepted >= self->count)
        return SB_OK;
    sb_token token = self->tokens[self->accepted];
    if (token < 0)
        return SB_ERR_LIMIT;
    *mask = memset(self->mask, 0, sizeof self->mask);
    self->mask[token / 32] = 1u << token % 32;
    return SB_OK;
}

static sb_status accept_next(void *state, sb_token token) {
    (void)token;
    ((script *)state)->accepted++;
    return SB_OK;
}

static void finish_script(void *state) {
    ((script *)state)->states--;
}

static void release_script(void *context) {
    ((script *)context)->releases++;
}

static sb_request scripted(script *self) {
    sb_request request = rig_request(bench, 0, 5, (uint32_t)self->count);
    request.ignore_end_tokens = false;
    request.constraint =
        (sb_constraint){self, start_script, allow_next, accept_next, finish_script, release_script};
    return request;
}

#define SCRIPT(...)                                                                                \
    {                                                                                              \
        .tokens = (const sb_token[]){__VA_ARGS__},                                                 \
        .count = SB_COUNT(((const sb_token[]){__VA_ARGS__}))                                       \
    }

TEST(test_end_tokens_and_stop_tokens_end_an_answer_and_stay_out_of_its_text) {
    script lines = SCRIPT('a', SB_SMALL_TOKEN_TOOL, 'b', SB_SMALL_TOKEN_END, 'c');
    sb_request request = scripted(&lines);
    assert_reply(ask(request), "ab", SB_FINISH_END_TOKEN, 4);
    request.shown_tokens = &lines.tokens[1];
    request.shown_token_count = 1;
    assert_reply(ask(request), "a<tool>b", SB_FINISH_END_TOKEN, 4);
    request.skip_special_tokens = false;
    request.ignore_end_tokens = true;
    assert_reply(ask(request), "a<tool>b<end>c", SB_FINISH_LENGTH, 5);

    request.stop_tokens = (const sb_token[]){'z', 'b'};
    request.stop_token_count = 2;
    assert_reply(ask(request), "a<tool>", SB_FINISH_STOP_TOKEN, 3);
    assert_int_equal(ask(request).finish.stop_index, 1);
    request.include_stop_string = true;
    assert_reply(ask(request), "a<tool>b", SB_FINISH_STOP_TOKEN, 3);
    assert_int_equal(lines.states, 0);
    assert_int_equal(lines.releases, 6);
}

TEST(test_a_stop_string_may_span_tokens_and_end_inside_one) {
    script lines =
        SCRIPT('x', SB_SMALL_TOKEN_EURO_START, SB_SMALL_TOKEN_EURO_END, SB_SMALL_TOKEN_STOP, 'y');
    sb_request request = scripted(&lines);
    request.stop_strings = (const sb_string[]){{"yz", 2}, {"€!st", 6}};
    request.stop_string_count = 2;
    assert_reply(ask(request), "x1", SB_FINISH_STOP_STRING, 4);
    assert_int_equal(ask(request).finish.stop_index, 1);
    request.include_stop_string = true;
    assert_reply(ask(request), "x1€!st", SB_FINISH_STOP_STRING, 4);
    request.min_tokens = 4;
    assert_reply(ask(request), "x1€!stopy", SB_FINISH_LENGTH, 5);
    request.min_tokens = 0;
    request.max_tokens = 2;
    assert_reply(ask(request), "x1\uFFFD", SB_FINISH_LENGTH, 2);
}

TEST(test_min_tokens_withholds_the_end_token) {
    sb_request request = rig_request(bench, 0, 5, 10);
    request.ignore_end_tokens = false;
    request.sampling.biases = (const sb_logit_bias[]){{SB_SMALL_TOKEN_END, 100}, {'a', 50}};
    request.sampling.bias_count = 2;
    assert_reply(ask(request), "", SB_FINISH_END_TOKEN, 1);
    request.min_tokens = 3;
    assert_reply(ask(request), "aaa", SB_FINISH_END_TOKEN, 4);
}

TEST(test_a_constraint_never_allows_an_id_without_text) {
    script lines = {0};
    sb_request request = scripted(&lines);
    request.max_tokens = 2;
    request.sampling.biases = (const sb_logit_bias[]){
        {SB_SMALL_VOCABULARY - 1, 100}, {SB_SMALL_TOKEN_EMPTY, 100}, {'a', 50}};
    request.sampling.bias_count = 3;
    assert_reply(ask(request), "aa", SB_FINISH_LENGTH, 2);
    request.constraint = (sb_constraint){0};
    assert_reply(ask(request), "", SB_FINISH_LENGTH, 2);
}

TEST(test_a_stop_string_in_what_never_became_reasoning_counts_at_the_end) {
    script lines = SCRIPT('\n', '<', '\n', '>', 'a', '\n', 'b');
    sb_request request = scripted(&lines);
    request.stop_strings = (const sb_string[]){{"z", 1}, {"\n", 1}};
    request.stop_string_count = 2;
    request.reasoning = (sb_markers){{"<", 1}, {">", 1}};
    assert_reply(ask(request), "\n<\n>a", SB_FINISH_STOP_STRING, 6);
    request.max_tokens = 1;
    reply got = ask(request);
    assert_reply(got, "", SB_FINISH_STOP_STRING, 1);
    assert_int_equal(got.finish.stop_index, 1);
}

TEST(test_a_failing_constraint_ends_its_choice_with_an_error) {
    script lines = SCRIPT('a', -1);
    reply got = ask(scripted(&lines));
    assert_reply(got, "a", SB_FINISH_ERROR, 1);
    assert_int_equal(got.error.status, SB_ERR_LIMIT);
    assert_true(lines.states == 0 && lines.releases == 1);
}

TEST(test_the_context_ends_an_answer_but_a_small_pool_only_fails_it) {
    sb_request request = rig_request(bench, 0, 30, SB_UNLIMITED);
    reply got = ask_with((sb_engine_options){.context = 65, .kv_tokens = 64}, request);
    assert_int_equal(got.finish.reason, SB_FINISH_LENGTH);
    assert_int_equal(got.finish.generated_tokens, 35);
    got = ask_with((sb_engine_options){.context = 66, .kv_tokens = 64}, request);
    assert_int_equal(got.finish.reason, SB_FINISH_ERROR);
    assert_int_equal(got.error.status, SB_ERR_OUTGROWN);
    assert_non_null(strstr(got.error.message, "kv_tokens is 64"));
}

TEST(test_an_imposed_answer_has_the_digest_that_it_had_when_it_was_picked) {
    sb_request request = rig_request(bench, 0, 20, 12);
    request.sampling.temperature = 1;
    sb_answer claim = rig_alone(bench, request);
    request.sampling.seed++;
    request.verify = true;
    request.proposed = claim.tokens;
    request.proposed_count = 12;
    assert_int_equal(rig_alone(bench, request).reason, SB_FINISH_MISMATCH);
    request.imposed = true;
    sb_answer imposed = rig_alone(bench, request);
    assert_true(same_answer(&imposed, &claim));
}

TEST(test_verify_says_where_an_answer_differs) {
    sb_request request = rig_request(bench, 0, 20, 12);
    request.sampling.temperature = 1;
    sb_answer alone = rig_alone(bench, request), claim = alone;
    request.verify = true;
    request.proposed = claim.tokens;
    for (request.proposed_count = 0; request.proposed_count <= 13; request.proposed_count++) {
        sb_answer checked = rig_alone(bench, request);
        assert_int_equal(bench->counters.steps, request.proposed_count > 0);
        assert_int_equal(checked.token_count, SB_MIN(request.proposed_count, 12));
        if (request.proposed_count < 12)
            assert_int_equal(checked.reason, SB_FINISH_CANCELLED);
        else
            assert_true(same_answer(&checked, &alone));
    }
    for (size_t wrong = 0; wrong < 12; wrong++) {
        claim = alone;
        claim.tokens[wrong] = !claim.tokens[wrong];
        sb_answer checked = rig_alone(bench, request);
        assert_int_equal(checked.reason, SB_FINISH_MISMATCH);
        assert_int_equal(checked.token_count, wrong + 1);
        assert_int_equal(checked.tokens[wrong], alone.tokens[wrong]);
    }
}

static unsigned char *put(unsigned char *at, const void *bytes, size_t length) {
    return (unsigned char *)memcpy(at, bytes, length) + length;
}

static unsigned char *put_hash(unsigned char *at, XXH128_hash_t hash) {
    return put(put(at, &hash.low64, 8), &hash.high64, 8);
}

static XXH128_hash_t chain_token(XXH128_hash_t history, sb_token token) {
    unsigned char bytes[20];
    put(put_hash(bytes, history), &token, 4);
    return XXH3_128bits(bytes, sizeof bytes);
}

/* The draw must fall on the token, to within what double precision can say. */
static void check_token(const sb_event *event, XXH128_hash_t history, int64_t seed) {
    double before = 0, total = 0;
    uint32_t rank = 1;
    for (sb_token id = 0; id < SB_SMALL_VOCABULARY; id++) {
        total += exp((double)event->logits[id]);
        before += id < event->token ? exp((double)event->logits[id]) : 0;
        rank += event->logits[id] > event->logits[event->token];
    }
    double share = exp((double)event->logits[event->token]) / total;
    assert_true(fabs(log(share) - (double)event->logprob) < 1e-5);
    assert_int_equal(event->rank, rank);
    assert_int_equal(event->top_count, 3);
    assert_true(rank > 3 || (event->top[rank - 1].token == event->token &&
                             event->top[rank - 1].logprob == event->logprob));
    if (event->kind == SB_EVENT_PROMPT_TOKEN)
        return;
    unsigned char bytes[28];
    put(put(put_hash(bytes, history), &event->choice, 4), &seed, 8);
    double draw = ldexp((double)XXH3_128bits(bytes, sizeof bytes).low64, -64) - before / total;
    assert_true(draw > -1e-6 && draw < share + 1e-6);
}

TEST(test_draws_logprobs_and_digests_follow_from_the_logits_as_documented) {
    enum { PROMPT = 150, ANSWER = 30 }; /* more rows than one slice of the head */
    sb_request request = rig_request(bench, 0, PROMPT, ANSWER);
    request.keep_logits = true;
    request.logprobs = request.prompt_logprobs = 3;
    request.first_choice = 6;
    request.sampling.temperature = 1;
    request.sampling.seed = -12345;
    sb_engine *engine = rig_engine(bench, (sb_engine_options){0});
    sb_job *job = submit_request(engine, request);
    unsigned char records[PROMPT + ANSWER][20];
    XXH128_hash_t history = chain_token((XXH128_hash_t){0, 0}, request.prompt[0]);
    sb_event event;
    for (uint32_t position = 1; position < PROMPT + ANSWER; position++) {
        require(sb_job_wait(job, &event));
        assert_int_equal(event.kind, position < PROMPT ? SB_EVENT_PROMPT_TOKEN : SB_EVENT_TOKEN);
        assert_int_equal(event.position, position);
        assert_true(position >= PROMPT || event.token == request.prompt[position]);
        check_token(&event, history, request.sampling.seed);
        history = chain_token(history, event.token);
        put_hash(put(records[position], &event.token, 4),
                 XXH3_128bits(event.logits, SB_SMALL_VOCABULARY * sizeof(float)));
    }
    event = wait_for_finish(job);
    XXH128_hash_t prompt = XXH3_128bits(records + 1, (PROMPT - 1) * sizeof *records);
    XXH128_hash_t answer = XXH3_128bits(records + PROMPT, ANSWER * sizeof *records);
    assert_true(sb_digest_equal(event.prompt_digest, (sb_digest){prompt.high64, prompt.low64}));
    assert_true(sb_digest_equal(event.digest, (sb_digest){answer.high64, answer.low64}));
    assert_false(sb_job_wait(job, &event));
    sb_job_free(job);
    sb_engine_free(engine);
}

TEST(test_the_prompt_is_scored_once_and_before_any_choice_speaks) {
    sb_engine *engine = rig_engine(bench, (sb_engine_options){.prefill_chunk = 7});
    for (uint32_t max_tokens = 0; max_tokens <= 2; max_tokens++) {
        sb_request request = rig_request(bench, 0, 40, max_tokens);
        request.prompt_logprobs = 0;
        request.score_from = 25;
        request.choices = 4;
        sb_job *job = submit_request(engine, request);
        uint32_t events = 0;
        for (sb_event event; sb_job_wait(job, &event); events++)
            assert_int_equal(event.kind == SB_EVENT_PROMPT_TOKEN, events < 15);
        assert_int_equal(events, 15 + 4 * (max_tokens + 1));
        sb_job_free(job);
    }
    sb_engine_free(engine);
}

TEST(test_cancelling_frees_a_running_or_a_queued_job) {
    sb_engine *engine = rig_engine(bench, (sb_engine_options){.max_batch = 1});
    sb_request request = rig_request(bench, 0, 40, 100);
    request.choices = 2;
    sb_job *running = submit_request(engine, request), *queued = submit_request(engine, request);
    assert_int_equal(sb_engine_read_counters(engine).requests_waiting, 4);
    assert_true(sb_engine_step(engine));
    sb_job_cancel(queued);
    sb_job_cancel(queued);
    assert_int_equal(wait_for_finish(queued).reason, SB_FINISH_CANCELLED);
    assert_int_equal(wait_for_finish(queued).generated_tokens, 0);
    sb_engine_counters counters = sb_engine_read_counters(engine);
    assert_true(counters.requests_running == 1 && counters.requests_waiting == 1);
    assert_int_equal(counters.kv_tokens_in_use, 64);
    sb_job_free(running);
    assert_true(sb_engine_step(engine));
    assert_int_equal(sb_engine_read_counters(engine).kv_tokens_in_use, 0);
    assert_false(sb_engine_step(engine));
    sb_job_free(queued);
    sb_engine_free(engine);
}

static bool same_fingerprint(const rig *other, sb_engine_options options) {
    sb_engine *first = rig_engine(bench, (sb_engine_options){0});
    sb_engine *second = rig_engine(other, options);
    bool same =
        !strcmp(sb_engine_describe(first)->fingerprint, sb_engine_describe(second)->fingerprint);
    sb_engine_free(first);
    sb_engine_free(second);
    return same;
}

TEST(test_the_fingerprint_follows_the_model_and_the_contract_but_not_the_machine) {
    rig *other = rig_create(SB_ARCH_LLAMA, SB_TYPE_BF16, SB_NUMERICS_DEFAULT);
    other->compute.isa = SB_ISA_SCALAR;
    other->compute.threads = 3;
    assert_true(same_fingerprint(other, (sb_engine_options){.max_batch = 3, .kv_tokens = 64}));
    other->compute.numerics = SB_NUMERICS_DRIFT;
    assert_false(same_fingerprint(other, (sb_engine_options){0}));
    other->compute.numerics = SB_NUMERICS_1;
    other->small.vocabulary.hash.low++;
    assert_false(same_fingerprint(other, (sb_engine_options){0}));
    rig_free(other);
    other = rig_create(SB_ARCH_LLAMA, SB_TYPE_F16, SB_NUMERICS_1);
    assert_false(same_fingerprint(other, (sb_engine_options){0}));
    rig_free(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_end_tokens_and_stop_tokens_end_an_answer_and_stay_out_of_its_text),
        cmocka_unit_test(test_a_stop_string_may_span_tokens_and_end_inside_one),
        cmocka_unit_test(test_min_tokens_withholds_the_end_token),
        cmocka_unit_test(test_a_constraint_never_allows_an_id_without_text),
        cmocka_unit_test(test_a_stop_string_in_what_never_became_reasoning_counts_at_the_end),
        cmocka_unit_test(test_a_failing_constraint_ends_its_choice_with_an_error),
        cmocka_unit_test(test_the_context_ends_an_answer_but_a_small_pool_only_fails_it),
        cmocka_unit_test(test_an_imposed_answer_has_the_digest_that_it_had_when_it_was_picked),
        cmocka_unit_test(test_verify_says_where_an_answer_differs),
        cmocka_unit_test(test_draws_logprobs_and_digests_follow_from_the_logits_as_documented),
        cmocka_unit_test(test_the_prompt_is_scored_once_and_before_any_choice_speaks),
        cmocka_unit_test(test_cancelling_frees_a_running_or_a_queued_job),
        cmocka_unit_test(
            test_the_fingerprint_follows_the_model_and_the_contract_but_not_the_machine),
    };
    return cmocka_run_group_tests(tests, create_rig, free_rig);
}
