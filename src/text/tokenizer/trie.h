/* The pieces of a vocabulary by their bytes, to find all with which a text starts. */
#ifndef SB_TEXT_TOKENIZER_TRIE_H
#define SB_TEXT_TOKENIZER_TRIE_H

#include "text/tokenizer/pieces.h"

/* Nodes are numbered breadth first, so a node's children end where the next node's start. */
typedef struct {
    struct sb_trie_node {
        uint32_t first_child;
        sb_token token; /* that the path to it spells, or SB_NO_TOKEN */
    } * nodes;
    uint8_t *labels; /* the byte that leads to each node */
} sb_trie;

enum { SB_TRIE_ROOT = 0 };

/* Of two ids with one string, it has the higher. Free it even after a failure. */
sb_status sb_trie_build(sb_trie *trie, const sb_piece_table *pieces, sb_error *error);

/* Moves *node along `byte`, if any piece goes on that way. */
static inline bool sb_trie_step(const sb_trie *trie, uint32_t *node, char byte) {
    uint32_t first = trie->nodes[*node].first_child, end = trie->nodes[*node + 1].first_child;
    const uint8_t *label = memchr(trie->labels + first, byte, end - first);
    if (label)
        *node = (uint32_t)(label - trie->labels);
    return label;
}

/* `banned` goes by id, and may be NULL. */
static inline sb_token sb_trie_token(const sb_trie *trie, uint32_t node, const bool *banned) {
    sb_token token = trie->nodes[node].token;
    return banned && token != SB_NO_TOKEN && banned[token] ? SB_NO_TOKEN : token;
}

void sb_trie_free(sb_trie *trie);

#endif
