/* Sliding windows and recurrent states in the scheduler, with no model. */
#include "engine/page_table.h"
#include "engine/states.h"
#include "support/world.h"

enum { ALL = MOST_TOKENS, SNAPSHOTS = 48 };

static uint32_t below(uint64_t *random, uint32_t limit) {
    return sb_random_below(random, limit);
}

static void start_random_world(uint64_t *random, uint32_t pages, bool windows, bool states) {
    uint32_t max_batch = 1 + below(random, 8),
             chunk = 1 + below(random, below(random, 8) ? 300 : 4);
    start_world(pages, below(random, 4) ? UINT32_MAX : 1, max_batch, chunk);
    if (windows) {
        uint32_t window = 1 + below(random, 100), least = sb_window_pages(window, chunk);
        add_windows(window, SB_MIN(least + below(random, 12), pages), below(random, 20));
    }
    if (states) /* with fewer slots than places, it is as if memory had run out */
        add_states(1 + below(random, max_batch + 12), below(random, 12));
    world.scheduler.no_prefix_cache = !below(random, 6);
    world.most_drafts = below(random, 2) ? 1 + below(random, 40) : 0;
    world.drafts_in_a_second_pass = !below(random, 3);
}

static void add_random_actor(uint64_t *random, uint32_t pages) {
    uint32_t length = 1 + below(random, pages * PAGE);
    uint32_t answer = 1 + below(random, SB_MIN(length, 150)), prompt = length + 1 - answer;
    actor *self = add_actor(prompt, answer, below(random, 2 * length));
    self->sequence.returns_to = below(random, 3) ? 0 : prompt - 1;
    if (!below(random, 8))
        self->sequence.logits_from = below(random, prompt);
    if (!below(random, 4)) {
        uint32_t right = below(random, answer);
        propose(self, right, below(random, answer - right));
    }
}

static void run_random_loads(bool windows, bool states) {
    uint64_t preemptions = 0, hits = 0, drafts = 0, restored = 0;
    for (uint64_t seed = 0; seed < 150; seed++) {
        uint64_t random = seed;
        uint32_t pages = 2 + below(&random, 20);
        start_random_world(&random, pages, windows, states);
        sb_group groups[3] = {0};
        while (world.actor_count < 24) {
            uint32_t group = below(&random, 6);
            world.group = group < SB_COUNT(groups) ? &groups[group] : NULL;
            add_random_actor(&random, pages);
            for (uint32_t steps = below(&random, 30); steps > 0; steps--) {
                world.idle = &actors[below(&random, MOST_SEQUENCES / 2)];
                step();
            }
            actor *victim = &actors[below(&random, (uint32_t)world.actor_count)];
            if (victim->sequence.list && !below(&random, 4))
                finish(victim);
        }
        world.idle = NULL;
        end_world();
        preemptions += world.scheduler.preemptions;
        hits += world.scheduler.hit_tokens;
        restored += world.scheduler.snapshots_restored;
        drafts += world.drafts;
    }
    assert_true(preemptions > 100 && hits > 10000 && drafts > 10000);
    assert_true(states ? restored > 1000 : !restored);
}

TEST(test_random_loads_read_back_their_own_windows) {
    run_random_loads(true, false);
}

TEST(test_random_loads_go_on_from_their_own_states) {
    run_random_loads(false, true);
}

TEST(test_random_loads_with_both) {
    run_random_loads(true, true);
}

/* Runs it alone, and returns how many of the shared tokens it computed again. */
static uint32_t computed_again(uint32_t prompt, uint32_t answer, uint32_t shared) {
    actor *self = add_actor(prompt, answer, shared);
    run_to_the_end();
    return SB_MIN(shared, prompt) - self->sequence.hit_tokens;
}

