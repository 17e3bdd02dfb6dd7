/* SentencePiece's compiled rules of normalisation, which `tokenizers` calls Precompiled: a double
 * array trie, and the strings that its keys become. Start from {0}. */
#ifndef SB_TEXT_TOKENIZER_CHARACTER_MAP_H
#define SB_TEXT_TOKENIZER_CHARACTER_MAP_H

#include "text/tokenizer/pieces.h"

typedef struct {
    sb_buffer compiled; /* the trie's size in bytes, its units, and strings that end in NUL */
    size_t unit_count;
    sb_string replacements;
} sb_character_map;

/* Checks what the caller has put into `compiled`. */
sb_status sb_character_map_finish(sb_character_map *map, sb_error *error);

void sb_character_map_append(const sb_character_map *map, sb_string text, sb_buffer *output);

#endif
