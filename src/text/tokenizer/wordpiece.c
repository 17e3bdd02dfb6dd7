#include "text/tokenizer/wordpiece.h"

#include "base/utf8.h"

sb_status sb_wordpiece_finish(sb_wordpiece *model, const sb_piece_table *pieces, sb_error *error) {
    if ((uint32_t)model->unknown >= pieces->count)
        return SB_FAIL(error, SB_ERR_FORMAT, "WordPiece needs an unk_token in its vocabulary");
    SB_TRY(sb_trie_build(&model->trie, pieces, error));
    model->prefix_node = SB_TRIE_ROOT;
    model->has_prefix_node = true;
    for (size_t i = 0; i < model->prefix.length; i++)
        model->has_prefix_node &=
            sb_trie_step(&model->trie, &model->prefix_node, model->prefix.bytes[i]);
    return SB_OK;
}

/* Moves *start past it. */
static sb_token take_longest(const sb_trie *trie, uint32_t node, const char **start,
                             const char *end, const bool *banned) {
    sb_token longest = SB_NO_TOKEN;
    for (const char *at = *start; at < end && sb_trie_step(trie, &node, *at++);) {
        sb_token token = sb_trie_token(trie, node, banned);
        if (token != SB_NO_TOKEN) {
            longest = token;
            *start = at;
        }
    }
    return longest;
}

static bool spell(const sb_wordpiece *model, sb_string word, const bool *banned,
                  sb_token_list *tokens) {
    uint32_t node = SB_TRIE_ROOT;
    for (const char *at = word.bytes, *end = at + word.length; at < end;
         node = model->prefix_node) {
        sb_token token = take_longest(&model->trie, node, &at, end, banned);
        if (token == SB_NO_TOKEN || (at < end && !model->has_prefix_node))
            return false;
        sb_token_list_add(tokens, token);
    }
    return true;
}

void sb_wordpiece_encode_word(const sb_wordpiece *model, sb_string word, const bool *banned,
                              sb_token_list *tokens) {
    size_t count_before = tokens->count;
    bool fits = word.length <= model->longest_word ||
                sb_utf8_count(word.bytes, word.length) <= model->longest_word;
    if (fits && spell(model, word, banned, tokens))
        return;
    tokens->count = count_before;
    sb_token_list_add(tokens, model->unknown);
}

void sb_wordpiece_hash(const sb_wordpiece *model, sb_hasher *hasher) {
    sb_literal_hash(&model->prefix, hasher);
    sb_hasher_add_u32(hasher, model->longest_word);
    sb_hasher_add_u32(hasher, (uint32_t)model->unknown);
}
