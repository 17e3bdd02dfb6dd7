/* Byte-pair encoding. Start from {0}, set the options and the pieces, add merges, and finish. */
#ifndef SB_TEXT_TOKENIZER_BPE_H
#define SB_TEXT_TOKENIZER_BPE_H

#include "base/random.h"
#include "text/tokenizer/byte_spelling.h"

#define SB_NO_RANK UINT32_MAX

typedef struct {
    sb_token left, right, result;
    uint32_t rank; /* the lowest merges first */
} sb_merge;

typedef struct {
    bool byte_level;    /* pieces are spelled in the byte-level alphabet */
    bool byte_fallback; /* a character with no token becomes <0xHH> tokens */
    bool ignore_merges; /* a word that is a piece is one token */
    bool has_unknown, fuse_unknown;
    sb_token unknown;
    const sb_piece_table *pieces;

    sb_merge *merges; /* a list until sb_bpe_finish(), and then a hash table */
    size_t merge_count, merge_capacity;
    sb_digest merges_hash;
    sb_token byte_tokens[256];     /* of each byte that is a character by itself */
    sb_token fallback_tokens[256]; /* <0x00> to <0xFF> */
} sb_bpe;

/* These rank a merge after those before it. A line is both parts with a space between them. */
sb_status sb_bpe_add_merge(sb_bpe *bpe, sb_string left, sb_string right, sb_error *error);
sb_status sb_bpe_add_merge_line(sb_bpe *bpe, sb_string line, sb_error *error);

/* As SentencePiece: any two pieces that spell `result` merge into it, the highest score first. */
sb_status sb_bpe_add_scored_merges(sb_bpe *bpe, sb_token result, float score, sb_error *error);

sb_status sb_bpe_finish(sb_bpe *bpe, sb_error *error);

/* The pair's slot in the table, which has SB_NO_RANK if they do not merge. */
static inline sb_merge *sb_bpe_find_merge(const sb_bpe *bpe, sb_token left, sb_token right) {
    /* Seeded by the merges themselves, so that a file cannot choose merges that collide. */
    uint64_t key = bpe->merges_hash.low ^ ((uint64_t)left << 32 | (uint32_t)right);
    size_t slot = sb_random_below(&key, (uint32_t)bpe->merge_capacity);
    for (;; slot = slot + 1 < bpe->merge_capacity ? slot + 1 : 0) {
        sb_merge *merge = &bpe->merges[slot];
        if (merge->rank == SB_NO_RANK || (merge->left == left && merge->right == right))
            return merge;
    }
}

void sb_bpe_hash(const sb_bpe *bpe, sb_hasher *hasher);
void sb_bpe_free(sb_bpe *bpe);

/* What one text's words share: its rules, and working memory. Start from {0} and set the rules. */
typedef struct {
    const bool *banned; /* by id, tokens that merging must not make; may be NULL */
    size_t limit;       /* a long word is abandoned once the list has more tokens than this */

    struct sb_bpe_symbol *symbols;
    size_t symbol_count, symbol_capacity;
    uint32_t *ranks;
    size_t rank_capacity;
    sb_buffer spelling;
} sb_bpe_scratch;

/* Appends the tokens of one word, in O(n log n) time and with little memory of its own. */
sb_status sb_bpe_encode_word(const sb_bpe *bpe, sb_string word, sb_bpe_scratch *scratch,
                             sb_token_list *tokens, sb_error *error);

void sb_bpe_scratch_free(sb_bpe_scratch *scratch);

#endif
