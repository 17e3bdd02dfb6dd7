/* The fixed text around calls and reasoning, parts of which a model writes as special tokens. */
#ifndef SB_GRAMMAR_PHRASE_H
#define SB_GRAMMAR_PHRASE_H

#include "grammar/network.h"
#include "samebits/text.h"

typedef struct {
    const sb_vocabulary *vocabulary;
    const sb_token *items;
    size_t count;
} sb_phrase_tokens;

/* Reads a short text, with each of `tokens` in the place of its bytes. Newlines may be left out. */
sb_node_id sb_node_phrase(sb_network *network, const sb_phrase_tokens *tokens, sb_string text,
                          sb_node_id next);

#endif
