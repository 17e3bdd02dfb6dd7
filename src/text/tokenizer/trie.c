#include "text/tokenizer/trie.h"

#include "base/alloc.h"
#include "base/util.h"

#include <stdlib.h>

typedef struct {
    const char *bytes;
    uint32_t length;
    sb_token id;
    uint32_t node; /* where its bytes have led so far */
} entry;

static int compare_entries(const void *first, const void *second) {
    const entry *a = first, *b = second;
    int order = memcmp(a->bytes, b->bytes, SB_MIN(a->length, b->length));
    if (order == 0 && a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

/* In sorted order, a piece needs a node for each byte after the start that it shares. */
static size_t count_nodes(const entry *entries, size_t count) {
    size_t nodes = 1;
    for (size_t i = 0; i < count; i++) {
        size_t shared = 0, most = i ? SB_MIN(entries[i - 1].length, entries[i].length) : 0;
        while (shared < most && entries[i - 1].bytes[shared] == entries[i].bytes[shared])
            shared++;
        nodes += entries[i].length - shared;
    }
    return nodes;
}

/* Takes all the sorted pieces one byte deeper at a time, which meets parents in ascending order. */
static void add_nodes(sb_trie *trie, entry *entries, size_t count) {
    uint32_t made = 1, placed = 0; /* the nodes before `placed` know where their children start */
    trie->nodes[SB_TRIE_ROOT].token = SB_NO_TOKEN;
    for (uint32_t depth = 0; count; depth++) {
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            entry piece = entries[i];
            uint8_t byte = (uint8_t)piece.bytes[depth];
            bool is_new = placed <= piece.node || trie->labels[made - 1] != byte;
            while (placed <= piece.node)
                trie->nodes[placed++].first_child = made;
            if (is_new) {
                trie->labels[made] = byte;
                trie->nodes[made++].token = SB_NO_TOKEN;
            }
            piece.node = made - 1;
            if (piece.length == depth + 1)
                trie->nodes[piece.node].token = piece.id;
            else
                entries[kept++] = piece;
        }
        count = kept;
    }
    while (placed <= made)
        trie->nodes[placed++].first_child = made;
}

sb_status sb_trie_build(sb_trie *trie, const sb_piece_table *pieces, sb_error *error) {
    entry *entries = sb_alloc(pieces->count, sizeof *entries);
    if (!entries)
        return SB_FAIL_NOMEM(error);
    size_t count = 0;
    for (sb_token id = 0; (size_t)id < pieces->count; id++) {
        sb_string piece = sb_piece_table_get(pieces, id);
        if (piece.length)
            entries[count++] = (entry){piece.bytes, (uint32_t)piece.length, id, SB_TRIE_ROOT};
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    size_t node_count = count_nodes(entries, count);
    trie->nodes = sb_alloc(node_count + 1, sizeof *trie->nodes);
    trie->labels = sb_alloc_zeroed(node_count, sizeof *trie->labels);
    if (trie->nodes && trie->labels)
        add_nodes(trie, entries, count);
    sb_free(entries);
    return trie->nodes && trie->labels ? SB_OK : SB_FAIL_NOMEM(error);
}

void sb_trie_free(sb_trie *trie) {
    sb_free(trie->nodes);
    sb_free(trie->labels);
    *trie = (sb_trie){0};
}
