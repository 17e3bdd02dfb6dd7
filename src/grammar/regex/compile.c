/* A tree becomes a nondeterministic automaton, built from its end backwards, and the subset
 * construction makes that deterministic. Since whatever follows a lookahead is built before it,
 * a lookahead is the intersection of two finished automata. */
#include "grammar/regex/regex.h"

#include "base/buffer.h"
#include "base/util.h"
#include "grammar/interner.h"
#include "grammar/regex/syntax.h"

#include <stdlib.h>

typedef enum { FAIL, MATCH, SET, SPLIT, BOUNDARY } step_kind;

typedef struct {
    step_kind kind;
    uint32_t next, other;
    uint32_t visit; /* the last closure that came by */
    sb_boundary boundary;
    sb_charset set;
} step;

/* The steps that every automaton starts with. REST matches whatever is left of the text. */
enum { FAILED, MATCHED, REST_CHARACTER, REST };
enum { STEP_WORK = 32, STEP_LIMIT = 1 << 17 };

/* A member of a subset is a SET step, and the side that its character must be on, or UNKNOWN. */
enum { UNKNOWN = SB_SIDE_COUNT, SIDE_BITS = 3 };

typedef struct {
    sb_effort *effort;
    sb_arena arena;
    SB_LIST(step) steps;
    sb_side side_count; /* only the first two, unless the pattern tells the others apart */
    sb_id_list pending;
    sb_id_list undecided; /* boundaries that depend on what comes next */
    sb_id_list subset;    /* whether it accepts, then its members */
    uint32_t visit;
    int open_loops;
} compiler;

static const sb_range all_characters = {0, SB_LAST_CHARACTER};

static uint32_t add(compiler *c, step made) {
    if (c->steps.count == STEP_LIMIT)
        sb_effort_too_large(c->effort);
    return sb_effort_spend(c->effort, STEP_WORK) && SB_PUSH(c->effort, c->steps, made)
               ? (uint32_t)c->steps.count - 1
               : FAILED;
}

static uint32_t either(compiler *c, uint32_t a, uint32_t b) {
    return a == FAILED ? b : add(c, (step){.kind = SPLIT, .next = a, .other = b});
}

/* Steps that were visited since `first_visit` for an UNKNOWN side are not visited again. */
static void visit_pending(compiler *c, sb_side before, unsigned after, uint32_t first_visit) {
    c->visit++;
    while (c->pending.count && sb_effort_ok(c->effort)) {
        uint32_t id = c->pending.items[--c->pending.count];
        step *current = &c->steps.items[id];
        if (current->visit == c->visit || current->visit == first_visit)
            continue;
        step_kind kind = current->kind;
        unsigned sides = sb_boundary_after(current->boundary, before);
        if (after == UNKNOWN && sides && sides != SB_ANY_SIDE) {
            (void)SB_PUSH(c->effort, c->undecided, id);
            continue;
        }
        current->visit = c->visit;
        if (kind == MATCH && (after == UNKNOWN || after == SB_SIDE_EDGE))
            c->subset.items[0] = true;
        if (kind == SET && after != SB_SIDE_EDGE)
            (void)SB_PUSH(c->effort, c->subset, id << SIDE_BITS | after);
        if (kind == SPLIT)
            (void)SB_PUSH(c->effort, c->pending, current->other);
        if (kind == SPLIT || sides == SB_ANY_SIDE || sides >> after & 1)
            (void)SB_PUSH(c->effort, c->pending, current->next);
    }
}

