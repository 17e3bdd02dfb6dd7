/* The texts that come with an embedder or a reranker. Start from {0}. */
#ifndef SB_MODEL_PROMPTS_H
#define SB_MODEL_PROMPTS_H

#include "base/arena.h"
#include "samebits/model.h"

typedef struct {
    sb_named_prompt *items;
    size_t count;
    const char *default_name;  /* NULL, or one of theirs */
    const char *pair_template; /* NULL, or GGUF's form of a pair, with {query} and {document} */
    sb_arena memory;
} sb_prompts;

const sb_prompts *sb_model_prompts(const sb_model *model);

/* NULL if there is none of that name. */
const sb_named_prompt *sb_prompts_find(const sb_prompts *prompts, const char *name);

/* Moves them into a model that has just been loaded, and into its hash. */
void sb_model_take_prompts(sb_model *model, sb_prompts *prompts);

#endif
