#include "base/string_finder.h"

#include "base/alloc.h"

/* Node 0 is the root, so 0 also stands for no child and no sibling. */
typedef struct {
    uint32_t first_child, next_sibling;
    uint32_t fallback; /* the node of the longest proper suffix */
    uint32_t depth, match_length, match_index;
    char byte;
} node;

struct sb_string_finder {
    uint32_t node_count, string_count;
    node nodes[];
};

static uint32_t find_child(const node *nodes, uint32_t parent, char byte) {
    uint32_t child = nodes[parent].first_child;
    while (child && nodes[child].byte != byte)
        child = nodes[child].next_sibling;
    return child;
}

static uint32_t follow(const node *nodes, uint32_t from, char byte) {
    uint32_t child;
    while (!(child = find_child(nodes, from, byte)) && from)
        from = nodes[from].fallback;
    return child;
}

sb_string_finder *sb_string_finder_create(size_t total_length) {
    /* After the nodes comes the queue that finishing needs. */
    sb_string_finder *finder =
        sb_alloc(1, sizeof *finder + (total_length + 1) * (sizeof(node) + sizeof(uint32_t)));
    if (finder) {
        *finder = (sb_string_finder){.node_count = 1};
        finder->nodes[0] = (node){0};
    }
    return finder;
}

void sb_string_finder_add(sb_string_finder *finder, const char *bytes, size_t length) {
    node *nodes = finder->nodes;
    uint32_t at = 0, index = finder->string_count++;
    for (size_t i = 0; i < length; i++) {
        uint32_t child = find_child(nodes, at, bytes[i]);
        if (!child) {
            child = finder->node_count++;
            nodes[child] = (node){.next_sibling = nodes[at].first_child,
                                  .depth = nodes[at].depth + 1,
                                  .byte = bytes[i]};
            nodes[at].first_child = child;
        }
        at = child;
    }
    if (!nodes[at].match_length) {
        nodes[at].match_length = nodes[at].depth;
        nodes[at].match_index = index;
    }
}

/* Breadth first, because a node's fallback is shallower than it is. */
void sb_string_finder_finish(sb_string_finder *finder) {
    node *nodes = finder->nodes;
    uint32_t *queue = (uint32_t *)(nodes + finder->node_count);
    queue[0] = 0;
    for (size_t head = 0, tail = 1; head < tail; head++) {
        uint32_t parent = queue[head];
        for (uint32_t at = nodes[parent].first_child; at; at = nodes[at].next_sibling) {
            node *child = &nodes[at];
            child->fallback = parent ? follow(nodes, nodes[parent].fallback, child->byte) : 0;
            if (!child->match_length) {
                child->match_length = nodes[child->fallback].match_length;
                child->match_index = nodes[child->fallback].match_index;
            }
            queue[tail++] = at;
        }
    }
}

sb_finder_state sb_string_finder_advance(const sb_string_finder *finder, sb_finder_state state,
                                         char byte) {
    uint32_t at = follow(finder->nodes, state.node, byte);
    const node *reached = &finder->nodes[at];
    return (sb_finder_state){at, reached->depth, reached->match_length, reached->match_index};
}
