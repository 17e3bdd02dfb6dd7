/* The compiled form of a language: a graph of nodes that read bytes and call each other.
 *
 * A called routine reads a byte before it calls another or returns, so recursion always makes
 * progress. Each call has a counter of its own, which starts at 0; a routine that reads members in
 * any order keeps a checklist in its place. Nodes are made from the end of a language backwards:
 * each maker takes the node that comes next and returns the new one. */
#ifndef SB_GRAMMAR_NETWORK_H
#define SB_GRAMMAR_NETWORK_H

#include "grammar/dfa.h"

typedef enum {
    SB_NODE_FAIL,
    SB_NODE_RETURN,   /* to the caller; without one, the language may end */
    SB_NODE_BYTE,     /* reads a byte from `low` to `high` */
    SB_NODE_TOKEN,    /* reads the special token `value` */
    SB_NODE_SPLIT,    /* goes on with `next` and with `value` */
    SB_NODE_CALL,     /* runs the routine that starts at `value` */
    SB_NODE_COUNT,    /* adds one to the counter, up to `value` */
    SB_NODE_BELOW,    /* passes if the counter is below `value` */
    SB_NODE_AT_LEAST, /* passes if it is not */
    SB_NODE_ROSTER,   /* starts an empty checklist for the roster `value` */
    SB_NODE_VACANT,   /* passes if one of the members that `value` spans may come next */
    SB_NODE_MEMBER,   /* checks off a member of the roster `value`; `low` says if it is required */
    SB_NODE_COMPLETE, /* passes if the checklist needs no more members */
} sb_node_kind;

typedef struct {
    uint8_t kind, low, high;
    uint32_t next, value;
} sb_node;

typedef uint32_t sb_node_id;

/* Every network starts with these. A maker that fails returns SB_DEAD_END. Node SB_RETURN + n
 * reads the last n bytes of any UTF-8 character and returns, which saves a matcher many states. */
enum { SB_DEAD_END, SB_RETURN, SB_LONGEST_TAIL = SB_RETURN + 3 };

#define SB_NO_MAXIMUM UINT32_MAX

/* Members that may come in any order, each once. The last stands for all that have no name, and
 * may come again. Members are numbered from 0, and their nodes are consecutive. */
typedef struct {
    sb_node_id start, first_member;
    uint32_t count, required_count;
    sb_range total; /* how many must and may be written */
} sb_roster;

enum { SB_MEMBER_LIMIT = UINT16_MAX };

typedef struct {
    sb_effort effort;
    SB_LIST(sb_node) nodes;
    SB_LIST(sb_roster) rosters;
} sb_network;

void sb_network_start(sb_network *network, size_t work);

/* Forgets the nodes from `first` on. */
void sb_network_rewind(sb_network *network, sb_node_id first);

sb_node_id sb_node_make(sb_network *network, sb_node_kind kind, uint32_t value, sb_node_id next);
sb_node_id sb_node_byte(sb_network *network, uint32_t low, uint32_t high, sb_node_id next);
sb_node_id sb_node_word(sb_network *network, sb_string word, sb_node_id next);
sb_node_id sb_node_text(sb_network *network, const char *text, sb_node_id next);
sb_node_id sb_node_either(sb_network *network, sb_node_id a, sb_node_id b);

/* Passes while the counter is below `maximum`, which may be SB_NO_MAXIMUM. */
sb_node_id sb_node_below(sb_network *network, uint32_t maximum, sb_node_id next);

/* A node that can be pointed at before it is known where it leads. They are numbered in order. */
sb_node_id sb_node_placeholder(sb_network *network);
void sb_node_fill(sb_network *network, sb_node_id placeholder, sb_node_id target);

/* Adds a roster of `count` members, and returns its node. That is a placeholder, and the nodes of
 * the members are the next ones. */
sb_node_id sb_node_roster(sb_network *network, size_t count, sb_range total);
void sb_node_fill_member(sb_network *network, sb_node_id member, bool required, sb_node_id target);

/* Passes if one of the members from `first` to `last` may come next. */
sb_node_id sb_node_vacant(sb_network *network, size_t first, size_t last, sb_node_id next);

static inline sb_range sb_vacant_members(const sb_node *vacant) {
    return (sb_range){vacant->value >> 16, vacant->value & UINT16_MAX};
}

/* Turns every node from `first` on that cannot reach a return into a failure, and every roster
 * that is then short of members. Counters are taken to pass: those who use them see to it that they
 * open no dead end. */
void sb_network_prune(sb_network *network, sb_node_id first);

static inline bool sb_node_is_dead(const sb_network *network, sb_node_id node) {
    return network->nodes.items[node].kind == SB_NODE_FAIL;
}

#endif
