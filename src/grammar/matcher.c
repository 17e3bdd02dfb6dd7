#include "grammar/compiled.h"

#include "base/error.h"
#include "base/util.h"
#include "grammar/states.h"

#include <string.h>

enum { CACHE_LIMIT = 4 << 20, CALL_WORK = 64 << 20 };

struct sb_matcher {
    sb_grammar *grammar;
    sb_states states;
    sb_state_id state; /* SB_STATE_DEAD after an end token */
    size_t cache_limit;
    sb_state_id *path; /* the state at each depth of a trie */
};

static sb_states no_states(const sb_grammar *grammar) {
    return (sb_states){
        .nodes = grammar->nodes, .rosters = grammar->rosters, .effort.work = CALL_WORK};
}

sb_status sb_matcher_create(sb_grammar *grammar, sb_matcher **out) {
    sb_matcher *matcher = SB_NEW(sb_matcher);
    *out = NULL;
    if (!matcher)
        return SB_ERR_NOMEM;
    matcher->grammar = sb_grammar_retain(grammar);
    matcher->states = no_states(grammar);
    matcher->state = sb_states_start(&matcher->states, grammar->start);
    matcher->cache_limit = CACHE_LIMIT;
    matcher->path = sb_alloc(grammar->index->longest_token + 1, sizeof *matcher->path);
    sb_status status = matcher->path ? matcher->states.effort.status : SB_ERR_NOMEM;
    if (status == SB_OK)
        *out = matcher;
    else
        sb_matcher_free(matcher);
    return status;
}

void sb_matcher_free(sb_matcher *matcher) {
    if (!matcher)
        return;
    sb_states_free(&matcher->states);
    sb_grammar_release(matcher->grammar);
    sb_free(matcher->path);
    sb_free(matcher);
}

/* Forgets every state but the current one. */
static sb_status drop_cache(sb_matcher *matcher) {
    sb_states fresh = no_states(matcher->grammar);
    sb_state_id state = sb_states_copy(&fresh, &matcher->states, matcher->state);
    sb_status status = fresh.effort.status;
    if (status != SB_OK) {
        sb_states_free(&fresh);
        return status;
    }
    sb_states_free(&matcher->states);
    matcher->states = fresh;
    matcher->state = state;
    matcher->cache_limit = CACHE_LIMIT + 2 * sb_states_size(&fresh);
    return SB_OK;
}

static sb_status begin_call(sb_matcher *matcher) {
    if (!sb_effort_ok(&matcher->states.effort) ||
        sb_states_size(&matcher->states) > matcher->cache_limit)
        SB_TRY(drop_cache(matcher));
    matcher->states.effort.work = CALL_WORK;
    return SB_OK;
}

static bool may_end(const sb_matcher *matcher) {
    size_t count;
    const sb_item *items = sb_states_items(&matcher->states, matcher->state, &count);
    return count == 0 || items[0].node == SB_RETURN;
}

static void allow_from_trie(sb_matcher *matcher, const sb_trie *trie, uint32_t *mask) {
    sb_state_id *path = matcher->path;
    path[0] = matcher->state;
    for (size_t at = 0; at < trie->count;) {
        sb_trie_node node = trie->items[at];
        sb_state_id next = sb_states_after_byte(&matcher->states, path[node.depth], node.byte);
        if (next == SB_STATE_DEAD) {
            at = node.after_subtree;
            continue;
        }
        path[node.depth + 1] = next;
        sb_mask_set(mask, node.token);
        at++;
    }
}

static void allow_from_slice(sb_matcher *matcher, const sb_slice *slice, uint32_t *restrict mask) {
    sb_state_id state = matcher->state;
    size_t length = 0, words = matcher->grammar->index->mask_words;
    for (; length < SB_SLICE_LENGTH; length++) {
        state = sb_states_after_alphabet(&matcher->states, state,
                                         length ? slice->others : slice->first);
        if (state == SB_STATE_DEAD)
            break;
        if (state == SB_STATE_VARIES) {
            allow_from_trie(matcher, &slice->trie, mask);
            return;
        }
    }
    for (size_t word = 0; length && word < words; word++)
        mask[word] |= slice->masks[(length - 1) * words + word];
}

static void allow_special_tokens(const sb_matcher *matcher, uint32_t *mask) {
    size_t count;
    const sb_item *items = sb_states_items(&matcher->states, matcher->state, &count);
    for (size_t i = 0; i < count; i++) {
        const sb_node *node = &matcher->grammar->nodes[items[i].node];
        if (node->kind == SB_NODE_TOKEN)
            sb_mask_set(mask, node->value);
    }
    const sb_vocabulary *vocabulary = matcher->grammar->index->vocabulary;
    for (uint32_t i = 0; may_end(matcher) && i < vocabulary->end_token_count; i++)
        if (sb_token_role_of(vocabulary, vocabulary->end_tokens[i]) == SB_ROLE_END)
            sb_mask_set(mask, (uint32_t)vocabulary->end_tokens[i]);
}

static sb_status compute_mask(sb_matcher *matcher) {
    const sb_token_index *index = matcher->grammar->index;
    uint32_t *mask = sb_arena_alloc(&matcher->states.masks, index->mask_words + 1, sizeof *mask);
    if (!mask)
        return SB_ERR_NOMEM;
    for (size_t i = 0; i < SB_SLICE_COUNT; i++)
        allow_from_slice(matcher, &index->slices[i], mask);
    allow_from_trie(matcher, &index->rest, mask);
    allow_special_tokens(matcher, mask);
    SB_TRY(matcher->states.effort.status);

    for (size_t word = 0; word < index->mask_words; word++)
        if (mask[word]) {
            matcher->states.states.items[matcher->state].mask = mask;
            return SB_OK;
        }
    return SB_ERR_UNSUPPORTED;
}

sb_status sb_matcher_allowed(sb_matcher *matcher, const uint32_t **mask) {
    SB_TRY(begin_call(matcher));
    if (!matcher->states.states.items[matcher->state].mask)
        SB_TRY(compute_mask(matcher));
    *mask = matcher->states.states.items[matcher->state].mask;
    return SB_OK;
}

sb_status sb_matcher_accept(sb_matcher *matcher, sb_token token) {
    SB_TRY(begin_call(matcher));
    const sb_vocabulary *vocabulary = matcher->grammar->index->vocabulary;
    sb_token_role role = sb_token_role_of(vocabulary, token);
    sb_state_id state = SB_STATE_DEAD;
    if (role == SB_ROLE_SPECIAL)
        state = sb_states_after_special(&matcher->states, matcher->state, token);
    if (role == SB_ROLE_TEXT) {
        sb_string word = sb_token_bytes(vocabulary, token);
        state = matcher->state;
        for (size_t i = 0; i < word.length; i++)
            state = sb_states_after_byte(&matcher->states, state, (uint8_t)word.bytes[i]);
    }
    SB_TRY(matcher->states.effort.status);
    if (role == SB_ROLE_END ? !may_end(matcher) : state == SB_STATE_DEAD)
        return SB_ERR_ARGUMENT;
    matcher->state = state;
    return SB_OK;
}