TEST(test_a_long_text_holds_one_window_and_one_chunk) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 64);
    add_windows(100, MOST_PAGES, 0);
    computed_again(5000, 300, 0);
    assert_int_equal(world.most_held[SB_KV_PAGES], sb_pages_for(5299));
    assert_in_range(sb_pages_touched(world.scheduler.pools[SB_KV_WINDOWS]), 6, 7);
    end_world();
}

TEST(test_a_hit_needs_the_window_before_it_and_no_more) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 64);
    add_windows(100, MOST_PAGES, 20);
    computed_again(2000, 1, ALL);
    assert_int_equal(computed_again(2010, 1, 1901), 0);
    assert_int_equal(computed_again(1010, 1, 1001), 1001);
    assert_int_equal(computed_again(1010, 1, 999), 0);
    end_world();
}

TEST(test_a_long_answer_leaves_the_window_of_its_prompt_cached) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 64);
    add_windows(100, MOST_PAGES, 14);
    computed_again(500, 2000, ALL);
    assert_int_equal(computed_again(520, 1, 497), 0);
    assert_int_equal(computed_again(2520, 1, 2499), 0);
    end_world();
}

TEST(test_long_documents_leave_the_window_of_their_shared_start_cached) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 64);
    add_windows(100, MOST_PAGES, 14);
    computed_again(2000, 1, 500);
    computed_again(2000, 1, 500); /* which shows where they part */
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(computed_again(2000, 20, 500), 0);
    end_world();
}

static void start_recurrent_world(uint32_t max_batch, uint32_t chunk) {
    start_world(MOST_PAGES, UINT32_MAX, max_batch, chunk);
    add_states(max_batch + SNAPSHOTS, SNAPSHOTS);
}

TEST(test_the_second_request_repeats_under_300_shared_tokens_and_the_third_next_to_none) {
    static const uint32_t chunks[] = {100, 512, 4096}, own_lengths[] = {1, 40, 700, 5000};
    for (uint32_t shared = 2000; shared < 2400; shared += 37) {
        start_recurrent_world(1, chunks[shared % SB_COUNT(chunks)]);
        computed_again(shared + own_lengths[shared % SB_COUNT(own_lengths)], 5, shared);
        assert_in_range(computed_again(shared + 50, 5, shared), 0, 271);
        assert_in_range(computed_again(shared + 50, 5, shared), 0, 15);
        end_world();
    }
}

TEST(test_a_chat_goes_on_from_its_last_answer_or_from_just_before_it) {
    start_recurrent_world(1, 512);
    computed_again(20000, 600, ALL);
    assert_int_equal(computed_again(20700, 1, 20599), 0);
    assert_int_equal(computed_again(20100, 1, 19996), 12); /* the template rewrote the answer */
    assert_in_range(computed_again(15000, 1, 14000), 0, 14000 / 4);
    end_world();
}

TEST(test_the_many_turns_of_a_chat_leave_its_system_prompt_cached) {
    start_recurrent_world(1, 512);
    for (uint32_t turn = 0; turn < 70; turn++) {
        uint32_t prompt = 2050 + 60 * turn, again = computed_again(prompt, 30, prompt - 3);
        assert_int_equal(again, turn ? 60 + 13 : prompt - 3);
    }
    assert_in_range(computed_again(2100, 1, 2000), 0, 255);
    end_world();
}

TEST(test_prompts_that_arrive_together_share_one_state) {
    for (uint32_t chunk = 30; chunk < 2000; chunk *= 3) {
        start_recurrent_world(16, chunk);
        for (uint32_t i = 0; i < 8; i++)
            add_actor(1020 - i, 1, 1000);
        end_world();
        uint32_t least = 1000 + 20 + 19 + 18 + 17 + 16 + 15 + 14 + 13;
        assert_in_range(world.rows, least, least + 7 * (SB_WORTH_A_SNAPSHOT - 1));
        assert_int_equal(world.scheduler.snapshots_restored, 7);
    }
}

