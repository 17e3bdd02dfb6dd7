/* The two ways in which a vocabulary spells a byte. */
#ifndef SB_TEXT_TOKENIZER_BYTE_SPELLING_H
#define SB_TEXT_TOKENIZER_BYTE_SPELLING_H

#include "text/tokenizer/pieces.h"

/* The byte-level alphabet: a printable Latin-1 character stands for its own byte, and the other
 * 68 bytes are U+0100 upwards. */
uint32_t sb_alphabet_character(uint8_t byte);

/* -1 for a character outside the alphabet. */
int sb_alphabet_byte(int32_t code_point);

/* The byte of a fallback token such as "<0x0A>", or -1. */
int sb_fallback_byte(sb_string spelling);

/* Each byte's fallback token, or SB_NO_TOKEN. */
void sb_find_fallback_tokens(const sb_piece_table *pieces, sb_token tokens[256]);

#endif
