#include "grammar/states.h"

#include "base/util.h"

#include <stdlib.h>
#include <string.h>

enum { NO_CALLER = 0, STATE_WORK = 1024, ITEM_WORK = 4, SMALL_SORT = 24, FIRST_CAPACITY = 64 };

static const sb_item *interned_items(const sb_interner *sets, uint32_t id, size_t *count) {
    *count = sets->entries.items[id].size / sizeof(sb_item);
    return sets->entries.items[id].key;
}

const sb_item *sb_states_items(const sb_states *states, sb_state_id state, size_t *count) {
    return interned_items(&states->item_sets, state, count);
}

static int compare_items(const void *left, const void *right) {
    const sb_item *a = left, *b = right;
    if (a->node != b->node)
        return SB_ORDER(a->node, b->node);
    return a->count != b->count ? SB_ORDER(a->count, b->count) : SB_ORDER(a->context, b->context);
}

static void sort_items(sb_item *items, size_t count) {
    if (count > SMALL_SORT) {
        qsort(items, count, sizeof *items, compare_items);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        sb_item item = items[i];
        size_t at = i;
        for (; at > 0 && compare_items(&items[at - 1], &item) > 0; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Numbers the set in s->reached from `first` on, and takes it off that list. */
static bool intern_reached(sb_states *s, size_t first, sb_interner *sets, uint32_t *id) {
    sb_item *items = s->reached.count > first ? s->reached.items + first : NULL;
    size_t count = s->reached.count - first, kept = 0;
    s->reached.count = first;
    sort_items(items, count);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || compare_items(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
    return sb_intern(&s->effort, sets, items, kept * sizeof *items, id);
}

static sb_state_id intern_state(sb_states *s) {
    /* Room comes first, so that no set is ever left without its state. */
    sb_state_id id;
    if (!sb_effort_grow(&s->effort, &s->states.items, &s->states.capacity, s->states.count,
                        sizeof(sb_state)) ||
        !intern_reached(s, 0, &s->item_sets, &id))
        return SB_STATE_DEAD;
    if (id == s->states.count) {
        sb_state *state = &s->states.items[s->states.count++];
        memset(state, 0xFF, sizeof *state);
        state->mask = NULL;
        sb_effort_spend(&s->effort, STATE_WORK);
    }
    return id;
}

static sb_marked_item *find_visited(const sb_states *s, sb_item item) {
    size_t slot =
        (item.node * 0x9E3779B1u + item.count * 0x85EBCA6Bu + item.context * 0xC2B2AE35u) >> 8;
    for (;; slot++) {
        sb_marked_item *found = &s->visited[slot & (s->visited_capacity - 1)];
        if (found->mark != s->closure || compare_items(&found->item, &item) == 0)
            return found;
    }
}

static bool grow_visited(sb_states *s) {
    sb_marked_item *old = s->visited;
    size_t old_capacity = s->visited_capacity;
    size_t capacity = SB_MAX(2 * old_capacity, FIRST_CAPACITY);
    sb_marked_item *grown = sb_alloc_zeroed(capacity, sizeof *grown);
    if (!grown)
        return sb_effort_out_of_memory(&s->effort);
    s->visited = grown;
    s->visited_capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].mark == s->closure)
            *find_visited(s, old[i].item) = old[i];
    sb_free(old);
    return true;
}

static bool is_first_visit(sb_states *s, sb_item item) {
    if (2 * s->visited_count >= s->visited_capacity && !grow_visited(s))
        return false;
    sb_marked_item *slot = find_visited(s, item);
    if (slot->mark == s->closure)
        return false;
    *slot = (sb_marked_item){item, s->closure};
    s->visited_count++;
    return true;
}

static void go_to(sb_states *s, sb_item item, sb_node_id node) {
    item.node = node;
    (void)SB_PUSH(&s->effort, s->pending, item);
}

static void return_to_callers(sb_states *s, uint32_t context) {
    if (context == NO_CALLER) {
        (void)SB_PUSH(&s->effort, s->reached, (sb_item){SB_RETURN, 0, NO_CALLER});
        return;
    }
    size_t count;
    const sb_item *callers = interned_items(&s->contexts, context, &count);
    for (size_t i = 0; i < count; i++)
        go_to(s, callers[i], callers[i].node);
}

static const sb_checklist *checklist_of(const sb_states *s, sb_item item) {
    return s->checklists.entries.items[item.count & ~SB_COUNT_IS_CHECKLIST].key;
}

static bool set_checklist(sb_states *s, sb_item *item, const sb_checklist *list) {
    uint32_t id;
    if (!sb_intern(&s->effort, &s->checklists, list, sb_checklist_size(list), &id))
        return false;
    item->count = SB_COUNT_IS_CHECKLIST | id;
    return true;
}

/* Takes the item through a SB_NODE_ROSTER or a SB_NODE_MEMBER. */
static bool update_checklist(sb_states *s, sb_item *item) {
    if (!s->draft)
        s->draft = sb_alloc(1, SB_CHECKLIST_MAX_SIZE);
    if (!s->draft)
        return sb_effort_out_of_memory(&s->effort);
    const sb_node *node = &s->nodes[item->node];
    if (node->kind == SB_NODE_ROSTER) {
        sb_checklist_start(s->draft, &s->rosters[node->value]);
    } else {
        const sb_checklist *list = checklist_of(s, *item);
        memcpy(s->draft, list, sb_checklist_size(list));
        sb_checklist_check_off(s->draft, s->nodes, item->node);
    }
    return set_checklist(s, item, s->draft);
}

static bool passes_checklist(sb_states *s, sb_item *item) {
    const sb_node *node = &s->nodes[item->node];
    if (node->kind == SB_NODE_COMPLETE)
        return sb_checklist_is_complete(checklist_of(s, *item));
    if (node->kind != SB_NODE_VACANT)
        return update_checklist(s, item);
    sb_range members = sb_vacant_members(node);
    return sb_effort_spend(&s->effort, (members.high - members.low) / 4) &&
           sb_checklist_allows_any(checklist_of(s, *item), s->nodes, members);
}

/* Follows the pending items as far as they go without reading, and notes the calls on the way. */
static void follow_pending(sb_states *s) {
    while (s->pending.count && sb_effort_spend(&s->effort, ITEM_WORK)) {
        sb_item item = s->pending.items[--s->pending.count];
        const sb_node *node = &s->nodes[item.node];
        switch (node->kind) {
        case SB_NODE_BYTE:
        case SB_NODE_TOKEN:
            (void)SB_PUSH(&s->effort, s->reached, item);
            break;
        case SB_NODE_SPLIT:
            if (is_first_visit(s, item)) {
                go_to(s, item, node->next);
                go_to(s, item, node->value);
            }
            break;
        case SB_NODE_RETURN:
            if (is_first_visit(s, (sb_item){SB_RETURN, 0, item.context}))
                return_to_callers(s, item.context);
            break;
        case SB_NODE_CALL:
            item.node = node->next;
            (void)SB_PUSH(&s->effort, s->calls, (sb_marked_item){item, node->value});
            break;
        case SB_NODE_COUNT:
            item.count += item.count < node->value;
            go_to(s, item, node->next);
            break;
        case SB_NODE_BELOW:
        case SB_NODE_AT_LEAST:
            if ((item.count < node->value) == (node->kind == SB_NODE_BELOW))
                go_to(s, item, node->next);
            break;
        case SB_NODE_ROSTER:
        case SB_NODE_VACANT:
        case SB_NODE_MEMBER:
        case SB_NODE_COMPLETE:
            if (passes_checklist(s, &item))
                go_to(s, item, node->next);
            break;
        default:
            break;
        }
    }
}

static int compare_calls(const void *a, const void *b) {
    return SB_ORDER(((const sb_marked_item *)a)->mark, ((const sb_marked_item *)b)->mark);
}

static void enter_routines(sb_states *s) {
    if (s->calls.count > 1)
        qsort(s->calls.items, s->calls.count, sizeof *s->calls.items, compare_calls);
    size_t first = s->reached.count;
    for (size_t i = 0; i < s->calls.count; i++) {
        sb_node_id routine = s->calls.items[i].mark;
        (void)SB_PUSH(&s->effort, s->reached, s->calls.items[i].item);
        uint32_t context;
        bool is_last_caller = i + 1 == s->calls.count || s->calls.items[i + 1].mark != routine;
        if (is_last_caller && intern_reached(s, first, &s->contexts, &context))
            go_to(s, (sb_item){.context = context}, routine);
    }
}

/* The state that the pending items make. */
static sb_state_id close_state(sb_states *s) {
    s->closure++;
    s->visited_count = s->reached.count = s->calls.count = 0;
    follow_pending(s);
    enter_routines(s);
    follow_pending(s); /* a routine reads before it calls, so this notes no more calls */
    s->pending.count = 0;
    return intern_state(s);
}

/* The same, remembered in the commonest case: every way to end a character returns alike. */
static sb_state_id close_after_byte(sb_states *s) {
    if (s->pending.count == 0)
        return SB_STATE_DEAD;
    if (s->pending.count > 1 || s->pending.items[0].node != SB_RETURN)
        return close_state(s);
    uint32_t context = s->pending.items[0].context;
    sb_state_id state = s->contexts.entries.items[context].value;
    if (state == SB_STATE_DEAD)
        state = close_state(s);
    s->pending.count = 0;
    return s->contexts.entries.items[context].value = state;
}

static bool add_empty_sets(sb_states *s) {
    uint32_t empty;
    intern_state(s);
    return sb_intern(&s->effort, &s->contexts, NULL, 0, &empty);
}

sb_state_id sb_states_start(sb_states *states, sb_node_id node) {
    if (!add_empty_sets(states))
        return SB_STATE_DEAD;
    go_to(states, (sb_item){0}, node);
    return close_state(states);
}

sb_state_id sb_states_explore(sb_states *states, sb_state_id state, uint8_t byte) {
    size_t count;
    const sb_item *items = sb_states_items(states, state, &count);
    if (!sb_effort_spend(&states->effort, count))
        return SB_STATE_DEAD;
    int low = 0, high = UINT8_MAX; /* the bytes that no item tells from `byte` */
    for (size_t i = 0; i < count; i++) {
        const sb_node *node = &states->nodes[items[i].node];
        if (node->kind != SB_NODE_BYTE)
            continue;
        if (byte < node->low) {
            high = SB_MIN(high, node->low - 1);
        } else if (byte > node->high) {
            low = SB_MAX(low, node->high + 1);
        } else {
            low = SB_MAX(low, node->low);
            high = SB_MIN(high, node->high);
            go_to(states, items[i], node->next);
        }
    }
    sb_state_id next = close_after_byte(states);
    if (!sb_effort_ok(&states->effort))
        return SB_STATE_DEAD;
    for (int same = low; same <= high; same++)
        states->states.items[state].next[same] = next;
    return next;
}

sb_state_id sb_states_after_special(sb_states *states, sb_state_id state, sb_token token) {
    size_t count;
    const sb_item *items = sb_states_items(states, state, &count);
    for (size_t i = 0; i < count; i++) {
        const sb_node *node = &states->nodes[items[i].node];
        if (node->kind == SB_NODE_TOKEN && node->value == (uint32_t)token)
            go_to(states, items[i], node->next);
    }
    return close_state(states);
}

static sb_state_id agree(sb_state_id so_far, sb_state_id next) {
    return so_far == SB_STATE_UNKNOWN || so_far == next ? next : SB_STATE_VARIES;
}

/* `range` is its first and last byte. */
static sb_state_id after_range(sb_states *s, sb_state_id state, const char *range) {
    if (state == SB_STATE_DEAD || state == SB_STATE_VARIES)
        return state;
    sb_state_id common = SB_STATE_UNKNOWN;
    for (int byte = (uint8_t)range[0]; byte <= (uint8_t)range[1] && common != SB_STATE_VARIES;
         byte++)
        common = agree(common, sb_states_after_byte(s, state, (uint8_t)byte));
    return common;
}

/* The same for a range at each position of a sequence of bytes. */
static sb_state_id after_sequence(sb_states *s, sb_state_id state, const char *ranges) {
    for (; *ranges; ranges += 2)
        state = after_range(s, state, ranges);
    return state;
}

sb_state_id sb_states_after_alphabet(sb_states *states, sb_state_id state, unsigned alphabet) {
    sb_state_id common = states->states.items[state].after_alphabet[alphabet];
    if (common != SB_STATE_UNKNOWN)
        return common;
    for (sb_alphabet kind = sb_alphabets[alphabet]; *kind; kind++)
        common = agree(common, after_sequence(states, state, *kind));
    if (!sb_effort_ok(&states->effort))
        return SB_STATE_DEAD;
    return states->states.items[state].after_alphabet[alphabet] = common;
}

size_t sb_states_size(const sb_states *states) {
    return states->states.count * STATE_WORK + states->item_sets.keys.total +
           states->contexts.keys.total + states->checklists.keys.total + states->masks.total;
}

static void mark_contexts(const sb_interner *sets, uint32_t id, uint32_t *needed) {
    size_t count;
    const sb_item *items = interned_items(sets, id, &count);
    for (size_t i = 0; i < count; i++)
        needed[items[i].context] = true;
}

static void reach_copies(sb_states *to, const sb_states *from, const sb_interner *sets, uint32_t id,
                         const uint32_t *renumbered) {
    size_t count;
    const sb_item *items = interned_items(sets, id, &count);
    for (size_t i = 0; i < count; i++) {
        sb_item copy = {items[i].node, items[i].count, renumbered[items[i].context]};
        if (copy.count & SB_COUNT_IS_CHECKLIST)
            set_checklist(to, &copy, checklist_of(from, items[i]));
        (void)SB_PUSH(&to->effort, to->reached, copy);
    }
}

/* A context refers only to older ones, so one pass finds those in use and another copies them. */
sb_state_id sb_states_copy(sb_states *to, const sb_states *from, sb_state_id state) {
    uint32_t count = (uint32_t)from->contexts.entries.count;
    uint32_t *contexts = sb_alloc_zeroed(count, sizeof *contexts);
    if (!contexts)
        sb_effort_out_of_memory(&to->effort);
    if (!contexts || !add_empty_sets(to)) {
        sb_free(contexts);
        return SB_STATE_DEAD;
    }
    mark_contexts(&from->item_sets, state, contexts);
    for (uint32_t id = count; id-- > 0;)
        if (contexts[id])
            mark_contexts(&from->contexts, id, contexts);
    for (uint32_t id = 0; id < count; id++)
        if (contexts[id]) {
            reach_copies(to, from, &from->contexts, id, contexts);
            intern_reached(to, 0, &to->contexts, &contexts[id]);
        }
    reach_copies(to, from, &from->item_sets, state, contexts);
    sb_free(contexts);
    return intern_state(to);
}

void sb_states_free(sb_states *states) {
    sb_interner_free(&states->item_sets);
    sb_interner_free(&states->contexts);
    sb_interner_free(&states->checklists);
    sb_arena_free(&states->masks);
    sb_free(states->states.items);
    sb_free(states->pending.items);
    sb_free(states->reached.items);
    sb_free(states->calls.items);
    sb_free(states->visited);
    sb_free(states->draft);
}
