/* The engine under many threads, which is worth running under TSan, and without memory. */
#include "base/random.h"
#include "support/engines.h"

#include <pthread.h>
#include <stdatomic.h>

enum { CLIENTS = 8, ROUNDS = 15, VARIANTS = 6 };

typedef struct {
    sb_engine *engine;
    bool has_thread;
    sb_trial_entry alone[VARIANTS];
    atomic_uint next_client, completed, cancelled, wrong;
} shop;

/* It lives on its client's stack, so a sanitizer sees a call that comes after sb_job_free(). */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t rung;
} doorbell;

static void ring(void *context) {
    doorbell *bell = context;
    pthread_mutex_lock(&bell->mutex);
    pthread_cond_signal(&bell->rung);
    pthread_mutex_unlock(&bell->mutex);
}

static bool poll_when_rung(sb_job *job, doorbell *bell, sb_event *event) {
    pthread_mutex_lock(&bell->mutex);
    while (!sb_job_poll(job, event))
        pthread_cond_wait(&bell->rung, &bell->mutex);
    pthread_mutex_unlock(&bell->mutex);
    return true;
}

static void visit(shop *self, uint64_t *random) {
    const sb_trial_entry *alone = &self->alone[sb_random_below(random, VARIANTS)];
    doorbell bell = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    sb_request request = alone->request;
    request.wake = ring;
    request.wake_context = &bell;
    sb_job *job;
    if (sb_engine_submit(self->engine, &request, &job, NULL) != SB_OK) {
        self->wrong++;
        return;
    }
    bool polls = self->has_thread && sb_random_below(random, 2);
    uint32_t cancel_at = sb_random_below(random, 8) ? sb_random_below(random, 100) : 0;
    uint32_t leave_at = sb_random_below(random, 100);
    sb_event event;
    for (uint32_t seen = 0, finished = 0; finished < request.choices && seen != leave_at; seen++) {
        if (seen == cancel_at)
            sb_job_cancel(job);
        self->wrong += !(polls ? poll_when_rung(job, &bell, &event) : sb_job_wait(job, &event));
        const sb_answer *expected = &alone->answers[event.choice];
        if (event.kind == SB_EVENT_TOKEN) {
            self->wrong += event.token != expected->tokens[event.position - request.prompt_count];
        } else if (event.reason == SB_FINISH_CANCELLED) {
            self->cancelled++;
        } else {
            self->completed++;
            self->wrong += !sb_digest_equal(event.digest, expected->digest);
        }
        finished += event.kind == SB_EVENT_FINISH;
        self->wrong += sb_engine_read_counters(self->engine).requests_waiting > CLIENTS * 4;
    }
    sb_job_free(job);
    pthread_cond_destroy(&bell.rung);
    pthread_mutex_destroy(&bell.mutex);
}

static void *run_client(void *argument) {
    shop *self = argument;
    uint64_t random = self->next_client++;
    for (size_t i = 0; i < ROUNDS; i++)
        visit(self, &random);
    return NULL;
}

static size_t serve_clients(rig *owner, bool has_thread) {
    sb_error error;
    shop self = {.has_thread = has_thread};
    for (uint32_t i = 0; i < VARIANTS; i++) {
        self.alone[i].request = rig_request(owner, i % RIG_TEXTS, 10 + 9 * i, 24);
        self.alone[i].request.sampling.temperature = (float)(i % 2);
        self.alone[i].request.choices = 1 + i % 2;
        make_repetitive(&self.alone[i].request);
    }
    rig_run(owner, sb_trial_alone(owner->compute), self.alone, VARIANTS);
    owner->compute.threads = 2;
    self.engine = rig_engine(owner, (sb_engine_options){.prefill_chunk = 16, .kv_tokens = 256});
    if (has_thread)
        assert_ok(sb_engine_start(self.engine, &error));
    pthread_t clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        require(pthread_create(&clients[i], NULL, run_client, &self) == 0);
    for (size_t i = 0; i < CLIENTS; i++)
        pthread_join(clients[i], NULL);
    sb_engine_counters counters = sb_engine_read_counters(self.engine);
    assert_true(counters.batch_sequences_max > 1);
    assert_int_equal(counters.draft_tokens_accepted && counters.draft_tokens_rejected,
                     owner->speculate != SB_NO_SPECULATION);
    assert_true(self.completed > 0 && self.cancelled > 0);
    sb_engine_free(self.engine);
    return self.wrong;
}

static size_t clients_of_the_engines_thread(rig *owner) {
    return serve_clients(owner, true);
}

static size_t clients_that_step(rig *owner) {
    return serve_clients(owner, false);
}

TEST(test_many_threads_submit_cancel_and_leave_while_the_engine_runs) {
    assert_invariant(SB_ARCH_LLAMA, SB_TYPE_BF16, clients_of_the_engines_thread);
}

TEST(test_many_threads_that_wait_take_turns_to_step) {
    assert_invariant(SB_ARCH_LLAMA, SB_TYPE_BF16, clients_that_step);
}

/* A constraint that holds the step up until the test lets it go. */
static sb_status wait_at_gate(void *context, void **state) {
    pthread_barrier_wait(context);
    pthread_barrier_wait(context);
    *state = NULL;
    return SB_ERR_CANCELLED;
}

