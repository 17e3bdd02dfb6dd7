/* Which members of a roster an object has so far, and so which may follow. A checklist allows a
 * member only if the object can still be finished after it. */
#ifndef SB_GRAMMAR_CHECKLIST_H
#define SB_GRAMMAR_CHECKLIST_H

#include "grammar/network.h"

/* It has no padding, and nothing that has ceased to matter, as it is a key. */
typedef struct {
    sb_node_id first_member;
    uint32_t count;
    uint32_t missing;  /* required members */
    uint32_t short_by; /* distinct members, of the minimum */
    uint32_t room;     /* members, up to the maximum; or SB_NO_MAXIMUM */
    uint32_t strays;   /* members without a name, written while others are owed */
    uint32_t seen[];   /* a bit for each member */
} sb_checklist;

enum { SB_CHECKLIST_MAX_SIZE = sizeof(sb_checklist) + (SB_MEMBER_LIMIT + 1) / 8 };

size_t sb_checklist_size(const sb_checklist *list);

/* `list` has room for SB_CHECKLIST_MAX_SIZE bytes. */
void sb_checklist_start(sb_checklist *list, const sb_roster *roster);

bool sb_checklist_allows_any(const sb_checklist *list, const sb_node *nodes, sb_range members);
void sb_checklist_check_off(sb_checklist *list, const sb_node *nodes, sb_node_id member);
bool sb_checklist_is_complete(const sb_checklist *list);

#endif
