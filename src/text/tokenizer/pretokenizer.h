/* Cuts text into the words that the model encodes one at a time. Each step sees the pieces of the
 * step before it one by one. Zeroed, it makes one word. The enums' values enter the vocabulary's
 * hash.
 */
#ifndef SB_TEXT_TOKENIZER_PRETOKENIZER_H
#define SB_TEXT_TOKENIZER_PRETOKENIZER_H

#include "text/tokenizer/patterns.h"

/* What becomes of a delimiter. */
typedef enum {
    SB_DELIMITER_ISOLATED,
    SB_DELIMITER_CONTIGUOUS,
    SB_DELIMITER_REMOVED,
    SB_DELIMITER_MERGED_WITH_PREVIOUS,
    SB_DELIMITER_MERGED_WITH_NEXT,
} sb_delimiter_rule;

/* Which pieces get a space mark in front, if they have none. */
typedef enum { SB_PREFIX_NEVER, SB_PREFIX_FIRST, SB_PREFIX_ALWAYS } sb_prefix_rule;

typedef struct {
    enum {
        SB_SPLIT_PATTERN,     /* into the matches of `pattern` */
        SB_SPLIT_LITERAL,     /* at `literal`, by `delimiter` */
        SB_SPLIT_DIGITS,      /* at digits, by `delimiter` */
        SB_SPLIT_MARK_SPACES, /* not at all: spaces become `literal`, and `prefix` applies */
        SB_SPLIT_SPACES,      /* at white space, by `delimiter` */
        SB_SPLIT_PUNCTUATION, /* at BERT's punctuation, by `delimiter` */
    } kind;
    sb_pattern pattern;
    sb_delimiter_rule delimiter;
    sb_prefix_rule prefix;
    sb_literal literal;
} sb_split_step;

typedef struct {
    sb_split_step steps[8];
    size_t count;
} sb_pretokenizer;

/* SB_PREFIX_FIRST is for the first step alone. */
sb_status sb_pretokenizer_add(sb_pretokenizer *pretokenizer, sb_split_step step, sb_error *error);

/* Adds the steps of BertPreTokenizer. */
sb_status sb_pretokenizer_add_bert(sb_pretokenizer *pretokenizer, sb_error *error);

/* Adds those of WhitespaceSplit and Metaspace, as XLM-RoBERTa has them. */
sb_status sb_pretokenizer_add_marked_words(sb_pretokenizer *pretokenizer, sb_prefix_rule prefix,
                                           sb_error *error);

/* `is_first` says that nothing came before `text` in the input. */
sb_status sb_pretokenizer_split(const sb_pretokenizer *pretokenizer, sb_string text, bool is_first,
                                sb_piece_sink *take_word, void *context, sb_error *error);

void sb_pretokenizer_hash(const sb_pretokenizer *pretokenizer, sb_hasher *hasher);

#endif
