#ifndef SB_CHAT_RENDER_H
#define SB_CHAT_RENDER_H

#include "chat/output.h"
#include "text/prompt.h"

/* The part of a conversation that a failure is about. */
typedef enum { SB_ABOUT_ALL, SB_ABOUT_MESSAGES, SB_ABOUT_TOOLS, SB_ABOUT_CONTINUATION } sb_about;

typedef struct {
    sb_rendering rendering;
    sb_reasoning reasoning; /* of the answer that follows it */
    sb_about failure_is_about;
} sb_chat_prompt;

/* The conversation needs a message. Free `prompt->rendering` even after a failure. */
sb_status sb_chat_render(const sb_chat_model *model, const sb_conversation *conversation,
                         sb_chat_prompt *prompt, sb_error *error);

#endif
