/* The scheduler with no model. A position's "keys", and the "state" after it, are a hash of the
 * tokens so far, so a wrong page, a stale one, a missed copy or a guess that was not undone shows
 * when they are read back. */
#ifndef SB_TESTS_WORLD_H
#define SB_TESTS_WORLD_H

#include "base/random.h"
#include "base/util.h"
#include "engine/scheduler.h"
#include "support/testing.h"

enum { PAGE = SB_PAGE_TOKENS, MOST_PAGES = 1024, MOST_TOKENS = 1 << 15, MOST_SEQUENCES = 80 };

typedef struct {
    sb_sequence sequence;
    sb_group own_group;
    sb_token tokens[MOST_TOKENS];
    uint32_t pages[SB_PAGE_KINDS][MOST_TOKENS / PAGE];
    uint32_t final_count;
    uint32_t wrong_from; /* if not 0, its proposed tokens are wrong from this position on */
    bool done;
} actor;

typedef struct {
    sb_scheduler scheduler;
    size_t actor_count;
    sb_group *group; /* of the actors that are added; NULL: each has its own */
    uint32_t rows;   /* computed so far, without drafts */
    uint32_t most_drafts, drafts;
    bool drafts_in_a_second_pass;
    const actor *idle; /* its planned rows are dropped */
    uint32_t most_held[SB_KV_KINDS];
} scheduler_world;

extern scheduler_world world;
extern actor actors[MOST_SEQUENCES];

sb_pages *backed_pages(uint32_t count, uint32_t idle_limit);

void start_world(uint32_t pages, uint32_t idle_limit, uint32_t max_batch, uint32_t chunk);
void add_windows(uint32_t window, uint32_t pages, uint32_t idle_limit);
void add_states(uint32_t slots, uint32_t idle_limit);

/* Its tokens are zeros up to `shared`, and from there on its own. */
actor *add_actor(uint32_t prompt, uint32_t answer, uint32_t shared);

/* Its first `right` + `wrong` tokens of the answer are known in advance, or so it thinks. */
void propose(actor *self, uint32_t right, uint32_t wrong);

void finish(actor *self);
bool step(void); /* false if there was nothing to do */
void take_steps(size_t count);
size_t steps_until_done(const actor *self);
void run_to_the_end(void);
void end_world(void); /* runs to the end first */

#endif
