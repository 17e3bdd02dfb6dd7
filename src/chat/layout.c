#include "chat/layout.h"

#include "base/alloc.h"
#include "base/util.h"

static sb_role role_as_sent(const sb_entry *entry) {
    return entry->message ? entry->message->role : SB_ROLE_SYSTEM;
}

/* Whether the template refuses text beside these calls, or would then skip them. */
static bool needs_two_turns(const sb_message *message, const sb_template_traits *traits) {
    bool is_harmony = traits->calls->messages && traits->calls->one_call;
    return message->call_count && message->content.length && traits->writes_calls &&
           (traits->wants & SB_WANTS_NO_CONTENT || (is_harmony && message->reasoning.length));
}

bool sb_layout_start(sb_layout *layout, const sb_conversation *conversation,
                     const sb_template_traits *traits) {
    size_t count = conversation->message_count + 1;
    sb_entry *entries = sb_alloc(count, sizeof *entries);
    if (!entries)
        return false;
    sb_entry *tool_prompt = entries + (conversation->messages[0].role == SB_ROLE_SYSTEM);
    uint32_t source = SB_SOURCE_ENTRIES;
    *tool_prompt = (sb_entry){.role = SB_ROLE_SYSTEM, .source = source++, .host = entries};
    for (size_t i = 0, calls = 0; i < conversation->message_count; i++) {
        const sb_message *message = &conversation->messages[i];
        sb_entry *entry = entries + i + (entries + i >= tool_prompt);
        bool as_user = message->role == SB_ROLE_TOOL && !traits->writes_results;
        *entry = (sb_entry){
            .message = message,
            .role = as_user ? SB_ROLE_USER : message->role,
            .source = source,
            .first_call = calls,
            .host = entry,
            .placed = needs_two_turns(message, traits) ? SB_PLACED_NEARBY : SB_PLACED_AS_SENT,
            .calls_in_text = !traits->writes_calls,
            .continued = conversation->continue_final_message && i + 2 == count,
        };
        source += 1 + (uint32_t)message->call_count;
        calls += message->call_count;
    }
    *layout = (sb_layout){conversation,
                          traits,
                          entries,
                          count,
                          source,
                          tool_prompt,
                          .tools_in_text = conversation->tool_count && !traits->writes_tools};
    return true;
}

bool sb_layout_has(const sb_layout *layout, const sb_entry *entry) {
    return entry != layout->tool_prompt || layout->tools_in_text;
}

void sb_layout_write_calls_in_text(sb_layout *layout, sb_entry *entry) {
    entry->calls_in_text = true;
    /* These templates name a result after its call, and cannot write one without. */
    if (layout->traits->calls->shape == SB_CALLS_PATTERNED)
        while (++entry < layout->entries + layout->count && entry->role == SB_ROLE_TOOL)
            entry->role = SB_ROLE_USER;
}

void sb_layout_link(sb_layout *layout) {
    for (size_t i = 0; i < layout->count; i++)
        layout->entries[i].first_member = NULL;
    for (size_t i = layout->count; i-- > 0;) {
        sb_entry *entry = &layout->entries[i];
        if (!sb_layout_has(layout, entry))
            continue;
        while (entry->host->host != entry->host) /* it goes where its host has gone */
            entry->host = entry->host->host;
        entry->next_member = entry->host->first_member;
        entry->host->first_member = entry;
    }
}

static bool is_carried_as(const sb_entry *entry, sb_role role) {
    return entry && entry->role == role && entry->host == entry && !entry->lost;
}

/* What lies around an entry. Any of them may be NULL. */
typedef struct {
    sb_entry *previous, *next;           /* the nearest that were not sent as the system's */
    sb_entry *earlier_user, *later_user; /* the nearest turns of the user's that are carried */
    sb_entry *opening;   /* of the system's messages at the start, the first that is carried */
    sb_entry *last_user; /* the user's last turn that is carried, if something follows it */
} surroundings;

