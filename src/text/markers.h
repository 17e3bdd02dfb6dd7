/* The tokens that give a chat its structure: those that end a turn, and those that a message's
 * text must not be able to spell. */
#ifndef SB_TEXT_MARKERS_H
#define SB_TEXT_MARKERS_H

#include "text/files/files.h"

/* The id of the token with this text, or SB_NO_TOKEN. If it is not an added token yet, it becomes
 * a special one, as llama.cpp mends a GGUF file's types. Before sb_tokenizer_finish(). */
sb_status sb_text_make_control(sb_text *text, sb_string content, sb_token *id, sb_error *error);

/* Adds the tokens with which the templates end the assistant's turn to the end tokens. With
 * `make_control` they are also matched whole. Before sb_tokenizer_finish(). */
sb_status sb_text_add_turn_ends(sb_text *text, bool make_control, sb_error *error);

/* Fills the tokenizer's `markers`. After sb_tokenizer_finish(). */
sb_status sb_text_find_markers(sb_text *text, sb_error *error);

#endif
