/* How a model writes reasoning and tool calls, as its chat template shows. */
#ifndef SB_CHAT_DIALECT_H
#define SB_CHAT_DIALECT_H

#include "samebits/base.h"

#define SB_THINK_OPEN "<think>"
#define SB_THINK_CLOSE "</think>"
#define SB_HERMES_OPEN "<tool_call>"
#define SB_HERMES_CLOSE "</tool_call>"
#define SB_MISTRAL_OPEN "[TOOL_CALLS]"
#define SB_LLAMA_TAG "<|python_tag|>"

typedef enum {
    SB_CALLS_HERMES,  /* <tool_call>{"name": "f", "arguments": {}}</tool_call>, for each call */
    SB_CALLS_LLAMA,   /* {"name": "f", "parameters": {}}, as the whole answer */
    SB_CALLS_MISTRAL, /* [TOOL_CALLS][{"name": "f", "arguments": {}}, ...] */
} sb_call_form;

typedef struct {
    sb_call_form form;
    bool writes_tools; /* the template writes tools and their results, in a form that we read */
    bool writes_calls; /* and also the calls of earlier turns */
    bool reasons;
    bool reads_reasoning_effort;
} sb_dialect;

/* `source` may be NULL. */
sb_dialect sb_dialect_detect(const char *source);

/* The member of a call that holds its arguments. */
const char *sb_dialect_arguments_key(sb_call_form form);

enum { SB_CALL_ID_SIZE = 32 };

void sb_dialect_call_id(sb_call_form form, sb_digest digest, char id[SB_CALL_ID_SIZE]);
bool sb_dialect_accepts_call_id(sb_call_form form, const char *id);

#endif
