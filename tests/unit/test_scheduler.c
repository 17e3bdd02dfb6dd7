/* The scheduler and the page allocator, with no model. */
#include "support/world.h"

TEST(test_random_loads_read_back_their_own_keys_and_all_finish) {
    uint64_t preemptions = 0, hits = 0, drafts = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed;
        uint32_t pages = 2 + sb_random_below(&random, 12);
        uint32_t max_batch = 1 + sb_random_below(&random, 12);
        start_world(pages, seed % 3 ? UINT32_MAX : 1, max_batch,
                    1 + sb_random_below(&random, seed % 2 ? 4 : 200));
        world.most_drafts = seed % 5 < 2 ? 40 : 0;
        sb_group groups[3] = {0};
        while (world.actor_count < MOST_SEQUENCES / 2) {
            uint32_t group = sb_random_below(&random, 1 + seed % 7);
            world.group = group < SB_COUNT(groups) && seed % 4 ? &groups[group] : NULL;
            uint32_t length = 1 + sb_random_below(&random, pages * PAGE);
            uint32_t prompt = 1 + sb_random_below(&random, length);
            add_actor(prompt, length - prompt + 1, sb_random_below(&random, 2 * length));
            for (uint32_t steps = sb_random_below(&random, 30); steps > 0; steps--)
                step();
            actor *victim = &actors[sb_random_below(&random, (uint32_t)world.actor_count)];
            if (victim->sequence.list && sb_random_below(&random, 4) == 0)
                finish(victim);
        }
        end_world();
        preemptions += world.scheduler.preemptions;
        hits += world.scheduler.hit_tokens;
        drafts += world.drafts;
    }
    assert_true(preemptions > 100 && hits > 10000 && drafts > 10000);
}

TEST(test_a_long_prompt_stalls_neither_decoding_nor_a_short_prompt) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 64);
    actor *decoding = add_actor(1, 100, 0);
    actor *long_one = add_actor(2000, 1, 0);
    step();
    actor *short_one = add_actor(30, 1, 0);
    step();
    assert_true(short_one->done);
    assert_int_equal(decoding->sequence.computed, 2);
    assert_int_equal(long_one->sequence.computed, 2 * 64 - 30);
    end_world();
}

TEST(test_a_stream_of_short_prompts_does_not_starve_a_long_one) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 64);
    actor *long_one = add_actor(320, 1, 0);
    for (size_t i = 0; i < 10; i++) {
        add_actor(64, 1, 0);
        step();
    }
    assert_true(long_one->done);
    end_world();
}

static void add_group(sb_group *group, size_t count, uint32_t prompt, uint32_t answer) {
    world.group = group;
    for (size_t i = 0; i < count; i++)
        add_actor(prompt, answer, 0);
    world.group = NULL;
}

TEST(test_groups_share_the_batch_evenly_and_one_alone_fills_it) {
    start_world(MOST_PAGES, UINT32_MAX, 12, 512);
    sb_group groups[3] = {0};
    for (uint32_t count = 1; count <= 3; count++) {
        add_group(&groups[count - 1], 20, 5, 30);
        take_steps(1);
        uint64_t preemptions = world.scheduler.preemptions;
        take_steps(3);
        assert_int_equal(world.scheduler.preemptions, preemptions);
        for (uint32_t i = 0; i < count; i++)
            assert_int_equal(groups[i].running, 12 / count);
    }
    end_world();
    assert_int_equal(world.rows, 60 * (5 + 29)); /* those that gave way lost no work */
}

TEST(test_a_newcomer_runs_unhindered_beside_a_group_that_fills_the_pool) {
    for (size_t head_start = 1; head_start < 200; head_start += 13) {
        start_world(16, UINT32_MAX, 64, 512);
        sb_group group = {0};
        add_group(&group, 40, 20, 100);
        take_steps(head_start);
        assert_int_equal(steps_until_done(add_actor(70, 50, 0)), 50);
        end_world();
    }
}

