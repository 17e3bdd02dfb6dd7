/* SentencePiece's unigram model: a word is the pieces with the highest sum of scores. Start from
 * {0}, set the options, add a score for each id in turn, and finish. */
#ifndef SB_TEXT_TOKENIZER_UNIGRAM_H
#define SB_TEXT_TOKENIZER_UNIGRAM_H

#include "text/tokenizer/trie.h"

typedef struct {
    sb_token unknown;   /* for a run of characters that have no piece */
    bool byte_fallback; /* such a run becomes <0xHH> tokens */
    double *scores;
    size_t score_count, score_capacity;

    const sb_piece_table *pieces;
    sb_trie trie;
    double unknown_score;
    sb_token fallback_tokens[256];
} sb_unigram;

sb_status sb_unigram_add_score(sb_unigram *model, double score, sb_error *error);

sb_status sb_unigram_finish(sb_unigram *model, const sb_piece_table *pieces, sb_error *error);

/* Working memory for one text's words. Start from {0}, and release `paths` with sb_free(). */
typedef struct {
    struct sb_unigram_path *paths;
    size_t capacity;
} sb_unigram_scratch;

/* `banned` goes by id, and may be NULL. It adds floats, so it needs sb_fpenv_enter(). */
void sb_unigram_encode_word(const sb_unigram *model, sb_string word, const bool *banned,
                            sb_unigram_scratch *scratch, sb_token_list *tokens);

void sb_unigram_hash(const sb_unigram *model, sb_hasher *hasher);
void sb_unigram_free(sb_unigram *model);

#endif
