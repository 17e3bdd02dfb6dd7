/* Viterbi's search, with the sums and the ties of `tokenizers`: of equal paths, the one with the
 * longest last piece wins. */
#include "text/tokenizer/unigram.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "text/tokenizer/byte_spelling.h"

#include <math.h>

enum { UNKNOWN_PENALTY = 10 };

/* The best way to spell a word up to some byte, by its last piece. */
typedef struct sb_unigram_path {
    double score;
    sb_token token;
    uint32_t length; /* 0 until one is found */
} path;

sb_status sb_unigram_add_score(sb_unigram *model, double score, sb_error *error) {
    if (!isfinite(score))
        return SB_FAIL(error, SB_ERR_FORMAT, "the score of token %zu is not finite",
                       model->score_count);
    if (!SB_RESERVE(model->scores, model->score_capacity, model->score_count + 1))
        return SB_FAIL_NOMEM(error);
    model->scores[model->score_count++] = score;
    return SB_OK;
}

sb_status sb_unigram_finish(sb_unigram *model, const sb_piece_table *pieces, sb_error *error) {
    if ((uint32_t)model->unknown >= pieces->count)
        return SB_FAIL(error, SB_ERR_FORMAT, "Unigram needs an unk_id in its vocabulary");
    double lowest = HUGE_VAL;
    for (sb_token id = 0; (size_t)id < pieces->count; id++)
        if (sb_piece_table_get(pieces, id).length)
            lowest = SB_MIN(lowest, model->scores[id]);
    model->unknown_score = lowest - UNKNOWN_PENALTY;
    model->pieces = pieces;
    sb_find_fallback_tokens(pieces, model->fallback_tokens);
    return sb_trie_build(&model->trie, pieces, error);
}

static void extend(path *from, size_t length, sb_token token, double score) {
    path longer = {from->score + score, token, (uint32_t)length};
    if (!from[length].length || longer.score > from[length].score)
        from[length] = longer;
}

static void find_paths(const sb_unigram *model, sb_string word, const bool *banned, path *paths) {
    memset(paths, 0, (word.length + 1) * sizeof *paths);
    for (size_t start = 0, size; start < word.length; start += size) {
        int32_t code_point;
        size = sb_utf8_decode(word.bytes + start, word.length - start, &code_point);
        bool is_known = false;
        uint32_t node = SB_TRIE_ROOT;
        for (size_t at = start;
             at < word.length && sb_trie_step(&model->trie, &node, word.bytes[at++]);) {
            sb_token token = sb_trie_token(&model->trie, node, banned);
            if (token == SB_NO_TOKEN)
                continue;
            extend(&paths[start], at - start, token, model->scores[token]);
            is_known |= at - start == size;
        }
        if (!is_known)
            extend(&paths[start], size, model->unknown, model->unknown_score);
    }
}

static bool has_fallback(const sb_unigram *model, sb_string run) {
    bool is_spelled = model->byte_fallback;
    for (size_t i = 0; is_spelled && i < run.length; i++)
        is_spelled = model->fallback_tokens[(uint8_t)run.bytes[i]] != SB_NO_TOKEN;
    return is_spelled;
}

static void add_unknown_backwards(const sb_unigram *model, sb_string run, const bool *banned,
                                  sb_token_list *tokens) {
    sb_token whole = sb_piece_table_find(model->pieces, run);
    if (whole != SB_NO_TOKEN && !(banned && banned[whole]))
        sb_token_list_add(tokens, whole);
    else if (!has_fallback(model, run))
        sb_token_list_add(tokens, model->unknown);
    else
        for (size_t i = run.length; i-- > 0;)
            sb_token_list_add(tokens, model->fallback_tokens[(uint8_t)run.bytes[i]]);
}

static void reverse_from(sb_token_list *tokens, size_t low) {
    for (size_t high = tokens->count; low + 1 < high; low++) {
        sb_token last = tokens->items[--high];
        tokens->items[high] = tokens->items[low];
        tokens->items[low] = last;
    }
}

void sb_unigram_encode_word(const sb_unigram *model, sb_string word, const bool *banned,
                            sb_unigram_scratch *scratch, sb_token_list *tokens) {
    if (!SB_RESERVE(scratch->paths, scratch->capacity, word.length + 1)) {
        tokens->failed = true;
        return;
    }
    const path *paths = scratch->paths;
    find_paths(model, word, banned, scratch->paths);
    size_t count_before = tokens->count;
    for (size_t end = word.length, start; end > 0; end = start) {
        start = end - paths[end].length;
        if (paths[end].token != model->unknown) {
            sb_token_list_add(tokens, paths[end].token);
            continue;
        }
        while (start > 0 && paths[start].token == model->unknown)
            start -= paths[start].length;
        add_unknown_backwards(model, (sb_string){word.bytes + start, end - start}, banned, tokens);
    }
    reverse_from(tokens, count_before);
}

void sb_unigram_hash(const sb_unigram *model, sb_hasher *hasher) {
    sb_hasher_add_u32(hasher, (uint32_t)model->unknown);
    sb_hasher_add_u32(hasher, model->byte_fallback);
    sb_hasher_add_u64(hasher, model->score_count);
    for (size_t i = 0; i < model->score_count; i++) {
        uint64_t bits;
        memcpy(&bits, &model->scores[i], sizeof bits);
        sb_hasher_add_u64(hasher, bits);
    }
}

void sb_unigram_free(sb_unigram *model) {
    sb_free(model->scores);
    sb_trie_free(&model->trie);
    *model = (sb_unigram){0};
}