TEST(test_a_prompt_does_not_wait_for_the_many_shorter_ones_of_a_group) {
    start_world(MOST_PAGES, UINT32_MAX, 64, 64);
    sb_group group = {0};
    add_group(&group, 60, 90, 1);
    take_steps(1);
    assert_in_range(steps_until_done(add_actor(96, 1, 0)), 1, 3);
    end_world();
}

TEST(test_a_group_hands_on_the_only_place_after_its_turn) {
    start_world(MOST_PAGES, UINT32_MAX, 1, 64);
    sb_group group = {0};
    add_group(&group, 60, 5, 1);
    assert_int_equal(steps_until_done(add_actor(5, 1, 0)), 9);
    end_world();
}

TEST(test_a_short_prompt_borrows_the_pages_that_a_long_one_has_yet_to_reach) {
    start_world(60, UINT32_MAX, 8, 64);
    actor *long_one = add_actor(60 * PAGE, 1, 0);
    take_steps(1);
    assert_int_equal(steps_until_done(add_actor(10, 3, 0)), 3);
    actor *lasting = add_actor(10, 500, 0);
    assert_in_range(steps_until_done(long_one), 1, 30);
    assert_false(lasting->done);
    end_world();
}

TEST(test_small_ones_pass_a_prompt_that_waits_for_pages_but_not_for_ever) {
    start_world(20, UINT32_MAX, 8, 512);
    add_actor(10 * PAGE, 10, 0);
    actor *large = add_actor(20 * PAGE, 1, 0);
    take_steps(1);
    assert_int_equal(steps_until_done(add_actor(10, 1, 0)), 1);
    /* These overlap, so the pool would never be empty. */
    while (!large->done) {
        require(world.actor_count < 30);
        add_actor(10, 6, 0);
        take_steps(2);
    }
    end_world();
}

TEST(test_choices_run_together_while_a_prompt_waits_for_which_they_could_not_make_room) {
    start_world(20, UINT32_MAX, 8, 512);
    sb_group group = {0};
    world.group = &group;
    for (size_t i = 0; i < 60; i++) {
        add_actor(12 * PAGE + 1, 10, 12 * PAGE);
        take_steps(i == 0);
    }
    world.group = NULL;
    actor *large = add_actor(12 * PAGE, 1, 0);
    take_steps(1);
    assert_int_equal(group.running, 8);
    assert_int_equal(world.scheduler.preemptions, 0);
    assert_in_range(steps_until_done(large), 10, 30);
    end_world();
}

TEST(test_sequences_take_turns_in_the_backed_pages_and_one_that_outgrows_them_is_named) {
    start_world(1, UINT32_MAX, 8, 512);
    sb_pages_free(world.scheduler.pools[SB_KV_PAGES]);
    world.scheduler.pools[SB_KV_PAGES] = sb_pages_create(100, UINT32_MAX);
    require(world.scheduler.pools[SB_KV_PAGES] &&
            sb_pages_back(world.scheduler.pools[SB_KV_PAGES], 3));
    world.most_drafts = 40;
    for (size_t i = 0; i < 4; i++)
        add_actor(10, 80, 0);
    run_to_the_end();
    actor *large = add_actor(4 * PAGE, 1, 0);
    assert_ptr_equal(sb_scheduler_plan(&world.scheduler), &large->sequence);
    require(sb_pages_back(world.scheduler.pools[SB_KV_PAGES],
                          sb_scheduler_units_wanted(&world.scheduler, SB_KV_PAGES)));
    end_world();
}

TEST(test_prompts_that_arrive_together_compute_their_common_start_once) {
    start_world(MOST_PAGES, UINT32_MAX, 16, 256);
    for (uint32_t i = 0; i < 8; i++)
        add_actor(1020 - i, 1, 1000);
    end_world();
    assert_int_equal(world.rows, 1000 + 20 + 19 + 18 + 17 + 16 + 15 + 14 + 13);
}