TEST(test_choices_and_wrong_proposals_return_to_the_prompts_last_row) {
    start_world(MOST_PAGES, 0, 4, 512);
    add_states(12, 8);
    world.scheduler.no_prefix_cache = true;
    actor *first = add_actor(300, 20, 300);
    first->sequence.returns_to = 299;
    propose(first, 4, 6);
    take_steps(1);
    for (size_t i = 0; i < 10; i++)
        add_actor(300, 20, 300);
    end_world();
    assert_int_equal(world.rows, 310 + 11 * 20);
}

TEST(test_neither_drafts_nor_giving_way_make_a_sequence_compute_a_token_twice) {
    start_world(MOST_PAGES, UINT32_MAX, 12, 512);
    add_states(100, UINT32_MAX);
    sb_group groups[3] = {0};
    for (size_t i = 0; i < 60; i++) {
        world.group = &groups[i / 20];
        add_actor(5, 30, 0);
        take_steps(i % 20 == 19 ? 4 : 0);
    }
    run_to_the_end();
    assert_true(world.scheduler.preemptions > 0);
    assert_int_equal(world.rows, 60 * (5 + 29));

    uint64_t restored = world.scheduler.snapshots_restored;
    world.most_drafts = 8;
    assert_int_equal(steps_until_done(add_actor(1, 51, 0)), 12);
    assert_int_equal(world.scheduler.snapshots_restored, restored);
    end_world();
}

TEST(test_a_search_finds_the_longest_page_that_starts_the_text) {
    enum { COUNT = 100, LONGEST = 9 };
    static struct {
        sb_token tokens[LONGEST];
        uint32_t count;
    } stored[COUNT], text;
    sb_pages *pages = backed_pages(COUNT, UINT32_MAX);
    for (uint64_t random = 1, round = 0; round < 3000; round++) {
        text.count = 1 + below(&random, LONGEST);
        for (size_t i = 0; i < LONGEST; i++)
            text.tokens[i] = (sb_token)below(&random, 3);
        uint32_t longest = 0;
        for (size_t i = 0; i < COUNT; i++) {
            if (stored[i].count <= text.count &&
                !memcmp(stored[i].tokens, text.tokens, stored[i].count * sizeof(sb_token)))
                longest = SB_MAX(longest, stored[i].count);
        }
        sb_page_match match = sb_pages_find_within(pages, (sb_place){0}, text.tokens, text.count);
        assert_int_equal(match.count, longest);
        if (longest)
            assert_memory_equal(stored[match.page].tokens, text.tokens, longest * sizeof(sb_token));
        uint32_t page = sb_pages_take(pages);
        sb_pages_record(pages, page, (sb_place){0}, text.tokens, text.count);
        sb_pages_release(pages, page);
        stored[page] = text;
    }
    sb_pages_free(pages);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_loads_read_back_their_own_windows),
        cmocka_unit_test(test_random_loads_go_on_from_their_own_states),
        cmocka_unit_test(test_random_loads_with_both),
        cmocka_unit_test(test_a_long_text_holds_one_window_and_one_chunk),
        cmocka_unit_test(test_a_hit_needs_the_window_before_it_and_no_more),
        cmocka_unit_test(test_a_long_answer_leaves_the_window_of_its_prompt_cached),
        cmocka_unit_test(test_long_documents_leave_the_window_of_their_shared_start_cached),
        cmocka_unit_test(
            test_the_second_request_repeats_under_300_shared_tokens_and_the_third_next_to_none),
        cmocka_unit_test(test_a_chat_goes_on_from_its_last_answer_or_from_just_before_it),
        cmocka_unit_test(test_the_many_turns_of_a_chat_leave_its_system_prompt_cached),
        cmocka_unit_test(test_prompts_that_arrive_together_share_one_state),
        cmocka_unit_test(test_choices_and_wrong_proposals_return_to_the_prompts_last_row),
        cmocka_unit_test(test_neither_drafts_nor_giving_way_make_a_sequence_compute_a_token_twice),
        cmocka_unit_test(test_a_search_finds_the_longest_page_that_starts_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
