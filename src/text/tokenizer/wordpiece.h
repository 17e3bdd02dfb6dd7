/* BERT's model: a word is the longest piece with which it starts, again and again. Set the options,
 * and finish. */
#ifndef SB_TEXT_TOKENIZER_WORDPIECE_H
#define SB_TEXT_TOKENIZER_WORDPIECE_H

#include "text/tokenizer/trie.h"

typedef struct {
    sb_literal prefix;     /* of the pieces that do not start a word */
    uint32_t longest_word; /* in characters */
    sb_token unknown;      /* for a word that is longer, or that the pieces cannot spell */

    sb_trie trie;
    uint32_t prefix_node;
    bool has_prefix_node;
} sb_wordpiece;

#define SB_BERT_WORDPIECE                                                                          \
    ((sb_wordpiece){.prefix = SB_LITERAL("##"), .longest_word = 100, .unknown = SB_NO_TOKEN})

sb_status sb_wordpiece_finish(sb_wordpiece *model, const sb_piece_table *pieces, sb_error *error);

/* `banned` goes by id, and may be NULL. */
void sb_wordpiece_encode_word(const sb_wordpiece *model, sb_string word, const bool *banned,
                              sb_token_list *tokens);

void sb_wordpiece_hash(const sb_wordpiece *model, sb_hasher *hasher);

#endif