TEST(test_drafts_leave_the_pages_that_others_will_need) {
    start_world(5, UINT32_MAX, 8, 8);
    actor *decoding = add_actor(1, 100, 0);
    add_actor(2 * PAGE, 1, 0);
    sb_scheduler_plan(&world.scheduler);
    /* Each holds one. The prompt lacks another, and one more is kept for growth. */
    uint32_t spare = sb_scheduler_spare_pages(&world.scheduler);
    assert_int_equal(spare, 1);
    assert_int_equal(sb_scheduler_add_rows(&world.scheduler, &decoding->sequence, 99, &spare),
                     2 * PAGE - 1);
    assert_int_equal(spare, 0);
    decoding->sequence.rows = 1;
    sb_scheduler_commit(&world.scheduler, &decoding->sequence);
    assert_int_equal(sb_pages_held(world.scheduler.pools[SB_KV_PAGES]), 2);
    sb_pages_free(world.scheduler.pools[SB_KV_PAGES]);
}

TEST(test_a_hit_covers_generated_tokens_and_stops_before_the_logits_that_are_needed) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 512);
    add_actor(10, 91, MOST_TOKENS);
    run_to_the_end();
    actor *longer = add_actor(150, 1, MOST_TOKENS);
    actor *repeated = add_actor(64, 1, MOST_TOKENS);
    actor *diverging = add_actor(90, 1, 45);
    actor *scored = add_actor(90, 1, MOST_TOKENS);
    scored->sequence.logits_from = 7;
    step();
    assert_int_equal(longer->sequence.hit_tokens, 100);
    assert_int_equal(repeated->sequence.hit_tokens, 63);
    assert_int_equal(diverging->sequence.hit_tokens, 45);
    assert_int_equal(scored->sequence.hit_tokens, 7);
    end_world();
}

TEST(test_scopes_share_nothing) {
    start_world(MOST_PAGES, UINT32_MAX, 8, 512);
    add_actor(100, 1, MOST_TOKENS);
    run_to_the_end();
    add_actor(100, 1, MOST_TOKENS)->sequence.scope =
        sb_pages_new_scope(world.scheduler.pools[SB_KV_PAGES]);
    add_actor(100, 1, MOST_TOKENS)->sequence.scope.scope.high = 1;
    add_actor(100, 1, MOST_TOKENS)->sequence.scope.scope.low = 1;
    run_to_the_end();
    assert_int_equal(world.rows, 400);
    add_actor(100, 1, MOST_TOKENS)->sequence.scope.scope.low = 1;
    end_world();
    assert_int_equal(world.rows, 401);
}

static uint32_t cache_one_token(sb_pages *pages, sb_token token) {
    uint32_t page = sb_pages_take(pages);
    sb_pages_record(pages, page, (sb_place){0}, &token, 1);
    sb_pages_release(pages, page);
    return page;
}

TEST(test_pages_come_from_the_empty_then_the_untouched_then_the_least_recently_used) {
    sb_pages *pages = backed_pages(4, UINT32_MAX);
    uint32_t first = cache_one_token(pages, 1), second = cache_one_token(pages, 2);
    sb_pages_hold(pages, first);
    sb_pages_release(pages, first);
    uint32_t empty = sb_pages_take(pages);
    sb_pages_release(pages, empty);
    assert_int_equal(sb_pages_take(pages), empty);
    assert_int_equal(sb_pages_take(pages), 3);
    assert_int_equal(sb_pages_take(pages), second);
    assert_int_equal(sb_pages_find(pages, (sb_place){0}, &(sb_token){2}, 1).count, 0);
    assert_int_equal(sb_pages_find(pages, (sb_place){0}, &(sb_token){1}, 1).page, first);
    assert_int_equal(sb_pages_take(pages), first);
    assert_int_equal(sb_pages_take(pages), SB_NO_PAGE);
    sb_pages_free(pages);
}

