#include "measure/probe/comparison.h"

#include "files/report_values.h"

#include <stdlib.h>

/* One distinct text. */
typedef struct {
    const endpoint_answer *answer;
    size_t size;       /* how many answers have it */
    sb_string *pieces; /* its tokens or words */
    size_t piece_count;
    size_t branch_size, branch; /* of the branch that it takes at the split in hand */
} variant;

typedef struct {
    const labelled_answer *answers;
    size_t count;
    size_t *variant_of; /* for each answer */
    variant *variants;
    size_t variant_count;
    sb_arena memory;
} grove;

static void find_variants(grove *g) {
    for (size_t i = 0; i < g->count; i++) {
        const endpoint_answer *answer = g->answers[i].answer;
        size_t v = 0;
        while (v < g->variant_count &&
               !sb_strings_equal(g->variants[v].answer->output, answer->output))
            v++;
        if (v == g->variant_count)
            g->variants[g->variant_count++].answer = answer;
        else if (!g->variants[v].answer->token_count)
            g->variants[v].answer = answer;
        g->variant_of[i] = v;
        g->variants[v].size++;
    }
}

/* Logprobs may cover less than the output: not the reasoning, say. */
static bool tokens_tell_apart(const grove *g) {
    for (size_t i = 0; i < g->variant_count; i++) {
        const endpoint_answer *a = g->variants[i].answer;
        if (!a->token_count && (a->output.length || g->variant_count == 1))
            return false;
        for (size_t j = 0; j < i; j++)
            if (a->token_count == g->variants[j].answer->token_count &&
                a->token_count == answers_shared_tokens(a, g->variants[j].answer))
                return false;
    }
    return true;
}

static bool cut_into_pieces(grove *g, variant *v, bool by_token) {
    sb_string text = v->answer->output;
    size_t most = by_token ? v->answer->token_count : text.length;
    v->pieces = sb_arena_alloc(&g->memory, most + 1, sizeof *v->pieces);
    if (!v->pieces)
        return false;
    for (; by_token && v->piece_count < most; v->piece_count++)
        v->pieces[v->piece_count] = v->answer->tokens[v->piece_count].chosen.text;
    for (size_t at = 0; !by_token && at < text.length; at += v->pieces[v->piece_count++].length)
        v->pieces[v->piece_count] =
            (sb_string){text.bytes + at, word_length(text.bytes + at, text.length - at)};
    return true;
}

static bool agree_at(const variant *a, const variant *b, size_t position) {
    if (position >= a->piece_count || position >= b->piece_count)
        return a == b;
    return sb_strings_equal(a->pieces[position], b->pieces[position]);
}

static size_t find_split(variant *const *members, size_t count, size_t from) {
    for (; from < members[0]->piece_count; from++)
        for (size_t i = 1; i < count; i++)
            if (!agree_at(members[0], members[i], from))
                return from;
    return from;
}

static int compare_branches(const void *left, const void *right) {
    const variant *a = *(variant *const *)left, *b = *(variant *const *)right;
    if (a->branch_size != b->branch_size)
        return a->branch_size > b->branch_size ? -1 : 1;
    return a->branch != b->branch ? (a->branch < b->branch ? -1 : 1) : (a > b) - (a < b);
}

static void sort_into_branches(variant **members, size_t count, size_t position) {
    for (size_t i = 0; i < count; i++) {
        members[i]->branch_size = 0;
        for (size_t j = count; j-- > 0;) {
            if (agree_at(members[i], members[j], position)) {
                members[i]->branch = j;
                members[i]->branch_size += members[j]->size;
            }
        }
    }
    qsort(members, count, sizeof *members, compare_branches);
}

static json_t *count_answers(const grove *g, variant *const *members, size_t count) {
    json_t *conditions = json_object();
    json_int_t total = 0;
    for (size_t i = 0; i < g->count; i++) {
        for (size_t m = 0; m < count; m++) {
            if (members[m] != &g->variants[g->variant_of[i]])
                continue;
            const char *name = g->answers[i].condition;
            json_int_t before = json_integer_value(json_object_get(conditions, name));
            conditions = report_merge(conditions, json_pack("{s:I}", name, before + 1));
            total++;
        }
    }
    return json_pack("{s:I, s:o}", "count", total, "conditions", conditions);
}

static json_t *join_pieces(const variant *v, size_t from, size_t end) {
    sb_buffer text = {0};
    for (size_t i = from; i < end; i++)
        sb_buffer_append(&text, v->pieces[i].bytes, v->pieces[i].length);
    json_t *value = text.failed ? NULL : report_string(sb_buffer_text(&text), text.length);
    sb_buffer_free(&text);
    return value;
}

static json_t *grow(const grove *g, variant **members, size_t count, size_t from) {
    size_t split = find_split(members, count, from);
    json_t *node = report_merge(count_answers(g, members, count),
                                json_pack("{s:o}", "text", join_pieces(members[0], from, split)));
    if (count == 1)
        return node;
    sort_into_branches(members, count, split);
    json_t *branches = json_array();
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && members[end]->branch == members[start]->branch;)
            end++;
        branches = report_append(branches, grow(g, members + start, end - start, split));
    }
    return report_merge(node,
                        json_pack("{s:I, s:o}", "at", (json_int_t)split + 1, "branches", branches));
}

static json_t *describe(grove *g, variant **members) {
    find_variants(g);
    bool by_token = tokens_tell_apart(g);
    for (size_t i = 0; i < g->variant_count; i++)
        if (!cut_into_pieces(g, members[i] = &g->variants[i], by_token))
            return NULL;
    return json_pack("{s:I, s:I, s:s, s:o}", "answers", (json_int_t)g->count, "distinct",
                     (json_int_t)g->variant_count, "unit", by_token ? "token" : "word", "tree",
                     grow(g, members, g->variant_count, 0));
}

json_t *split_tree(const labelled_answer *answers, size_t count) {
    grove g = {.answers = answers, .count = count};
    g.variant_of = sb_arena_alloc(&g.memory, count, sizeof *g.variant_of);
    g.variants = sb_arena_alloc(&g.memory, count, sizeof *g.variants);
    variant **members = sb_arena_alloc(&g.memory, count, sizeof *members);
    json_t *result = count && g.variant_of && g.variants && members ? describe(&g, members) : NULL;
    sb_arena_free(&g.memory);
    return result;
}
