#include "grammar/dfa.h"

#include "base/utf8.h"
#include "base/util.h"
#include "grammar/interner.h"

#include <stdlib.h>
#include <string.h>

enum { STATE_WORK = 12, EDGE_WORK = 12 };

static bool add_state(sb_effort *effort, sb_dfa *dfa, bool accepting) {
    uint32_t edge = (uint32_t)dfa->edges.count;
    return sb_effort_spend(effort, STATE_WORK) &&
           SB_PUSH(effort, dfa->states, (sb_dfa_state){edge, edge, accepting});
}

bool sb_dfa_add_state(sb_effort *effort, sb_dfa *dfa, bool accepting) {
    return dfa->states.count < SB_DFA_STATE_LIMIT ? add_state(effort, dfa, accepting)
                                                  : sb_effort_too_large(effort);
}

static void append_edge(sb_effort *effort, sb_dfa *dfa, sb_range range, uint32_t target) {
    if (range.low > range.high || !sb_effort_spend(effort, EDGE_WORK))
        return;
    sb_dfa_state *state = &dfa->states.items[dfa->states.count - 1];
    if (state->end_edge > state->first_edge) {
        sb_dfa_edge *last = &dfa->edges.items[state->end_edge - 1];
        if (last->target == target && last->range.high + 1 == range.low) {
            last->range.high = range.high;
            return;
        }
    }
    if (SB_PUSH(effort, dfa->edges, (sb_dfa_edge){range, target}))
        state->end_edge++;
}

void sb_dfa_add_edge(sb_effort *effort, sb_dfa *dfa, sb_range range, uint32_t target) {
    append_edge(effort, dfa, (sb_range){range.low, SB_MIN(range.high, SB_FIRST_SURROGATE - 1)},
                target);
    append_edge(effort, dfa, (sb_range){SB_MAX(range.low, SB_LAST_SURROGATE + 1), range.high},
                target);
}

void sb_dfa_free(sb_dfa *dfa) {
    sb_free(dfa->states.items);
    sb_free(dfa->edges.items);
    *dfa = (sb_dfa){0};
}

sb_dfa sb_dfa_of_length(sb_effort *effort, uint32_t length) {
    sb_dfa dfa = {0};
    for (uint32_t seen = 0; seen <= length && sb_dfa_add_state(effort, &dfa, seen == length);
         seen++)
        sb_dfa_add_edge(effort, &dfa, (sb_range){0, SB_LAST_CHARACTER}, SB_MIN(seen + 1, length));
    return dfa;
}

int sb_word_compare(const void *left, const void *right) {
    const sb_string *a = left, *b = right;
    int order = memcmp(a->bytes, b->bytes, SB_MIN(a->length, b->length));
    return order ? order : SB_ORDER(a->length, b->length);
}

static size_t read_character(sb_string word, size_t offset, uint32_t *character) {
    int32_t decoded;
    size_t size = sb_utf8_decode(word.bytes + offset, word.length - offset, &decoded);
    *character = decoded < 0 ? SB_REPLACEMENT_CHARACTER : (uint32_t)decoded;
    return size;
}

/* The sorted words that share their first `offset` bytes: one state of a trie. */
typedef struct {
    size_t first, end, offset;
} word_group;

sb_dfa sb_dfa_of_words(sb_effort *effort, sb_string *words, size_t count) {
    if (count > 1)
        qsort(words, count, sizeof *words, sb_word_compare);
    sb_dfa dfa = {0};
    SB_LIST(word_group) groups = {0};
    (void)SB_PUSH(effort, groups, (word_group){0, count, 0});
    for (size_t state = 0; state < groups.count && sb_effort_ok(effort); state++) {
        word_group group = groups.items[state];
        size_t at = group.first;
        while (at < group.end && words[at].length == group.offset)
            at++;
        add_state(effort, &dfa, at > group.first);
        while (at < group.end && sb_effort_ok(effort)) {
            uint32_t character, other;
            size_t first = at, size = read_character(words[at], group.offset, &character);
            while (++at < group.end && read_character(words[at], group.offset, &other) == size &&
                   other == character)
                sb_effort_spend(effort, 1);
            sb_dfa_add_edge(effort, &dfa, (sb_range){character, character}, (uint32_t)groups.count);
            (void)SB_PUSH(effort, groups, (word_group){first, at, group.offset + size});
        }
    }
    sb_free(groups.items);
    return dfa;
}

/* Where `character` leads. *last is how far up that answer stays the same. */
static uint32_t follow(const sb_dfa *dfa, uint32_t state, uint32_t character, uint32_t *last) {
    *last = SB_LAST_CHARACTER;
    if (state == SB_DFA_NOWHERE)
        return SB_DFA_NOWHERE;
    uint32_t low = dfa->states.items[state].first_edge, high = dfa->states.items[state].end_edge;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        const sb_dfa_edge *edge = &dfa->edges.items[middle];
        if (edge->range.high < character) {
            low = middle + 1;
        } else if (edge->range.low > character) {
            *last = edge->range.low - 1;
            high = middle;
        } else {
            *last = edge->range.high;
            return edge->target;
        }
    }
    return SB_DFA_NOWHERE;
}

