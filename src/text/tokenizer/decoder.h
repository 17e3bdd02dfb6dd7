/* Turns tokens back into text. Start from {0}, set the rules, and finish. */
#ifndef SB_TEXT_TOKENIZER_DECODER_H
#define SB_TEXT_TOKENIZER_DECODER_H

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/byte_spelling.h"

typedef struct {
    /* From a token's spelling to its bytes. */
    bool byte_level;
    bool byte_fallback;
    bool literal_added_tokens; /* no rule applies to added tokens */
    sb_literal from, to;       /* no replacement if `from` is empty */
    sb_literal joiner;  /* WordPiece: a token loses this at its start, or else gains a space */
    bool tidies_spaces; /* and loses that again before punctuation and the like */

    /* At the start of a whole text. */
    bool trims_first_token; /* drops every `from` in it */
    sb_literal strip;
    uint32_t strip_count;

    /* Each token's text, as in sb_vocabulary. */
    uint32_t count;
    uint32_t *offsets;
    sb_buffer bytes;
    uint8_t *flags;
    sb_token fallback_tokens[256];
} sb_decoder;

#define SB_BERT_DECODER ((sb_decoder){.joiner = SB_LITERAL("##"), .tidies_spaces = true})
#define SB_METASPACE_DECODER(trims)                                                                \
    ((sb_decoder){                                                                                 \
        .from = SB_LITERAL(SB_SPACE_MARK), .to = SB_LITERAL(" "), .trims_first_token = (trims)})

sb_status sb_decoder_finish(sb_decoder *decoder, const sb_piece_table *pieces,
                            const sb_added_tokens *added, sb_error *error);

/* Fills the empty `output` with valid UTF-8. An id with no token says nothing. */
void sb_decoder_decode(const sb_decoder *decoder, const sb_piece_table *pieces,
                       const sb_token *tokens, size_t count, bool skip_special, sb_buffer *output);

void sb_decoder_hash(const sb_decoder *decoder, sb_hasher *hasher);
void sb_decoder_free(sb_decoder *decoder);

#endif