static sb_status allow_all(void *state, const uint32_t **mask) {
    (void)state;
    *mask = NULL;
    return SB_OK;
}

static sb_status accept_all(void *state, sb_token token) {
    (void)state, (void)token;
    return SB_OK;
}

TEST(test_no_thread_waits_for_a_step) {
    sb_error error;
    rig *owner = rig_create(SB_ARCH_LLAMA, SB_TYPE_BF16, SB_NUMERICS_1);
    sb_engine *engine = rig_engine(owner, (sb_engine_options){0});
    assert_ok(sb_engine_start(engine, &error));
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, 2);
    sb_request plain = rig_request(owner, 0, 5, 5), held = plain;
    held.constraint = (sb_constraint){&gate, wait_at_gate, allow_all, accept_all, sb_free, NULL};
    sb_job *stuck, *other;
    assert_ok(sb_engine_submit(engine, &held, &stuck, &error));
    pthread_barrier_wait(&gate);

    sb_event event;
    assert_ok(sb_engine_submit(engine, &plain, &other, &error));
    assert_false(sb_job_poll(stuck, &event));
    assert_int_equal(sb_engine_read_counters(engine).requests_running, 1);
    sb_job_cancel(stuck);
    sb_job_free(stuck);

    pthread_barrier_wait(&gate);
    assert_int_equal(wait_for_finish(other).reason, SB_FINISH_LENGTH);
    sb_job_free(other);
    sb_engine_free(engine);
    pthread_barrier_destroy(&gate);
    rig_free(owner);
}

/* Every choice must end, with the right digest or for lack of memory. Returns how many did which.
 */
static uint32_t count_right_answers(sb_engine *engine, const sb_trial_entry *alone) {
    sb_error error;
    sb_job *job;
    if (sb_engine_submit(engine, &alone->request, &job, &error) != SB_OK) {
        assert_int_equal(error.status, SB_ERR_NOMEM);
        return 0;
    }
    uint32_t right = 0;
    for (uint32_t i = 0; i < alone->request.choices; i++) {
        sb_event finish = wait_for_finish(job);
        if (finish.error)
            assert_int_equal(finish.error->status, SB_ERR_NOMEM);
        else
            assert_true(sb_digest_equal(finish.digest, alone->answers[finish.choice].digest));
        right += !finish.error;
    }
    sb_job_free(job);
    return right;
}

static void fail_each_allocation(rig *owner) {
    sb_trial_entry alone = {.request = rig_request(owner, 0, 34, 12)};
    sb_request *request = &alone.request;
    request->choices = 2;
    request->logprobs = request->prompt_logprobs = 2;
    request->score_from = 30;
    request->sampling.temperature = 1;
    request->sampling.biases = &(sb_logit_bias){5, 1000}; /* it loops, and so is drafted */
    request->stop_strings = &(sb_string){"never", 5};
    request->reasoning = request->calls = (sb_markers){{"<", 1}, {">", 1}};
    request->proposed = request->shown_tokens = &(sb_token){7};
    request->sampling.bias_count = request->stop_string_count = 1;
    request->proposed_count = request->shown_token_count = 1;
    rig_run(owner, sb_trial_alone(owner->compute), &alone, 1);

    for (int lasting = 0; lasting <= 1; lasting++) {
        long successes = 0;
        for (bool failed = true; failed; successes++) {
            sb_error error;
            sb_engine *engine;
            sb_engine_options options = {.compute = owner->compute, .draft = owner->draft};
            fail_allocation_after(successes, lasting);
            if (sb_engine_create(owner->model, &owner->small.vocabulary, &options, &engine, &error))
                assert_int_equal(error.status, SB_ERR_NOMEM);
            else
                count_right_answers(engine, &alone);
            failed = restore_allocation();
            if (engine) {
                assert_int_equal(count_right_answers(engine, &alone), 2);
                sb_engine_counters counters = sb_engine_read_counters(engine);
                assert_int_equal(counters.kv_bytes_in_use, 0);
                assert_true(counters.draft_tokens_accepted > 0);
                assert_int_equal(counters.draft_model_tokens_accepted > 0, owner->draft != NULL);
            }
            sb_engine_free(engine);
        }
        assert_true(successes > 50);
    }
    rig_free(owner);
}

TEST(test_any_allocation_may_fail_without_a_leak_a_wrong_answer_or_a_broken_engine) {
    fail_each_allocation(rig_create(SB_ARCH_QWEN3_MOE, SB_TYPE_BF16, SB_NUMERICS_1));
    fail_each_allocation(rig_create_with_draft(SB_ARCH_GEMMA3));
    fail_each_allocation(rig_create_with_draft(SB_ARCH_QWEN3_5));
    fail_each_allocation(rig_create(SB_ARCH_QWEN4_EXP, SB_TYPE_BF16, SB_NUMERICS_1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_many_threads_submit_cancel_and_leave_while_the_engine_runs),
        cmocka_unit_test(test_many_threads_that_wait_take_turns_to_step),
        cmocka_unit_test(test_no_thread_waits_for_a_step),
        cmocka_unit_test(
            test_any_allocation_may_fail_without_a_leak_a_wrong_answer_or_a_broken_engine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
