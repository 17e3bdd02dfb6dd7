/* transformers' AutoTokenizer does not take every tokenizer.json as it stands: some tokenizer
 * classes keep only its vocabulary, merges, added tokens and post-processor. */
#ifndef SB_TEXT_FILES_TOKENIZER_CLASS_H
#define SB_TEXT_FILES_TOKENIZER_CLASS_H

#include "text/files/json_steps.h"

typedef enum {
    SB_TOKENIZER_AS_FILED,
    SB_TOKENIZER_LLAMA,
    SB_TOKENIZER_CODE_LLAMA,
    SB_TOKENIZER_GPT2,
    SB_TOKENIZER_QWEN2,
} sb_tokenizer_class;

/* From tokenizer_config.json and config.json, either of which may be NULL. */
sb_tokenizer_class sb_tokenizer_class_find(const sb_tokenizer *tokenizer, const json_t *config,
                                           const json_t *model_config);

/* Gives an unfinished tokenizer the steps of its class. */
sb_status sb_tokenizer_class_apply(sb_tokenizer *tokenizer, sb_tokenizer_class kind,
                                   const json_t *config, sb_error *error);

#endif
