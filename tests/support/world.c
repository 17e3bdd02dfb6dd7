#include "support/world.h"

scheduler_world world;
actor actors[MOST_SEQUENCES];

static struct {
    uint64_t units[SB_KV_KINDS][MOST_PAGES][PAGE]; /* a state is the first value of its slot */
    sb_token journal[MOST_TOKENS];
} memory;

static void copy(void *context, sb_kv_kind kind, uint32_t to, uint32_t from) {
    (void)context;
    assert_int_not_equal(to, from);
    memcpy(memory.units[kind][to], memory.units[kind][from], sizeof memory.units[kind][to]);
}

sb_pages *backed_pages(uint32_t count, uint32_t idle_limit) {
    sb_pages *pages = sb_pages_create(count, idle_limit);
    require(pages && count <= MOST_PAGES && sb_pages_back(pages, count));
    return pages;
}

static void add_pool(sb_kv_kind kind, uint32_t count, uint32_t idle_limit) {
    world.scheduler.pools[kind] = backed_pages(count, idle_limit);
    memset(memory.units[kind], 0xff, count * sizeof memory.units[kind][0]);
}

void start_world(uint32_t pages, uint32_t idle_limit, uint32_t max_batch, uint32_t chunk) {
    world = (scheduler_world){
        .scheduler = {.max_batch = max_batch, .prefill_chunk = chunk, .copy = copy}};
    add_pool(SB_KV_PAGES, pages, idle_limit);
}

void add_windows(uint32_t window, uint32_t pages, uint32_t idle_limit) {
    world.scheduler.window = window;
    add_pool(SB_KV_WINDOWS, pages, idle_limit);
}

void add_states(uint32_t slots, uint32_t idle_limit) {
    add_pool(SB_KV_STATES, slots, idle_limit);
}

actor *add_actor(uint32_t prompt, uint32_t answer, uint32_t shared) {
    actor *self = &actors[world.actor_count++];
    for (uint32_t i = 0; i < prompt + answer; i++)
        self->tokens[i] = i < shared ? 0 : (sb_token)world.actor_count;
    self->final_count = prompt + answer - 1;
    self->own_group = (sb_group){0};
    self->wrong_from = 0;
    self->done = false;
    self->sequence = (sb_sequence){
        .tokens = self->tokens,
        .count = prompt,
        .logits_from = prompt - 1,
        .prompt_count = prompt,
        .group = world.group ? world.group : &self->own_group,
        .tables = {{.pages = self->pages[SB_KV_PAGES]}, {.pages = self->pages[SB_KV_WINDOWS]}},
        .counts_hits = true,
    };
    sb_scheduler_add(&world.scheduler, &self->sequence);
    return self;
}

/* Turns right tokens into wrong ones, and back. */
static void flip_tokens(sb_sequence *sequence, uint32_t first, uint32_t end) {
    for (uint32_t at = first; at < end; at++)
        sequence->tokens[at] ^= 1 << 20;
}

void propose(actor *self, uint32_t right, uint32_t wrong) {
    self->wrong_from = wrong ? self->sequence.count + right : 0;
    self->sequence.count += right + wrong;
    flip_tokens(&self->sequence, self->sequence.count - wrong, self->sequence.count);
}

void finish(actor *self) {
    sb_scheduler_remove(&world.scheduler, &self->sequence);
    self->done = true;
}

static uint64_t extend(uint64_t hash, sb_token token) {
    return sb_random_next(&hash) ^ (uint64_t)token;
}

static void visit_keys(const sb_sequence *sequence, const sb_span *span, bool write) {
    uint32_t window = world.scheduler.window;
    uint64_t key = 0;
    for (uint32_t at = 0; at < span->first_position + span->row_count; at++) {
        key = extend(key, sequence->tokens[at]);
        bool in_window = window && at + window > span->first_position;
        for (sb_kv_kind kind = 0; kind <= (in_window ? SB_KV_WINDOWS : SB_KV_PAGES); kind++) {
            const uint32_t *pages = kind == SB_KV_PAGES ? span->pages : span->window_pages;
            uint64_t *place = &memory.units[kind][pages[at / PAGE]][at % PAGE];
            if (write && at >= span->first_position)
                *place = key;
            else if (!write && *place != key)
                fail_msg("position %u has another text's key", at);
        }
    }
}

static void advance_state(const sb_sequence *sequence, const sb_span *span) {
    uint64_t *state = memory.units[SB_KV_STATES][span->slot], expected = 0;
    if (!span->first_position)
        *state = 0;
    for (uint32_t i = 0; i < span->replay_count; i++)
        *state = extend(*state, memory.journal[span->replay_first + i]);
    for (uint32_t at = 0; at < span->first_position; at++)
        expected = extend(expected, sequence->tokens[at]);
    assert_int_equal(*state, expected);

    size_t taken = 0;
    uint32_t end = span->first_position + span->row_count - span->guesses;
    for (uint32_t at = span->first_position; at < end; at++) {
        *state = extend(*state, sequence->tokens[at]);
        if (taken < span->snapshot_count && span->snapshots[taken].position == at + 1)
            *memory.units[SB_KV_STATES][span->snapshots[taken++].slot] = *state;
    }
    assert_int_equal(taken, span->snapshot_count);
}

