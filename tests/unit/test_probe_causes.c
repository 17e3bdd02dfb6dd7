/* The probe's verdicts on simulated servers, many times over. */
#include "support/testing.h"

#include "base/alloc.h"
#include "base/random.h"
#include "base/util.h"
#include "measure/probe/causes.h"

enum { TRIALS = 12, TOKENS = 6, RUNS = 200 };

/* Each is the chance of a flip at a token, under that condition. */
typedef struct {
    double always, cold, loaded, sampled;
    double evicted;                  /* the chance that a loaded request finds the cache cold */
    double jitter, jitter_if_loaded; /* of logprobs; without the first there are none */
    bool cache_changes_text, ignores_seed, backend_changes_text;
    uint32_t backends, round_robin;
} server;

static double uniform(uint64_t *random) {
    return (double)(sb_random_next(random) >> 11) * 0x1p-53;
}

static void simulate(const server *s, size_t number, size_t slot, uint64_t *random,
                     endpoint_answer *out) {
    static const char *const fingerprints[] = {"a", "b", "c"};
    bool loaded = slot >= SLOT_LOADED, sampled = slot >= SLOT_SEEDED && !loaded;
    bool cold =
        slot == SLOT_COLD || slot == SLOT_RETURNING || (loaded && uniform(random) < s->evicted);
    size_t backend =
        s->round_robin ? number % s->round_robin : sb_random_below(random, s->backends);
    double chance = s->always + cold * s->cold + loaded * s->loaded + sampled * s->sampled;
    if (sampled && s->ignores_seed)
        chance = 0.5;

    char *text = sb_arena_alloc(&out->memory, 2 * TOKENS + 1, 1);
    out->tokens = sb_alloc_zeroed(TOKENS, sizeof *out->tokens);
    require(text && out->tokens);
    for (size_t i = 0; i < TOKENS; i++) {
        bool flips = uniform(random) < (slot == SLOT_OTHER_SEED ? 0.5 : chance);
        flips ^= (i == 3 && cold && s->cache_changes_text) ||
                 (i == 4 && backend && s->backend_changes_text);
        text[2 * i] = ' ';
        text[2 * i + 1] = flips ? 'y' : 'x';
        double jitter = (s->jitter + loaded * s->jitter_if_loaded) * uniform(random);
        out->tokens[i].chosen = (token_candidate){{text + 2 * i, 2}, -jitter};
    }
    out->token_count = s->jitter > 0 ? TOKENS : 0;
    out->output = (sb_string){text, 2 * TOKENS};
    out->fingerprint = fingerprints[backend];
    out->model = "";
}

static probe_trials simulate_trials(const server *s, size_t count, uint64_t *random) {
    probe_trials trials = {.prompts = json_pack("[{}, {}, {}, {}]"), .load = 16, .count = count};
    size_t size = probe_trial_size(&trials);
    trials.answers = sb_alloc_zeroed(count * size, sizeof *trials.answers);
    require(trials.answers);
    for (size_t i = 0; i < count * size; i++)
        simulate(s, i, i % size, random, &trials.answers[i]);
    return trials;
}

static void release(probe_trials *trials) {
    json_decref((json_t *)trials->prompts);
    probe_trials_free(trials);
}

enum {
    LOAD = 1 << CAUSE_LOAD,
    CACHE = 1 << CAUSE_CACHE,
    SEED = 1 << CAUSE_SEED,
    BACKEND = 1 << CAUSE_BACKEND,
    UNEXPLAINED = 1 << CAUSE_UNEXPLAINED,
};

/* Returns the share of runs that named all that was planted. At most 2% may name anything else. */
static double power(server s, unsigned planted, int runs) {
    uint64_t random = 1;
    int found = 0, wrong = 0;
    for (int run = 0; run < runs; run++) {
        probe_trials trials = simulate_trials(&s, TRIALS, &random);
        probe_findings findings;
        sb_error error;
        assert_ok(probe_find_causes(&trials, &findings, &error));
        unsigned named = 0;
        for (probe_cause cause = 0; cause < CAUSE_COUNT; cause++)
            named |= (unsigned)(findings.of[cause].verdict == VERDICT_NAMED) << cause;
        found += (named & planted) == planted;
        wrong += (named & ~planted) != 0;
        release(&trials);
    }
    if (50 * wrong > runs)
        fail_msg("%d of %d runs named a cause that is not there", wrong, runs);
    return (double)found / runs;
}

