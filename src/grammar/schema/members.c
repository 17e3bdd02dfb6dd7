/* The order of an object's members. If all the named ones are required, they come in the schema's
 * order and any others follow. Otherwise a roster lets them come in any order: the network then
 * grows only with the keys, and the matcher remembers which it has seen. */
#include "grammar/schema/compiler.h"

#include <stdlib.h>

/* From the colon on. */
static sb_node_id read_value(sb_compiler *c, sb_position at, const sb_member *member,
                             sb_node_id next) {
    return sb_read_mark(c, at, SB_MARK_COLON, sb_read_value(c, member->value, next));
}

/* At least one member without a name, and at most `limit`. */
static sb_node_id read_unnamed(sb_compiler *c, sb_position at, sb_node_id routine, uint32_t limit,
                               sb_node_id close) {
    sb_network *network = c->network;
    if (routine == SB_DEAD_END || limit == 0)
        return SB_DEAD_END;
    sb_node_id entry = sb_node_placeholder(network);
    sb_node_id more = sb_node_below(network, limit, sb_read_mark(c, at, SB_MARK_COMMA, entry));
    sb_node_id after = sb_node_either(network, more, close);
    if (limit != SB_NO_MAXIMUM)
        after = sb_node_make(network, SB_NODE_COUNT, limit, after);
    sb_node_fill(network, entry, sb_node_make(network, SB_NODE_CALL, routine, after));
    return entry;
}

static sb_node_id read_in_order(sb_compiler *c, sb_members members, sb_node_id brace) {
    sb_network *network = c->network;
    uint32_t room = members.total.high;
    room -= room == SB_NO_MAXIMUM ? 0 : (uint32_t)members.count;
    sb_node_id close = sb_read_mark(c, members.at, SB_MARK_CLOSE, SB_RETURN);
    sb_node_id rest = read_unnamed(c, members.at, members.unnamed, room, close);
    for (size_t written = members.count; written > 0; written--) {
        const sb_member *member = &members.named[written - 1];
        bool may_close = written == members.count && written >= members.total.low;
        sb_node_id after = sb_node_either(network, sb_read_mark(c, members.at, SB_MARK_COMMA, rest),
                                          may_close ? close : SB_DEAD_END);
        rest = sb_node_word(network, member->key, read_value(c, members.at, member, after));
    }
    rest = sb_read_mark(c, members.at, SB_MARK_FIRST, rest);
    return sb_node_either(network, rest, members.count || members.total.low ? SB_DEAD_END : brace);
}

/* The sorted keys from `first` to `last`, which share the `offset` bytes that have been read. */
typedef struct {
    size_t first, last, offset;
    sb_node_id entry; /* a placeholder */
} key_group;

typedef struct {
    sb_network *network;
    const sb_member *named;
    sb_node_id first_member;
    SB_LIST(key_group) groups;
} key_trie;

static sb_node_id add_group(key_trie *t, size_t first, size_t last, size_t offset) {
    key_group group = {first, last, offset, sb_node_placeholder(t->network)};
    (void)SB_PUSH(&t->network->effort, t->groups, group);
    return sb_node_vacant(t->network, first, last, group.entry);
}

/* Reads what the keys have in common, and branches. A key that starts another has a NUL there. */
static sb_node_id read_group(key_trie *t, key_group group) {
    sb_string low = t->named[group.first].key, high = t->named[group.last].key;
    size_t fork = group.offset;
    while (fork < low.length && low.bytes[fork] == high.bytes[fork])
        fork++;
    sb_node_id ways = SB_DEAD_END;
    if (group.first == group.last)
        ways = t->first_member + (sb_node_id)group.first;
    else if (sb_effort_spend(&t->network->effort, group.last - group.first))
        for (size_t first = group.first, last = first; last <= group.last; last++)
            if (last == group.last ||
                t->named[last].key.bytes[fork] != t->named[last + 1].key.bytes[fork]) {
                ways = sb_node_either(t->network, ways, add_group(t, first, last, fork));
                first = last + 1;
            }
    return sb_node_word(t->network, (sb_string){low.bytes + group.offset, fork - group.offset},
                        ways);
}

/* Reads the key of a member that may come next, and goes on at that member's node. */
static sb_node_id read_key(sb_network *network, sb_members members, sb_node_id first_member) {
    key_trie t = {network, members.named, first_member, {0}};
    sb_node_id entry = add_group(&t, 0, members.count - 1, 0);
    for (size_t i = 0; i < t.groups.count && sb_effort_ok(&network->effort); i++) {
        key_group group = t.groups.items[i];
        sb_node_fill(network, group.entry, read_group(&t, group));
    }
    sb_free(t.groups.items);
    return entry;
}

static int compare_members(const void *a, const void *b) {
    return sb_word_compare(&((const sb_member *)a)->key, &((const sb_member *)b)->key);
}

static sb_node_id read_in_any_order(sb_compiler *c, sb_members members, sb_node_id brace) {
    sb_network *network = c->network;
    qsort(members.named, members.count, sizeof *members.named, compare_members);
    sb_node_id roster = sb_node_roster(network, members.count + 1, members.total);
    sb_node_id first = roster + 1, unnamed = first + (sb_node_id)members.count;
    sb_node_id member = read_key(network, members, first);
    member = sb_node_either(network, member,
                            sb_node_vacant(network, members.count, members.count, unnamed));

    sb_node_id more = sb_node_vacant(network, 0, members.count,
                                     sb_read_mark(c, members.at, SB_MARK_COMMA, member));
    sb_node_id close = sb_node_make(network, SB_NODE_COMPLETE, 0,
                                    sb_read_mark(c, members.at, SB_MARK_CLOSE, SB_RETURN));
    sb_node_id after = sb_node_either(network, more, close);
    for (sb_node_id i = 0; i < members.count; i++)
        sb_node_fill_member(network, first + i, members.named[i].required,
                            read_value(c, members.at, &members.named[i], after));
    sb_node_fill_member(network, unnamed, false,
                        sb_node_make(network, SB_NODE_CALL, members.unnamed, after));

    sb_node_id empty = sb_node_make(network, SB_NODE_COMPLETE, 0, brace);
    sb_node_id some = sb_node_vacant(network, 0, members.count,
                                     sb_read_mark(c, members.at, SB_MARK_FIRST, member));
    sb_node_fill(network, roster, sb_node_either(network, some, empty));
    return roster;
}

sb_node_id sb_read_members(sb_compiler *c, sb_members members) {
    if (!sb_effort_ok(c->effort))
        return SB_DEAD_END;
    bool in_order = members.required_count == members.count && !(c->any_order && members.count);
    sb_node_id brace = sb_read_mark(c, members.at, SB_MARK_EMPTY, SB_RETURN);
    return sb_read_mark(c, members.at, SB_MARK_OPEN,
                        in_order ? read_in_order(c, members, brace)
                                 : read_in_any_order(c, members, brace));
}
