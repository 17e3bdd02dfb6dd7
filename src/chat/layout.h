/* Which turn carries each message of a conversation. It starts as the conversation was sent, and a
 * message moves only when the template has left it out or refused it. docs/spec/text-rules.md gives
 * the rules. */
#ifndef SB_CHAT_LAYOUT_H
#define SB_CHAT_LAYOUT_H

#include "chat/conversation.h"
#include "chat/traits.h"

/* The sources of spans. Those of the entries follow. */
enum { SB_SOURCE_OTHER, SB_SOURCE_CONTINUATION, SB_SOURCE_ENTRIES };

typedef struct sb_entry {
    const sb_message *message; /* NULL for the text that lists the tools */
    sb_role role;              /* as the template sees it */
    uint32_t source;           /* of its text; each of its calls has one of the next */
    size_t first_call;         /* how many calls came before its own */
    struct sb_entry *host;     /* whose turn has its text: itself, until it is folded */
    enum { SB_PLACED_AS_SENT, SB_PLACED_NEARBY, SB_PLACED_WITH_USER } placed;
    bool calls_in_text; /* its calls are written into its text */
    bool continued;     /* the prompt ends inside it, so it cannot move */
    bool lost;          /* as the last rendering showed */

    struct sb_entry *first_member, *next_member; /* the texts in its turn, in their order */
} sb_entry;

typedef struct {
    const sb_conversation *conversation;
    const sb_template_traits *traits;
    sb_entry *entries; /* the messages, and `tool_prompt` after the first if that is a system's */
    size_t count;
    uint32_t source_count;
    sb_entry *tool_prompt;
    bool tools_in_text; /* otherwise `tool_prompt` is not there, and the template gets the tools */
} sb_layout;

/* False without memory. Release `entries` with sb_free(). */
bool sb_layout_start(sb_layout *layout, const sb_conversation *conversation,
                     const sb_template_traits *traits);

bool sb_layout_has(const sb_layout *layout, const sb_entry *entry);

void sb_layout_write_calls_in_text(sb_layout *layout, sb_entry *entry);

/* Fills in the entries' lists of members. */
void sb_layout_link(sb_layout *layout);

/* Moves each entry that is lost to its next place. False if one has none. */
bool sb_layout_move_lost(sb_layout *layout, bool after_refusal);

/* After a template's refusal, marks as lost the entries that are most likely its cause. False if
 * there are none. */
bool sb_layout_blame(sb_layout *layout);

#endif