TEST(test_noise_alone_is_not_blamed_on_anything_however_rare_or_common) {
    assert_true(power((server){.always = 0.002}, UNEXPLAINED, RUNS) > 0.3);
    assert_true(power((server){.always = 0.01}, UNEXPLAINED, RUNS) > 0.9);
    assert_true(power((server){.always = 0.2}, UNEXPLAINED, RUNS) == 1);
    assert_true(power((server){.jitter = 0.01}, UNEXPLAINED, RUNS) == 1);
}

TEST(test_fingerprints_that_change_nothing_are_no_cause) {
    assert_true(power((server){.backends = 3}, 0, 10) == 1);
    assert_true(power((server){.always = 0.05, .backends = 2}, UNEXPLAINED, RUNS) == 1);
    assert_true(power((server){.cache_changes_text = true, .round_robin = 3}, CACHE, 1) == 1);
    assert_true(power((server){.loaded = 0.2, .backends = 2}, LOAD, 20) == 1);
}

TEST(test_a_fault_that_strikes_only_sometimes_is_still_named) {
    assert_true(power((server){.loaded = 0.05}, LOAD, 20) >= 0.9);
    assert_true(power((server){.cold = 0.1}, CACHE, 20) >= 0.9);
}

TEST(test_load_that_only_evicts_prompts_is_a_fault_of_the_cache) {
    assert_true(power((server){.cache_changes_text = true, .evicted = 0.7}, CACHE, 5) == 1);
}

TEST(test_a_second_backend_is_one_fault_though_it_shows_under_every_condition) {
    for (uint32_t count = 2; count <= 3; count++) {
        server s = {.backend_changes_text = true, .backends = count};
        assert_true(power(s, BACKEND, 3) == 1);
        s.round_robin = count;
        assert_true(power(s, BACKEND, 1) == 1);
    }
}

TEST(test_noise_that_sampling_magnifies_is_not_an_ignored_seed) {
    assert_true(power((server){.always = 0.02, .sampled = 0.06}, UNEXPLAINED, RUNS / 4) == 1);
}

TEST(test_a_second_fault_shows_through_the_first) {
    assert_true(power((server){.always = 0.02, .ignores_seed = true}, UNEXPLAINED | SEED, 20) >=
                0.8);
    assert_true(power((server){.jitter = 0.01, .jitter_if_loaded = 0.02}, UNEXPLAINED | LOAD, 3) ==
                1);
    assert_true(power((server){.cache_changes_text = true, .loaded = 0.2}, CACHE | LOAD, 3) == 1);
}

static json_t *report_on(const probe_trials *trials) {
    probe_findings findings;
    if (probe_find_causes(trials, &findings, NULL) != SB_OK)
        return NULL;
    return probe_report(trials, &findings, (endpoint_facts){"url", "model", .raw = true});
}

TEST(test_a_report_is_whole_or_absent_when_any_allocation_fails) {
    uint64_t random = 1;
    probe_trials trials = simulate_trials(&(server){.always = 0.1, .jitter = 0.1}, 1, &random);
    json_t *whole = report_on(&trials);
    bool failed = true;
    for (long successes = 0; failed; successes++) {
        fail_allocation_after(successes, false);
        json_t *report = report_on(&trials);
        failed = restore_allocation();
        assert_true(report ? json_equal(report, whole) : failed);
        json_decref(report);
    }
    json_decref(whole);
    release(&trials);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_noise_alone_is_not_blamed_on_anything_however_rare_or_common),
        cmocka_unit_test(test_fingerprints_that_change_nothing_are_no_cause),
        cmocka_unit_test(test_a_fault_that_strikes_only_sometimes_is_still_named),
        cmocka_unit_test(test_load_that_only_evicts_prompts_is_a_fault_of_the_cache),
        cmocka_unit_test(test_a_second_backend_is_one_fault_though_it_shows_under_every_condition),
        cmocka_unit_test(test_noise_that_sampling_magnifies_is_not_an_ignored_seed),
        cmocka_unit_test(test_a_second_fault_shows_through_the_first),
        cmocka_unit_test(test_a_report_is_whole_or_absent_when_any_allocation_fails),
    };
#ifdef SB_SANITIZED /* the rest repeat the same code on more data */
    cmocka_set_test_filter("*allocation*");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
