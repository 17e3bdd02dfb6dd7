#ifndef SB_API_SERVICE_H
#define SB_API_SERVICE_H

#include "chat/dialect.h"
#include "samebits/openai.h"

typedef struct sb_grammar_cache sb_grammar_cache;

enum { SB_MAX_MARKER_TOKENS = 5, SB_NO_TOKEN = -1 };

struct sb_openai {
    sb_engine *engine;
    const sb_engine_info *engine_info;
    const sb_model_info *model;
    const sb_text *text;
    const sb_vocabulary *vocabulary;
    char *model_name, *model_source;
    char *chat_template; /* NULL unless it replaces the model's */
    sb_dtype dtype;
    uint32_t max_prompts, max_depth;
    bool context_is_given, reads_any_record;

    sb_dialect plain_dialect, tool_dialect; /* a model may have a template for each case */

    /* Markers that are special tokens, which the output parser must still see. */
    sb_token marker_tokens[SB_MAX_MARKER_TOKENS];
    size_t reasoning_marker_count, marker_count; /* those of reasoning come first */
    sb_token llama_tag;                          /* or SB_NO_TOKEN */

    sb_grammar_cache *grammars;
};

/* Empty for an id that has logits but no text. */
sb_string sb_token_bytes(const sb_vocabulary *vocabulary, sb_token token);
bool sb_token_is_special(const sb_vocabulary *vocabulary, sb_token token);

#endif