static bool is_accepting(const sb_dfa *dfa, uint32_t state) {
    return state != SB_DFA_NOWHERE && dfa->states.items[state].accepting;
}

sb_dfa sb_dfa_combine(sb_effort *effort, const sb_dfa *a, sb_dfa_operator join, const sb_dfa *b) {
    sb_dfa dfa = {0};
    sb_interner pairs = {0};
    uint32_t id;
    sb_intern(effort, &pairs, (uint32_t[2]){0, 0}, sizeof(uint32_t[2]), &id);
    for (size_t state = 0; state < pairs.entries.count && sb_effort_ok(effort); state++) {
        const uint32_t *pair = pairs.entries.items[state].key;
        bool b_agrees = is_accepting(b, pair[1]) == (join == SB_DFA_AND);
        sb_dfa_add_state(effort, &dfa, is_accepting(a, pair[0]) && b_agrees);
        for (uint32_t low = 0, high; low <= SB_LAST_CHARACTER && sb_effort_spend(effort, 4);
             low = high + 1) {
            uint32_t a_last, b_last;
            uint32_t next[2] = {follow(a, pair[0], low, &a_last), follow(b, pair[1], low, &b_last)};
            high = SB_MIN(a_last, b_last);
            if (next[0] == SB_DFA_NOWHERE || (next[1] == SB_DFA_NOWHERE && join == SB_DFA_AND))
                continue;
            if (sb_intern(effort, &pairs, next, sizeof next, &id))
                sb_dfa_add_edge(effort, &dfa, (sb_range){low, high}, id);
        }
    }
    sb_interner_free(&pairs);
    return dfa;
}

void sb_dfa_restrict(sb_effort *effort, sb_dfa *dfa, sb_dfa_operator join, sb_dfa other) {
    sb_dfa combined = sb_dfa_combine(effort, dfa, join, &other);
    sb_dfa_free(dfa);
    sb_dfa_free(&other);
    *dfa = combined;
}

bool sb_dfa_accepts(sb_effort *effort, const sb_dfa *dfa, sb_string word) {
    if (!sb_effort_spend(effort, 1 + word.length))
        return false;
    uint32_t state = 0;
    for (size_t offset = 0; offset < word.length;) {
        uint32_t character, last;
        offset += read_character(word, offset, &character);
        state = follow(dfa, state, character, &last);
    }
    return is_accepting(dfa, state);
}

/* One of the edges into a state, and the one before it. Numbered from 1. */
typedef struct {
    uint32_t source, previous;
} arrival;

static void search_backwards(const sb_dfa *dfa, uint32_t *distances, uint32_t *newest,
                             arrival *arrivals, uint32_t *queue) {
    size_t queued = 0;
    for (uint32_t state = 0; state < dfa->states.count; state++) {
        const sb_dfa_state *from = &dfa->states.items[state];
        distances[state] = from->accepting ? 0 : SB_DFA_NOWHERE;
        if (from->accepting)
            queue[queued++] = state;
        for (uint32_t edge = from->first_edge; edge < from->end_edge; edge++) {
            uint32_t target = dfa->edges.items[edge].target;
            arrivals[edge + 1] = (arrival){state, newest[target]};
            newest[target] = edge + 1;
        }
    }
    for (size_t done = 0; done < queued; done++)
        for (uint32_t at = newest[queue[done]]; at; at = arrivals[at].previous)
            if (distances[arrivals[at].source] == SB_DFA_NOWHERE) {
                distances[arrivals[at].source] = distances[queue[done]] + 1;
                queue[queued++] = arrivals[at].source;
            }
}

uint32_t *sb_dfa_distances(sb_effort *effort, const sb_dfa *dfa) {
    if (!sb_effort_spend(effort, dfa->states.count + dfa->edges.count))
        return NULL;
    uint32_t *distances = sb_alloc(dfa->states.count, sizeof *distances);
    uint32_t *newest = sb_alloc_zeroed(dfa->states.count, sizeof *newest);
    uint32_t *queue = sb_alloc(dfa->states.count, sizeof *queue);
    arrival *arrivals = sb_alloc(dfa->edges.count + 1, sizeof *arrivals);
    if (distances && newest && queue && arrivals) {
        search_backwards(dfa, distances, newest, arrivals, queue);
    } else {
        sb_effort_out_of_memory(effort);
        sb_free(distances);
        distances = NULL;
    }
    sb_free(newest);
    sb_free(queue);
    sb_free(arrivals);
    return distances;
}

bool sb_dfa_is_empty(sb_effort *effort, const sb_dfa *dfa) {
    uint32_t *distances = sb_dfa_distances(effort, dfa);
    bool empty = !distances || distances[0] == SB_DFA_NOWHERE;
    sb_free(distances);
    return empty;
}