TEST(test_idle_pages_past_their_limit_are_recycled_before_new_memory_is_touched) {
    sb_pages *pages = backed_pages(1000, 5);
    for (sb_token token = 0; token < 500; token++)
        assert_in_range(cache_one_token(pages, token), 0, 5);
    sb_pages_free(pages);
}

static uint32_t common_start(const sb_token *a, const sb_token *b, uint32_t limit) {
    uint32_t same = 0;
    while (same < limit && a[same] == b[same])
        same++;
    return same;
}

TEST(test_a_search_finds_the_longest_match_among_many_pages_that_start_alike) {
    enum { COUNT = 200 };
    static struct {
        sb_place place;
        sb_token tokens[PAGE];
        uint32_t count;
    } stored[COUNT], text;
    sb_pages *pages = backed_pages(COUNT, UINT32_MAX);
    for (uint64_t random = 1, round = 0; round < 3000; round++) {
        text.place = (sb_place){{.low = sb_random_below(&random, 2)}, sb_random_below(&random, 2)};
        text.count = 1 + sb_random_below(&random, PAGE);
        for (size_t i = 0; i < PAGE; i++)
            text.tokens[i] = sb_random_below(&random, 6) == 0;
        uint32_t longest = 0;
        for (size_t i = 0; i < COUNT; i++) {
            uint32_t limit = sb_place_compare(stored[i].place, text.place) ? 0 : stored[i].count;
            uint32_t same = common_start(stored[i].tokens, text.tokens, SB_MIN(limit, text.count));
            longest = SB_MAX(longest, same);
        }
        sb_page_match match = sb_pages_find(pages, text.place, text.tokens, text.count);
        assert_int_equal(match.count, longest);
        if (longest)
            assert_memory_equal(stored[match.page].tokens, text.tokens, longest * sizeof(sb_token));
        uint32_t page = sb_pages_take(pages);
        sb_pages_record(pages, page, text.place, text.tokens, text.count);
        sb_pages_release(pages, page);
        stored[page] = text;
    }
    sb_pages_free(pages);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_loads_read_back_their_own_keys_and_all_finish),
        cmocka_unit_test(test_a_long_prompt_stalls_neither_decoding_nor_a_short_prompt),
        cmocka_unit_test(test_a_stream_of_short_prompts_does_not_starve_a_long_one),
        cmocka_unit_test(test_groups_share_the_batch_evenly_and_one_alone_fills_it),
        cmocka_unit_test(test_a_newcomer_runs_unhindered_beside_a_group_that_fills_the_pool),
        cmocka_unit_test(test_a_prompt_does_not_wait_for_the_many_shorter_ones_of_a_group),
        cmocka_unit_test(test_a_group_hands_on_the_only_place_after_its_turn),
        cmocka_unit_test(test_a_short_prompt_borrows_the_pages_that_a_long_one_has_yet_to_reach),
        cmocka_unit_test(test_small_ones_pass_a_prompt_that_waits_for_pages_but_not_for_ever),
        cmocka_unit_test(
            test_choices_run_together_while_a_prompt_waits_for_which_they_could_not_make_room),
        cmocka_unit_test(
            test_sequences_take_turns_in_the_backed_pages_and_one_that_outgrows_them_is_named),
        cmocka_unit_test(test_prompts_that_arrive_together_compute_their_common_start_once),
        cmocka_unit_test(test_drafts_leave_the_pages_that_others_will_need),
        cmocka_unit_test(
            test_a_hit_covers_generated_tokens_and_stops_before_the_logits_that_are_needed),
        cmocka_unit_test(test_scopes_share_nothing),
        cmocka_unit_test(
            test_pages_come_from_the_empty_then_the_untouched_then_the_least_recently_used),
        cmocka_unit_test(
            test_idle_pages_past_their_limit_are_recycled_before_new_memory_is_touched),
        cmocka_unit_test(test_a_search_finds_the_longest_match_among_many_pages_that_start_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
