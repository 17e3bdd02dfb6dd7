/* A deterministic automaton for a network, built as far as it is asked about.
 *
 * A state is the set of places in the network that the text so far may have reached. A place is
 * a node, a counter and a context, and a context is the set of places to return to. All who call
 * a routine at one point of the text share one context, so alternatives that start alike add to
 * the size of a state, however deeply they nest, and never multiply it. */
#ifndef SB_GRAMMAR_STATES_H
#define SB_GRAMMAR_STATES_H

#include "grammar/checklist.h"
#include "grammar/interner.h"
#include "grammar/token_index.h"

typedef uint32_t sb_state_id;

enum { SB_STATE_DEAD = 0 };
#define SB_STATE_UNKNOWN UINT32_MAX
#define SB_STATE_VARIES (UINT32_MAX - 1)

/* Marks a count that is the number of a checklist. No text is long enough to count so far. */
#define SB_COUNT_IS_CHECKLIST (1u << 31)

typedef struct {
    uint32_t node, count, context;
} sb_item;

typedef struct {
    sb_state_id next[256];
    sb_state_id after_alphabet[SB_ALPHABET_COUNT];
    const uint32_t *mask; /* the matcher's */
} sb_state;

typedef struct {
    sb_item item;
    uint32_t mark;
} sb_marked_item;

/* Start from {nodes, rosters}. What returns a state returns SB_STATE_DEAD after a failure. */
typedef struct {
    const sb_node *nodes;
    const sb_roster *rosters;
    sb_effort effort;
    sb_interner item_sets;
    sb_interner contexts; /* a context's value is the state after returning to it, once known */
    sb_interner checklists;
    SB_LIST(sb_state) states;
    sb_arena masks;

    /* Scratch space for a closure. */
    SB_LIST(sb_item) pending, reached;
    SB_LIST(sb_marked_item) calls; /* where to return, marked with the routine */
    sb_marked_item *visited;       /* a hash set of the items marked with `closure` */
    size_t visited_count, visited_capacity;
    uint32_t closure;
    sb_checklist *draft;
} sb_states;

sb_state_id sb_states_start(sb_states *states, sb_node_id node);
void sb_states_free(sb_states *states);

sb_state_id sb_states_explore(sb_states *states, sb_state_id state, uint8_t byte);

static inline sb_state_id sb_states_after_byte(sb_states *states, sb_state_id state, uint8_t byte) {
    sb_state_id next = states->states.items[state].next[byte];
    return next != SB_STATE_UNKNOWN ? next : sb_states_explore(states, state, byte);
}

sb_state_id sb_states_after_special(sb_states *states, sb_state_id state, sb_token token);

/* Where every character of an alphabet leads, or SB_STATE_VARIES. */
sb_state_id sb_states_after_alphabet(sb_states *states, sb_state_id state, unsigned alphabet);

/* Items at SB_NODE_BYTE and SB_NODE_TOKEN nodes, and at SB_RETURN if the language may end. */
const sb_item *sb_states_items(const sb_states *states, sb_state_id state, size_t *count);

/* In bytes, roughly, and the same on every machine. */
size_t sb_states_size(const sb_states *states);

/* Copies one state into the new automaton `to`, with nothing that it does not need. */
sb_state_id sb_states_copy(sb_states *to, const sb_states *from, sb_state_id state);

#endif
