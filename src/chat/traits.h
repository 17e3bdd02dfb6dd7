/* What a chat template shows of its model. */
#ifndef SB_CHAT_TRAITS_H
#define SB_CHAT_TRAITS_H

#include "chat/formats/formats.h"
#include "samebits/text.h"

/* How a template needs earlier calls, where that is not the usual way. */
enum {
    SB_WANTS_ARGUMENTS_AS_TEXT = 1 << 0,
    SB_WANTS_NO_CONTENT = 1 << 1, /* beside calls: None, and not "" */
    SB_WANTS_NAMING_IDS = 1 << 2, /* functions.NAME:NUMBER, which it writes for the name */
    SB_WANTS_ALL = (1 << 3) - 1,
};

typedef struct {
    const sb_call_format *calls;
    const sb_reasoning_format *reasoning; /* NULL if the model does not reason */
    bool writes_tools;                    /* the template lists them, for calls in that format */
    bool writes_results, writes_calls;    /* of earlier turns */
    unsigned wants;
    bool has_unknown_calls; /* it has tools, but no format fits it; the rest is as without them */
    bool reads_reasoning_effort;
    bool reads_thinking_parts; /* of an earlier answer's content, for its reasoning */
    bool reasons_if_asked;     /* `enable_thinking` is off unless it is given */
} sb_template_traits;

/* Of the template for conversations with tools, or of the one for others. It renders a call and
 * reads it back in each format, and goes by the template's words where that shows nothing. False
 * without memory. */
bool sb_template_traits_find(const sb_text *text, bool with_tools, sb_template_traits *traits);

#endif
