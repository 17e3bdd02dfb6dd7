#include "model/prompts.h"

#include "base/strings.h"
#include "model/model.h"

const sb_named_prompt *sb_prompts_find(const sb_prompts *prompts, const char *name) {
    for (size_t i = 0; i < prompts->count; i++)
        if (strcmp(prompts->items[i].name, name) == 0)
            return &prompts->items[i];
    return NULL;
}

static void hash_text(sb_hasher *hasher, const char *text) {
    sb_string string = sb_string_of(text);
    sb_hasher_add_field(hasher, string.bytes, string.length);
}

void sb_model_take_prompts(sb_model *model, sb_prompts *prompts) {
    if (!prompts->count && !prompts->pair_template)
        return;
    sb_hasher hasher;
    sb_hasher_start(&hasher);
    sb_hasher_add_digest(&hasher, model->info.hash);
    hash_text(&hasher, prompts->pair_template);
    hash_text(&hasher, prompts->default_name);
    for (size_t i = 0; i < prompts->count; i++) {
        hash_text(&hasher, prompts->items[i].name);
        hash_text(&hasher, prompts->items[i].text);
    }
    model->info.hash = sb_hasher_digest(&hasher);
    model->info.prompts = prompts->items;
    model->info.prompt_count = prompts->count;
    model->info.default_prompt = prompts->default_name;
    model->prompts = *prompts;
    *prompts = (sb_prompts){0};
}
