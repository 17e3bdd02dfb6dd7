/* AutoTokenizer does not take every tokenizer.json as it stands: some tokenizer classes keep only
 * its vocabulary, merges and added tokens, and perhaps its post-processor. */
#ifndef SB_TEXT_FILES_TOKENIZER_CLASS_H
#define SB_TEXT_FILES_TOKENIZER_CLASS_H

#include "text/files/tokenizer_json.h"

typedef struct {
    sb_tokenizer *tokenizer;
    const json_t *config;         /* tokenizer_config.json, or NULL */
    const json_t *special_tokens; /* as in sb_text */
    sb_error *error;
} sb_class_setting;

typedef struct {
    const char *names;       /* each followed by a space, and without "Fast" */
    const char *model_types; /* likewise: those whose folders get it if they name no class */
    sb_tokenizer_model model;
    bool byte_level;
    const char *default_tokens; /* the model type whose special tokens it assumes, or NULL */
    sb_status (*apply)(
        const sb_class_setting *setting); /* gives an unfinished tokenizer its steps */
} sb_tokenizer_class;

/* From tokenizer_config.json and config.json, either of which may be NULL. NULL means that the file
 * stands. */
const sb_tokenizer_class *sb_tokenizer_class_find(const json_t *config, const json_t *model_config);

/* A class cannot apply to another kind of vocabulary, as DeepSeek's folders would have it. */
bool sb_tokenizer_class_fits(const sb_tokenizer_class *kind, const sb_tokenizer *tokenizer);

#endif