static sb_entry *pick_user_turn(const sb_entry *entry, const surroundings *around) {
    /* Mistral's templates put the system's text there, but only while that turn is the last. */
    if (role_as_sent(entry) == SB_ROLE_SYSTEM && !around->previous && around->last_user)
        return around->last_user;
    if (role_as_sent(entry) != SB_ROLE_ASSISTANT && is_carried_as(around->next, SB_ROLE_USER))
        return around->next;
    return around->earlier_user ? around->earlier_user : around->later_user;
}

/* Keeps the entry at its place in the conversation, if there is a way to. */
static bool move_nearby(sb_entry *entry, const surroundings *around) {
    switch (entry->role) {
    case SB_ROLE_SYSTEM:
        if (!around->previous && around->opening) {
            entry->host = around->opening;
            return true;
        }
        if (is_carried_as(around->previous, SB_ROLE_USER) ||
            is_carried_as(around->next, SB_ROLE_USER))
            return false;
        entry->role = SB_ROLE_USER;
        entry->host = entry;
        return true;
    case SB_ROLE_TOOL:
        entry->role = SB_ROLE_USER;
        return true;
    case SB_ROLE_ASSISTANT: /* its text and its calls become two turns */
        return entry->message->call_count && !entry->calls_in_text;
    default:
        return false;
    }
}

static bool move(sb_entry *entry, const surroundings *around) {
    if (entry->continued || entry->placed == SB_PLACED_WITH_USER)
        return false;
    if (entry->placed == SB_PLACED_AS_SENT && move_nearby(entry, around)) {
        entry->placed = SB_PLACED_NEARBY;
        return true;
    }
    sb_entry *host = pick_user_turn(entry, around);
    if (host) {
        entry->host = host;
        entry->placed = SB_PLACED_WITH_USER;
    }
    return host;
}

static surroundings survey(const sb_layout *layout, bool after_refusal) {
    surroundings around = {0};
    sb_entry *end = layout->entries + layout->count;
    for (sb_entry *entry = layout->entries; entry < end; entry++) {
        if (role_as_sent(entry) != SB_ROLE_SYSTEM)
            break;
        if (!around.opening && sb_layout_has(layout, entry) && is_carried_as(entry, SB_ROLE_SYSTEM))
            around.opening = entry;
    }
    for (sb_entry *entry = layout->entries; entry < end && !after_refusal; entry++)
        if (is_carried_as(entry, SB_ROLE_USER))
            around.last_user = entry + 1 < end ? entry : NULL;
    return around;
}

bool sb_layout_move_lost(sb_layout *layout, bool after_refusal) {
    surroundings around = survey(layout, after_refusal);
    sb_entry *end = layout->entries + layout->count;
    sb_entry *next = layout->entries, *user = layout->entries;
    for (sb_entry *entry = layout->entries; entry < end; entry++) {
        while (next < end && (next <= entry || role_as_sent(next) == SB_ROLE_SYSTEM))
            next++;
        while (user < end && (user <= entry || !is_carried_as(user, SB_ROLE_USER)))
            user++;
        around.next = next < end ? next : NULL;
        around.later_user = user < end ? user : NULL;
        if (entry->lost && !move(entry, &around))
            return false;
        if (role_as_sent(entry) != SB_ROLE_SYSTEM)
            around.previous = entry;
        if (is_carried_as(entry, SB_ROLE_USER))
            around.earlier_user = entry;
    }
    return true;
}

/* The higher, the likelier it is that a template refuses the entry. 0: it is not to blame. */
static int suspicion(const sb_layout *layout, const sb_entry *entry) {
    if (!sb_layout_has(layout, entry) || entry->continued || entry->placed == SB_PLACED_WITH_USER)
        return 0;
    if (entry->role == SB_ROLE_SYSTEM)
        return entry->host == entry && entry != layout->entries ? 2 : 1;
    return entry->placed == SB_PLACED_NEARBY ? 3 : 0;
}

bool sb_layout_blame(sb_layout *layout) {
    int highest = 0;
    for (size_t i = 0; i < layout->count; i++)
        highest = SB_MAX(highest, suspicion(layout, &layout->entries[i]));
    for (size_t i = 0; i < layout->count; i++)
        layout->entries[i].lost = highest && suspicion(layout, &layout->entries[i]) == highest;
    return highest;
}
