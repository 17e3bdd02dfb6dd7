/* A model's conventions, as its chat templates and vocabulary show them. */
#ifndef SB_CHAT_MODEL_H
#define SB_CHAT_MODEL_H

#include "chat/traits.h"
#include "text/vocabulary.h"

enum { SB_MARKER_LIMIT = 48 };

typedef struct {
    const sb_text *text;
    sb_template_traits plain, with_tools; /* a model may have a template for each case */

    /* Markers that are special tokens, which the output parser must still see. */
    sb_token markers[SB_MARKER_LIMIT];
    size_t reasoning_marker_count, marker_count; /* those of reasoning come first */
    sb_token call_tag;                           /* or SB_NO_TOKEN */
} sb_chat_model;

/* `text` must outlive the model. False without memory. */
bool sb_chat_model_find(const sb_text *text, sb_chat_model *model);

/* The model as release 0.1.0 saw it, which knew only <think> and calls that are JSON objects. */
sb_chat_model sb_chat_model_of_rules_1(const sb_chat_model *model);

static inline const sb_template_traits *sb_chat_traits(const sb_chat_model *model, bool has_tools) {
    return has_tools ? &model->with_tools : &model->plain;
}

#endif
