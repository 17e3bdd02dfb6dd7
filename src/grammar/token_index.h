/* A vocabulary, arranged so that a mask need not look at most of its tokens.
 *
 * Nearly all tokens are short words. They are sorted into slices by the alphabets of their first
 * and of their other characters. Where a grammar treats all characters of those alphabets alike, as
 * inside a string, a whole slice is allowed at once, up to some length. Otherwise its trie is
 * walked, like the trie of the tokens that fit no slice. */
#ifndef SB_GRAMMAR_TOKEN_INDEX_H
#define SB_GRAMMAR_TOKEN_INDEX_H

#include "grammar/dfa.h"
#include "grammar/grammar.h"
#include "text/vocabulary.h"

/* Kinds of character, up to a NULL. Each is a range (first, last) for every one of its bytes. */
typedef const char *const *sb_alphabet;

enum { SB_ALPHABET_COUNT = 5, SB_SLICE_COUNT = 7, SB_SLICE_LENGTH = 16 };

extern const sb_alphabet sb_alphabets[SB_ALPHABET_COUNT];

/* A trie in preorder. Tokens with the same bytes end in sibling nodes. */
typedef struct {
    uint32_t token; /* or the spare bit past the end of a mask */
    uint32_t after_subtree;
    uint32_t depth : 24, byte : 8;
} sb_trie_node;

typedef SB_LIST(sb_trie_node) sb_trie;

typedef struct {
    unsigned first, others; /* alphabets */
    sb_trie trie;
    uint32_t *masks; /* for each length in characters from 1 up, the tokens that are no longer */
} sb_slice;

struct sb_token_index {
    const sb_vocabulary *vocabulary;
    size_t mask_words;
    size_t longest_token;
    sb_slice slices[SB_SLICE_COUNT];
    sb_trie rest;
};

static inline void sb_mask_set(uint32_t *mask, uint32_t token) {
    mask[token / 32] |= 1u << token % 32;
}

typedef enum {
    SB_ROLE_TEXT,
    SB_ROLE_SPECIAL,
    SB_ROLE_END,
    SB_ROLE_NONE, /* it has no text, or is not in the vocabulary */
} sb_token_role;

sb_token_role sb_token_role_of(const sb_vocabulary *vocabulary, sb_token token);

#endif
