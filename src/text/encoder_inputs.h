/* An embedder's text or a reranker's pair as tokens, by the rules that come with the model. */
#ifndef SB_TEXT_ENCODER_INPUTS_H
#define SB_TEXT_ENCODER_INPUTS_H

#include "samebits/model.h"
#include "text/inputs.h"

/* Zeroed means the defaults. */
typedef struct {
    const char *prompt_name; /* one of the model's; NULL: its default, if it has one */
    const char *prompt;      /* NULL, or the text to use instead */
    bool truncate;
    size_t limit; /* 0, or a limit that holds where it is below the model's */
} sb_input_options;

/* `texts` are one for an embedder, and a query and a document for a reranker. It fails as
 * sb_text_encode_input() does. */
sb_status sb_encoder_input(const sb_model *model, const sb_text *text, const sb_string *texts,
                           size_t text_count, const sb_input_options *options, sb_text_input *input,
                           sb_error *error);

#endif
