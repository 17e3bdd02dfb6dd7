#ifndef SB_GRAMMAR_COMPILED_H
#define SB_GRAMMAR_COMPILED_H

#include "grammar/grammar.h"
#include "grammar/network.h"
#include "grammar/path_list.h"

#include <stdatomic.h>

/* Nothing but the count changes, so threads need no lock: every cache belongs to a matcher. */
struct sb_grammar {
    atomic_size_t references;
    const sb_token_index *index;
    sb_node *nodes;
    sb_roster *rosters;
    sb_node_id start;
    sb_path_list unenforced;
};

#endif
