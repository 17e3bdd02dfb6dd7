#include "grammar/network.h"

#include "base/util.h"

#include <string.h>

enum { NODE_WORK = 24 };

static sb_node_id add(sb_network *network, sb_node node) {
    return sb_effort_spend(&network->effort, NODE_WORK) &&
                   SB_PUSH(&network->effort, network->nodes, node)
               ? (sb_node_id)network->nodes.count - 1
               : SB_DEAD_END;
}

void sb_network_start(sb_network *network, size_t work) {
    *network = (sb_network){.effort.work = work};
    add(network, (sb_node){.kind = SB_NODE_FAIL});
    add(network, (sb_node){.kind = SB_NODE_RETURN});
    for (sb_node_id tail = SB_RETURN; tail < SB_LONGEST_TAIL; tail++)
        sb_node_byte(network, 0x80, 0xBF, tail);
}

void sb_network_rewind(sb_network *network, sb_node_id first) {
    network->nodes.count = first;
    while (network->rosters.count &&
           network->rosters.items[network->rosters.count - 1].start >= first)
        network->rosters.count--;
}

sb_node_id sb_node_make(sb_network *network, sb_node_kind kind, uint32_t value, sb_node_id next) {
    if (next == SB_DEAD_END)
        return SB_DEAD_END;
    return add(network, (sb_node){.kind = (uint8_t)kind, .next = next, .value = value});
}

sb_node_id sb_node_byte(sb_network *network, uint32_t low, uint32_t high, sb_node_id next) {
    if (next == SB_DEAD_END)
        return SB_DEAD_END;
    return add(network, (sb_node){SB_NODE_BYTE, (uint8_t)low, (uint8_t)high, next, 0});
}

sb_node_id sb_node_word(sb_network *network, sb_string word, sb_node_id next) {
    for (size_t i = word.length; i-- > 0 && next != SB_DEAD_END;)
        next = sb_node_byte(network, (uint8_t)word.bytes[i], (uint8_t)word.bytes[i], next);
    return next;
}

sb_node_id sb_node_text(sb_network *network, const char *text, sb_node_id next) {
    return sb_node_word(network, sb_string_of(text), next);
}

sb_node_id sb_node_either(sb_network *network, sb_node_id a, sb_node_id b) {
    if (a == SB_DEAD_END || b == SB_DEAD_END)
        return a == SB_DEAD_END ? b : a;
    return sb_node_make(network, SB_NODE_SPLIT, a, b);
}

sb_node_id sb_node_below(sb_network *network, uint32_t maximum, sb_node_id next) {
    if (maximum == SB_NO_MAXIMUM)
        return next;
    return maximum ? sb_node_make(network, SB_NODE_BELOW, maximum, next) : SB_DEAD_END;
}

sb_node_id sb_node_placeholder(sb_network *network) {
    return add(network, (sb_node){.kind = SB_NODE_SPLIT});
}

void sb_node_fill(sb_network *network, sb_node_id placeholder, sb_node_id target) {
    if (sb_effort_ok(&network->effort))
        network->nodes.items[placeholder].next = target;
}

sb_node_id sb_node_roster(sb_network *network, size_t count, sb_range total) {
    if (count > SB_MEMBER_LIMIT)
        sb_effort_too_large(&network->effort);
    uint32_t roster = (uint32_t)network->rosters.count;
    sb_node_id start = add(network, (sb_node){.kind = SB_NODE_ROSTER, .value = roster});
    for (size_t i = 0; i < count; i++)
        add(network, (sb_node){.kind = SB_NODE_MEMBER, .value = roster});
    (void)SB_PUSH(&network->effort, network->rosters,
                  (sb_roster){start, start + 1, (uint32_t)count, 0, total});
    return start;
}

void sb_node_fill_member(sb_network *network, sb_node_id member, bool required, sb_node_id target) {
    if (!sb_effort_ok(&network->effort))
        return;
    sb_node *node = &network->nodes.items[member];
    node->next = target;
    node->low = required;
    network->rosters.items[node->value].required_count += required;
}

sb_node_id sb_node_vacant(sb_network *network, size_t first, size_t last, sb_node_id next) {
    return sb_node_make(network, SB_NODE_VACANT, (uint32_t)(first << 16 | last), next);
}

/* What pruning knows of one node. A link is a node's `next` or `value`, numbered 2 * node + which;
 * 0 ends a list. */
typedef struct {
    uint32_t newest_link; /* of those that point here */
    uint32_t previous_link[2];
    int missing;             /* how many more of its links must prove alive */
    uint32_t optional_alive; /* of a roster's members */
    sb_node_id queued_after;
} liveness;

typedef struct {
    const sb_network *network;
    sb_node_id first, queue;
    liveness *facts; /* of the nodes from `first` on */
} pruner;

static void prove_link(pruner *p, sb_node_id node) {
    liveness *fact = &p->facts[node - p->first];
    if (--fact->missing == 0) {
        fact->queued_after = p->queue;
        p->queue = node;
    }
}

static void watch_link(pruner *p, sb_node_id node, uint32_t which, sb_node_id target) {
    if (target >= p->first) {
        p->facts[node - p->first].previous_link[which] = p->facts[target - p->first].newest_link;
        p->facts[target - p->first].newest_link = 2 * node + which;
    } else if (!sb_node_is_dead(p->network, target)) {
        prove_link(p, node);
    }
}

static uint32_t fewest_members(const sb_roster *roster) {
    return SB_MAX(roster->total.low, roster->required_count);
}

/* A roster needs its required members, and as many others as make up its minimum. */
static void prove_member(pruner *p, const sb_node *member) {
    const sb_roster *roster = &p->network->rosters.items[member->value];
    liveness *fact = &p->facts[roster->start - p->first];
    if (member->low || roster->required_count + fact->optional_alive++ < fewest_members(roster))
        prove_link(p, roster->start);
}

void sb_network_prune(sb_network *network, sb_node_id first) {
    if (!sb_effort_ok(&network->effort))
        return;
    size_t count = network->nodes.count;
    pruner p = {network, first, SB_DEAD_END, sb_alloc_zeroed(count - first + 1, sizeof(liveness))};
    if (!p.facts) {
        sb_effort_out_of_memory(&network->effort);
        return;
    }
    for (sb_node_id id = first; id < count; id++) {
        const sb_node *node = &network->nodes.items[id];
        p.facts[id - first].missing = node->kind == SB_NODE_CALL ? 2 : 1;
        if (node->kind == SB_NODE_ROSTER)
            p.facts[id - first].missing +=
                (int)fewest_members(&network->rosters.items[node->value]);
        watch_link(&p, id, 0, node->next);
        if (node->kind == SB_NODE_CALL || node->kind == SB_NODE_SPLIT)
            watch_link(&p, id, 1, node->value);
    }
    while (p.queue != SB_DEAD_END) {
        const liveness *alive = &p.facts[p.queue - first];
        const sb_node *node = &network->nodes.items[p.queue];
        p.queue = alive->queued_after;
        if (node->kind == SB_NODE_MEMBER)
            prove_member(&p, node);
        for (uint32_t link = alive->newest_link; link;
             link = p.facts[link / 2 - first].previous_link[link % 2])
            prove_link(&p, link / 2);
    }
    for (sb_node_id id = first; id < count; id++)
        if (p.facts[id - first].missing > 0)
            network->nodes.items[id] = (sb_node){.kind = SB_NODE_FAIL};
    sb_free(p.facts);
}
