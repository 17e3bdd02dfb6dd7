/* What an encoder reads: one text or a pair, between the tokens that the model expects. */
#ifndef SB_TEXT_INPUTS_H
#define SB_TEXT_INPUTS_H

#include "base/hash.h"
#include "samebits/text.h"

typedef struct {
    size_t limit;   /* of all the tokens together; SIZE_MAX for none */
    bool truncate;  /* cuts the texts to fit, the longer one first, as `tokenizers` does */
    bool lowercase; /* before the tokenizer's own steps: sentence-transformers' do_lower_case */
} sb_input_rules;

typedef struct {
    sb_token *tokens;
    uint8_t *types; /* each token's row in the type embeddings */
    size_t count;
    size_t whole_count;    /* before any cut */
    size_t added_count;    /* of the tokens that are from neither text */
    size_t unpooled_count; /* of the first tokens: a prompt that pooling leaves out */
} sb_text_input;

/* `texts` are one or two, in UTF-8. An input past the limit that may not be cut, or whose added
 * tokens leave no room, is SB_ERR_LIMIT with `whole_count` set. A failure leaves nothing to free.
 */
sb_status sb_text_encode_input(const sb_text *text, const sb_string *texts, size_t text_count,
                               const sb_input_rules *rules, sb_text_input *input, sb_error *error);

void sb_text_input_free(sb_text_input *input);

/* Adds what decides an input and is not in the vocabulary's hash: the form of a pair, the types,
 * and the side that is cut. */
void sb_text_hash_input_form(const sb_text *text, sb_hasher *hasher);

#endif
