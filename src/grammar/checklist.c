#include "grammar/checklist.h"

#include "base/util.h"

#include <string.h>

/* A model that does not know a required name could write other keys without end. */
enum { STRAY_LIMIT = 16 };

static size_t seen_size(const sb_checklist *list) {
    return sb_divide_up(list->count, 32) * sizeof *list->seen;
}

size_t sb_checklist_size(const sb_checklist *list) {
    return sizeof *list + seen_size(list);
}

void sb_checklist_start(sb_checklist *list, const sb_roster *roster) {
    *list = (sb_checklist){.first_member = roster->first_member,
                           .count = roster->count,
                           .missing = roster->required_count,
                           .short_by = roster->total.low,
                           .room = roster->total.high};
    memset(list->seen, 0, seen_size(list));
}

static bool has_seen(const sb_checklist *list, uint32_t member) {
    return list->seen[member / 32] >> member % 32 & 1;
}

static bool is_unnamed(const sb_checklist *list, uint32_t member) {
    return member + 1 == list->count;
}

static uint32_t owed(const sb_checklist *list) {
    return SB_MAX(list->missing, list->short_by);
}

static bool allows(const sb_checklist *list, const sb_node *nodes, uint32_t member) {
    if (has_seen(list, member))
        return is_unnamed(list, member) && list->room > owed(list) && list->strays < STRAY_LIMIT;
    const sb_node *node = &nodes[list->first_member + member];
    return node->kind == SB_NODE_MEMBER && (node->low || list->room > list->missing);
}

bool sb_checklist_allows_any(const sb_checklist *list, const sb_node *nodes, sb_range members) {
    for (uint32_t member = members.low; member <= members.high; member++)
        if (allows(list, nodes, member))
            return true;
    return false;
}

void sb_checklist_check_off(sb_checklist *list, const sb_node *nodes, sb_node_id member) {
    uint32_t number = member - list->first_member;
    list->missing -= nodes[member].low;
    list->short_by -= list->short_by && !has_seen(list, number);
    list->room -= list->room != SB_NO_MAXIMUM;
    list->strays = owed(list) ? list->strays + is_unnamed(list, number) : 0;
    list->seen[number / 32] |= 1u << number % 32;
}

bool sb_checklist_is_complete(const sb_checklist *list) {
    return owed(list) == 0;
}