static int compare_ids(const void *a, const void *b) {
    return SB_ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Numbers the set of steps that the pending ones reach without reading a character. */
static bool close_subset(compiler *c, sb_interner *subsets, sb_side before, uint32_t *id) {
    uint32_t first_visit = c->visit + 1;
    c->subset.count = c->undecided.count = 0;
    if (!SB_PUSH(c->effort, c->subset, false))
        return false;
    visit_pending(c, before, UNKNOWN, first_visit);
    if (c->steps.items[REST].visit ==
        first_visit) { /* a match was found, so nothing else matters */
        c->subset.count = 1;
        c->undecided.count = 0;
        (void)SB_PUSH(c->effort, c->subset, REST_CHARACTER << SIDE_BITS | UNKNOWN);
    }
    for (sb_side after = 0; after < c->side_count && c->undecided.count; after++) {
        for (size_t i = 0; i < c->undecided.count; i++)
            (void)SB_PUSH(c->effort, c->pending, c->undecided.items[i]);
        visit_pending(c, before, after, first_visit);
    }
    if (!sb_effort_spend(c->effort, 4 * c->subset.count))
        return false;
    qsort(c->subset.items + 1, c->subset.count - 1, sizeof(uint32_t), compare_ids);
    return sb_intern(c->effort, subsets, c->subset.items, c->subset.count * sizeof(uint32_t), id);
}

static void add_edges(compiler *c, sb_dfa *dfa, sb_interner *subsets, const uint32_t *members,
                      size_t count) {
    for (uint32_t low = 0, high; low <= SB_LAST_CHARACTER && sb_effort_spend(c->effort, count);
         low = high + 1) {
        high = SB_LAST_CHARACTER;
        sb_side side =
            c->side_count == SB_SIDE_COUNT ? sb_regex_side_of(low, &high) : SB_SIDE_OTHER;
        for (size_t i = 0; i < count; i++) {
            unsigned wanted = members[i] % (1u << SIDE_BITS);
            if (wanted != UNKNOWN && wanted != side)
                continue;
            const step *member = &c->steps.items[members[i] >> SIDE_BITS];
            uint32_t last;
            if (sb_charset_lookup(member->set, low, &last))
                (void)SB_PUSH(c->effort, c->pending, member->next);
            high = SB_MIN(high, last);
        }
        uint32_t target;
        if (c->pending.count && close_subset(c, subsets, side, &target))
            sb_dfa_add_edge(c->effort, dfa, (sb_range){low, high}, target);
    }
}

static sb_dfa determinize(compiler *c, uint32_t start, sb_side before) {
    sb_dfa dfa = {0};
    sb_interner subsets = {0};
    uint32_t first;
    if (SB_PUSH(c->effort, c->pending, start))
        close_subset(c, &subsets, before, &first);
    for (size_t state = 0; state < subsets.entries.count; state++) {
        sb_interned subset = subsets.entries.items[state];
        const uint32_t *words = subset.key;
        if (!sb_dfa_add_state(c->effort, &dfa, words[0]))
            break;
        add_edges(c, &dfa, &subsets, words + 1, subset.size / sizeof *words - 1);
    }
    sb_interner_free(&subsets);
    return dfa;
}

static uint32_t add_boundary(compiler *c, sb_boundary boundary, uint32_t next) {
    return add(c, (step){.kind = BOUNDARY, .next = next, .boundary = boundary});
}

static bool accepts_any_rest(const sb_dfa *dfa, uint32_t state) {
    const sb_dfa_state *from = &dfa->states.items[state];
    uint32_t count = SB_LAST_SURROGATE - SB_FIRST_SURROGATE + 1;
    for (uint32_t i = from->first_edge; i < from->end_edge; i++)
        if (dfa->edges.items[i].target == state)
            count += dfa->edges.items[i].range.high - dfa->edges.items[i].range.low + 1;
    return from->accepting && count == SB_LAST_CHARACTER + 1;
}

/* Steps that match the whole rest of the text against `dfa`. States whose outcome is settled get
 * none, or a search would carry them along in every combination. */
static uint32_t embed(compiler *c, const sb_dfa *dfa) {
    sb_range *ranges = sb_effort_alloc(c->effort, &c->arena, dfa->edges.count, sizeof *ranges);
    uint32_t end = add_boundary(c, sb_boundary_between(SB_ANY_SIDE, SB_SIDE(EDGE)), MATCHED);
    uint32_t first = (uint32_t)c->steps.count;
    for (size_t state = 0; state < dfa->states.count; state++)
        add(c, (step){.kind = SPLIT});
    uint32_t *distances = sb_dfa_distances(c->effort, dfa);
    for (uint32_t state = 0; state < dfa->states.count && sb_effort_ok(c->effort); state++) {
        const sb_dfa_state *from = &dfa->states.items[state];
        uint32_t ways = accepts_any_rest(dfa, state) ? REST : from->accepting ? end : FAILED;
        for (uint32_t i = from->first_edge; i < from->end_edge && ways != REST; i++) {
            const sb_dfa_edge *edge = &dfa->edges.items[i];
            ranges[i] = edge->range;
            step read = {.kind = SET, .next = first + edge->target, .set = {&ranges[i], 1}};
            if (distances[edge->target] != SB_DFA_NOWHERE)
                ways = either(c, ways, add(c, read));
        }
        c->steps.items[first + state].next = ways;
    }
    sb_free(distances);
    return sb_effort_ok(c->effort) ? first : FAILED;
}

static uint32_t build(compiler *c, const sb_regex *node, uint32_t next);

static sb_dfa_operator join_of(const sb_regex *lookahead) {
    return lookahead->kind == SB_REGEX_FOLLOWED_BY ? SB_DFA_AND : SB_DFA_AND_NOT;
}

static uint32_t build_lookahead(compiler *c, const sb_regex *node, uint32_t next) {
    if (c->open_loops)
        sb_effort_fail(c->effort, SB_ERR_UNSUPPORTED,
                       "lookahead inside an unbounded repetition is not supported");
    uint32_t condition = build(c, node->last_child, REST), ways = FAILED;
    for (sb_side before = 0; before < c->side_count; before++) {
        sb_dfa rest = determinize(c, next, before);
        sb_dfa_restrict(c->effort, &rest, join_of(node), determinize(c, condition, before));
        sb_boundary gate = sb_boundary_between(1u << before, SB_ANY_SIDE);
        ways = either(c, ways, add_boundary(c, gate, embed(c, &rest)));
        sb_dfa_free(&rest);
    }
    return ways;
}

static uint32_t build_loop(compiler *c, const sb_regex *body, uint32_t next) {
    uint32_t loop = add(c, (step){.kind = SPLIT, .other = next});
    c->open_loops++;
    uint32_t entry = build(c, body, loop);
    c->open_loops--;
    if (sb_effort_ok(c->effort))
        c->steps.items[loop].next = entry;
    return loop;
}

static uint32_t build_repeat(compiler *c, const sb_regex *node, uint32_t next) {
    uint32_t entry = next;
    if (node->max == SB_REGEX_UNBOUNDED)
        entry = build_loop(c, node->last_child, next);
    else
        for (uint32_t i = node->min; i < node->max && sb_effort_ok(c->effort); i++)
            entry = either(c, build(c, node->last_child, entry), next);
    for (uint32_t i = 0; i < node->min && sb_effort_ok(c->effort); i++)
        entry = build(c, node->last_child, entry);
    return entry;
}

/* The step that matches `node` and goes on with `next`. */
static uint32_t build(compiler *c, const sb_regex *node, uint32_t next) {
    if (!sb_effort_spend(c->effort, 1))
        return FAILED;
    uint32_t ways = FAILED;
    switch (node->kind) {
    case SB_REGEX_SET:
        return add(c, (step){.kind = SET, .next = next, .set = node->set});
    case SB_REGEX_SEQUENCE:
        for (const sb_regex *child = node->last_child; child; child = child->previous)
            next = build(c, child, next);
        return next;
    case SB_REGEX_CHOICE:
        for (const sb_regex *child = node->last_child; child; child = child->previous)
            ways = either(c, ways, build(c, child, next));
        return ways;
    case SB_REGEX_REPEAT:
        return build_repeat(c, node, next);
    case SB_REGEX_BOUNDARY:
        return add_boundary(c, node->boundary, next);
    default:
        return build_lookahead(c, node, next);
    }
}

/* Whether it has a boundary other than the start and the end of the text. */
static bool has_inner_boundary(const sb_regex *node) {
    for (const sb_regex *child = node->last_child; child; child = child->previous)
        if (has_inner_boundary(child))
            return true;
    return node->kind == SB_REGEX_BOUNDARY &&
           node->boundary != sb_boundary_between(SB_SIDE(EDGE), SB_ANY_SIDE) &&
           node->boundary != sb_boundary_between(SB_ANY_SIDE, SB_SIDE(EDGE));
}

static bool is_lookahead(const sb_regex *node) {
    return node->kind == SB_REGEX_FOLLOWED_BY || node->kind == SB_REGEX_NOT_FOLLOWED_BY;
}

/* The last of the lookaheads in ^(?=a)(?!b)c, or NULL for a pattern of another form. */
static const sb_regex *find_conditions(const sb_regex *tree) {
    const sb_regex *node = tree->last_child->last_child, *last = NULL;
    if (!node || tree->last_child->previous)
        return NULL;
    for (; node->previous; node = node->previous)
        last = !is_lookahead(node) ? NULL : last ? last : node;
    return node->boundary == sb_boundary_between(SB_SIDE(EDGE), SB_ANY_SIDE) ? last : NULL;
}

/* Such conditions on the whole text are common, and their intersection is already the result. */
static sb_dfa intersect_conditions(compiler *c, const sb_regex *tree, const sb_regex *conditions) {
    uint32_t rest = REST;
    for (const sb_regex *node = tree->last_child->last_child; node != conditions;
         node = node->previous)
        rest = build(c, node, rest);
    sb_dfa dfa = determinize(c, rest, SB_SIDE_EDGE);
    for (const sb_regex *node = conditions; node->previous; node = node->previous)
        sb_dfa_restrict(c->effort, &dfa, join_of(node),
                        determinize(c, build(c, node->last_child, REST), SB_SIDE_EDGE));
    return dfa;
}

sb_dfa sb_regex_compile(sb_effort *effort, sb_string pattern) {
    compiler c = {.effort = effort};
    sb_regex any_character = {.kind = SB_REGEX_SET, .set = {&all_characters, 1}};
    add(&c, (step){.kind = FAIL});
    add(&c, (step){.kind = MATCH});
    add(&c, (step){.kind = SET, .next = REST, .set = any_character.set});
    add(&c, (step){.kind = SPLIT, .next = REST_CHARACTER, .other = MATCHED});

    sb_dfa dfa = {0};
    const sb_regex *tree = sb_regex_parse(effort, &c.arena, pattern);
    if (tree) {
        c.side_count = has_inner_boundary(tree) ? SB_SIDE_COUNT : SB_SIDE_OTHER + 1;
        const sb_regex *conditions = find_conditions(tree);
        dfa = conditions ? intersect_conditions(&c, tree, conditions)
                         : determinize(&c, build_loop(&c, &any_character, build(&c, tree, REST)),
                                       SB_SIDE_EDGE);
    }
    sb_free(c.steps.items);
    sb_free(c.pending.items);
    sb_free(c.undecided.items);
    sb_free(c.subset.items);
    sb_arena_free(&c.arena);
    return dfa;
}

sb_dfa sb_regex_containing(sb_effort *effort, sb_string word) {
    sb_buffer pattern = {0};
    for (size_t i = 0; i < word.length; i++)
        if (word.bytes[i] & 0x80)
            sb_buffer_append_byte(&pattern, word.bytes[i]);
        else
            sb_buffer_printf(&pattern, "\\x%02x", (unsigned)word.bytes[i]);
    if (pattern.failed)
        sb_effort_out_of_memory(effort);
    sb_dfa dfa = sb_regex_compile(effort, (sb_string){sb_buffer_text(&pattern), pattern.length});
    sb_buffer_free(&pattern);
    return dfa;
}
