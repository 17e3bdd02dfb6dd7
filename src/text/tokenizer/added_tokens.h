/* Tokens that are found whole in a text before the model sees it. Start from {0}, add, and finish.
 */
#ifndef SB_TEXT_TOKENIZER_ADDED_TOKENS_H
#define SB_TEXT_TOKENIZER_ADDED_TOKENS_H

#include "base/arena.h"
#include "base/string_finder.h"
#include "text/tokenizer/normalizer.h"

enum {
    SB_ADDED_SPECIAL = 1 << 0,
    SB_ADDED_NORMALIZED = 1 << 1,  /* normalised, and then looked for in normalised text */
    SB_ADDED_SINGLE_WORD = 1 << 2, /* no match beside a word character */
    SB_ADDED_LEFT_STRIP = 1 << 3,  /* swallows the white space before it */
    SB_ADDED_RIGHT_STRIP = 1 << 4,
};

typedef struct {
    sb_string spelling; /* what is matched; set by sb_added_tokens_finish() */
    sb_token id;
    unsigned flags;
} sb_added_token;

typedef struct {
    sb_added_token *items; /* sorted by spelling */
    size_t count;
    sb_string_finder *backwards; /* of the spellings reversed, numbered as `items` */
    size_t longest;              /* of the spellings */
    bool last_bytes[256];
} sb_added_matcher;

typedef struct {
    sb_piece_table contents; /* numbered as `items` */
    sb_added_token *items;
    size_t count, capacity;
    sb_token id_limit; /* above every id */
    sb_added_matcher raw, normalized;
    sb_arena arena;
} sb_added_tokens;

/* Replaces the token that has the same content, if there is one. Empty content is ignored. */
sb_status sb_added_tokens_add(sb_added_tokens *added, sb_string content, sb_token id,
                              unsigned flags, sb_error *error);

/* SB_NO_TOKEN if it is absent. */
sb_token sb_added_tokens_find(const sb_added_tokens *added, sb_string content);

sb_status sb_added_tokens_finish(sb_added_tokens *added, const sb_normalizer *normalizer,
                                 sb_error *error);

/* A match of one of the `markers`, which go by id, does not count if it touches a literal span. */
typedef struct {
    const bool *markers;
    const sb_spans *spans;
    const char *base; /* of their offsets */
} sb_added_guard;

/* From left to right, appends the longest match to `tokens`, and hands what lies between matches
 * to `take_text`. It takes linear time, whatever the tokens are. */
sb_status sb_added_tokens_split(const sb_added_matcher *matcher, sb_string text,
                                const sb_added_guard *guard, sb_token_list *tokens,
                                sb_piece_sink *take_text, void *context);

void sb_added_tokens_hash(const sb_added_tokens *added, sb_hasher *hasher);
void sb_added_tokens_free(sb_added_tokens *added);

#endif