/* As in a layer, all rows are written before any is read. */
static void run_pass(void) {
    const sb_sequence *sequences[MOST_SEQUENCES];
    sb_span spans[MOST_SEQUENCES];
    size_t count = 0;
    uint32_t guesses = 0, kept = 0;
    for (sb_sequence *each = world.scheduler.running.first; each; each = each->next) {
        sequences[count] = each;
        spans[count] = sb_scheduler_span(each, &guesses);
        count += spans[count].row_count > 0;
    }
    for (size_t i = 0; i < count; i++) {
        visit_keys(sequences[i], &spans[i], true);
        if (world.scheduler.pools[SB_KV_STATES])
            advance_state(sequences[i], &spans[i]);
    }
    for (size_t i = 0; i < count; i++) {
        visit_keys(sequences[i], &spans[i], false);
        uint32_t end = spans[i].first_position + spans[i].row_count;
        for (uint32_t at = end - spans[i].guesses; at < end; at++)
            memory.journal[kept++] = sequences[i]->tokens[at];
    }
}

/* Every draft is right for half of its length. */
static uint32_t first_wrong_draft(const sb_sequence *sequence) {
    return (sequence->count + sequence->computed + sequence->rows) / 2;
}

static void add_drafts(sb_scheduler *scheduler) {
    uint32_t spare = sb_scheduler_spare_pages(scheduler);
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        if (sequence->rows != 1 || sequence->computed + 1 != sequence->count ||
            ((actor *)sequence)->wrong_from)
            continue;
        uint32_t room = ((actor *)sequence)->final_count - sequence->count;
        world.drafts +=
            sb_scheduler_add_rows(scheduler, sequence, SB_MIN(world.most_drafts, room), &spare);
        flip_tokens(sequence, first_wrong_draft(sequence), sequence->computed + sequence->rows);
    }
}

static void check_plan(sb_scheduler *scheduler) {
    uint32_t rows = 0, prompt_rows = 0;
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next) {
        assert_true(sequence->computed <= sequence->logits_from);
        rows += sequence->rows;
        if (sequence->count - sequence->computed == 1)
            assert_int_equal(sequence->rows, 1);
        else
            prompt_rows += sequence->rows;
    }
    assert_true(rows > 0 && prompt_rows <= scheduler->prefill_chunk);
    assert_true(scheduler->running.count <= scheduler->max_batch);
    world.rows += rows;
    for (sb_kv_kind kind = 0; kind < SB_KV_KINDS; kind++) {
        if (scheduler->pools[kind])
            world.most_held[kind] =
                SB_MAX(world.most_held[kind], sb_pages_held(scheduler->pools[kind]));
    }
}

/* What a choice does with its logits: it drops the rows of wrong tokens, and goes on. */
static void take_rows(actor *self) {
    sb_sequence *sequence = &self->sequence;
    uint32_t end = sequence->computed + sequence->rows;
    if (end > sequence->count) {
        sequence->count = first_wrong_draft(sequence);
        flip_tokens(sequence, sequence->count, end);
    } else if (self->wrong_from && end >= self->wrong_from) {
        flip_tokens(sequence, self->wrong_from, sequence->count);
        sequence->count = self->wrong_from;
        self->wrong_from = 0;
    }
    end = SB_MIN(end, sequence->count);
    sequence->rows = end - sequence->computed;
    sequence->logits_from = SB_MAX(sequence->logits_from, end);
    sequence->count += end == sequence->count;
    sb_scheduler_commit(&world.scheduler, sequence);
    if (end == self->final_count)
        finish(self);
}

bool step(void) {
    sb_scheduler *scheduler = &world.scheduler;
    if (!scheduler->running.count && !scheduler->waiting.count)
        return false;
    assert_null(sb_scheduler_plan(scheduler));
    check_plan(scheduler);
    for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
        sequence->rows = (actor *)sequence == world.idle ? 0 : sequence->rows;
    if (world.drafts_in_a_second_pass) {
        run_pass();
        for (sb_sequence *sequence = scheduler->running.first; sequence; sequence = sequence->next)
            sequence->rows_done = sequence->rows;
    }
    if (world.most_drafts)
        add_drafts(scheduler);
    run_pass();
    for (sb_sequence *sequence = scheduler->running.first, *next; sequence; sequence = next) {
        next = sequence->next;
        take_rows((actor *)sequence);
    }
    return true;
}

void take_steps(size_t count) {
    for (size_t i = 0; i < count; i++)
        require(step());
}

size_t steps_until_done(const actor *self) {
    size_t steps = 0;
    for (; !self->done; steps++)
        require(steps < 100000 && step());
    return steps;
}

void run_to_the_end(void) {
    for (size_t steps = 0; step(); steps++)
        require(steps < 100000);
    for (sb_kv_kind kind = 0; kind < SB_KV_KINDS; kind++)
        assert_true(!world.scheduler.pools[kind] || !sb_pages_held(world.scheduler.pools[kind]));
}

void end_world(void) {
    run_to_the_end();
    for (sb_kv_kind kind = 0; kind < SB_KV_KINDS; kind++)
        sb_pages_free(world.scheduler.pools[kind]);
}
