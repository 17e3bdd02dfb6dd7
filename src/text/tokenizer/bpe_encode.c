/* A word starts as a linked list of characters. The neighbours of lowest rank are merged, the
 * leftmost on a tie, until none have a rank.
 *
 * A long word is merged a window at a time. That is exact: tokens are a word's encoding if each two
 * neighbours are the encoding of their own characters, which holds for any neighbours in a window.
 * So each window starts with the last token taken from the one before, and must arrive at it
 * again. If it does not, the word starts over with a wider window. */
#include "text/tokenizer/bpe.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"

enum { WORD_LIMIT = 1 << 30, FAN_OUT = 8, HEIGHT_LIMIT = 11 };

/* In characters. Three quarters of it must be longer than any two tokens. */
enum { FIRST_WINDOW = 4 * SB_TOKEN_LENGTH_LIMIT };

typedef struct sb_bpe_symbol {
    sb_token token, character; /* now, and before any merge */
    uint32_t previous, next;   /* past either end of the word: not below symbol_count */
} symbol;

/* Level 0 has the rank of each symbol with its next, and each level above has the minimum of
 * FAN_OUT entries. A short word is thus a plain scan, and unlike in a heap, neighbouring merges in
 * a long one touch neighbouring memory. */
typedef struct {
    uint32_t *levels[HEIGHT_LIMIT];
    size_t sizes[HEIGHT_LIMIT]; /* multiples of FAN_OUT, padded with SB_NO_RANK */
    size_t height;
} rank_tree;

/* The rank in the high half, and the first index that has it in the low half. */
static uint64_t lowest_in_group(const uint32_t *level, size_t group) {
    uint64_t lowest = UINT64_MAX;
    for (size_t i = group * FAN_OUT; i < (group + 1) * FAN_OUT; i++)
        lowest = SB_MIN(lowest, (uint64_t)level[i] << 32 | i);
    return lowest;
}

static void set_rank(rank_tree *tree, size_t index, uint32_t rank) {
    for (size_t level = 0; tree->levels[level][index] != rank;) {
        tree->levels[level][index] = rank;
        if (++level == tree->height)
            break;
        index /= FAN_OUT;
        rank = (uint32_t)(lowest_in_group(tree->levels[level - 1], index) >> 32);
    }
}

static bool find_lowest_rank(const rank_tree *tree, uint32_t *position) {
    uint64_t lowest = 0;
    for (size_t level = tree->height; level-- > 0;)
        lowest = lowest_in_group(tree->levels[level], (uint32_t)lowest);
    *position = (uint32_t)lowest;
    return lowest >> 32 != SB_NO_RANK;
}

static bool is_banned(const sb_bpe_scratch *word, sb_token token) {
    return word->banned && word->banned[token];
}

static uint32_t rank_at(const sb_bpe *bpe, const sb_bpe_scratch *word, size_t position) {
    const symbol *left = &word->symbols[position];
    if (left->next >= word->symbol_count)
        return SB_NO_RANK;
    const sb_merge *merge = sb_bpe_find_merge(bpe, left->token, word->symbols[left->next].token);
    return is_banned(word, merge->result) ? SB_NO_RANK : merge->rank;
}

static bool build_tree(rank_tree *tree, const sb_bpe *bpe, sb_bpe_scratch *word) {
    size_t total = 0, entries = word->symbol_count;
    tree->height = 0;
    do {
        entries = sb_divide_up(entries, FAN_OUT);
        total += tree->sizes[tree->height++] = entries * FAN_OUT;
    } while (entries > 1);
    if (!SB_RESERVE(word->ranks, word->rank_capacity, total))
        return false;
    memset(word->ranks, 0xFF, total * sizeof *word->ranks);

    tree->levels[0] = word->ranks;
    for (size_t i = 0; i < word->symbol_count; i++)
        word->ranks[i] = rank_at(bpe, word, i);
    for (size_t level = 1; level < tree->height; level++) {
        uint32_t *below = tree->levels[level - 1];
        tree->levels[level] = below + tree->sizes[level - 1];
        for (size_t i = 0; i < tree->sizes[level - 1] / FAN_OUT; i++)
            tree->levels[level][i] = (uint32_t)(lowest_in_group(below, i) >> 32);
    }
    return true;
}

static void merge_at(const sb_bpe *bpe, sb_bpe_scratch *word, rank_tree *tree, uint32_t position) {
    symbol *left = &word->symbols[position];
    const symbol *right = &word->symbols[left->next];
    set_rank(tree, left->next, SB_NO_RANK);
    left->token = sb_bpe_find_merge(bpe, left->token, right->token)->result;
    left->next = right->next;
    if (left->next < word->symbol_count)
        word->symbols[left->next].previous = position;
    set_rank(tree, position, rank_at(bpe, word, position));
    if (left->previous < word->symbol_count)
        set_rank(tree, left->previous, rank_at(bpe, word, left->previous));
}

static void add_symbol(sb_bpe_scratch *word, sb_token token) {
    uint32_t position = (uint32_t)word->symbol_count++;
    word->symbols[position] = (symbol){token, token, position - 1, position + 1};
}

static bool add_fallback_symbols(const sb_bpe *bpe, sb_bpe_scratch *word, sb_string character) {
    for (size_t i = 0; i < character.length; i++)
        if (bpe->fallback_tokens[(uint8_t)character.bytes[i]] == SB_NO_TOKEN)
            return false;
    for (size_t i = 0; i < character.length; i++)
        add_symbol(word, bpe->fallback_tokens[(uint8_t)character.bytes[i]]);
    return true;
}

typedef struct {
    sb_string text;
    size_t at;
    bool unknown_waits;
} character_reader;

/* A character adds at most this many symbols: its bytes, and an unknown token that waited. */
enum { SYMBOLS_PER_CHARACTER = 5 };

/* Reads until the window is full. As in `tokenizers`, the unknown token waits for the next
 * character that has a token of its own, and without one an unknown character is dropped. */
static void add_characters(const sb_bpe *bpe, sb_bpe_scratch *word, character_reader *reader,
                           size_t window) {
    sb_string text = reader->text;
    size_t at = reader->at;
    bool unknown_waits = reader->unknown_waits;
    while (at < text.length && word->symbol_count < window) {
        sb_string character = {text.bytes + at, 1};
        sb_token token = bpe->byte_tokens[(uint8_t)text.bytes[at]];
        if (token == SB_NO_TOKEN && !bpe->byte_level) {
            int32_t code_point;
            character.length = sb_utf8_decode(character.bytes, text.length - at, &code_point);
            token = sb_piece_table_find(bpe->pieces, character);
        }
        at += character.length;
        bool is_known = token != SB_NO_TOKEN;
        if (!is_known && bpe->byte_fallback && add_fallback_symbols(bpe, word, character))
            continue;
        if (unknown_waits && (is_known || !bpe->fuse_unknown))
            add_symbol(word, bpe->unknown);
        unknown_waits = !is_known && bpe->has_unknown;
        if (is_known)
            add_symbol(word, token);
    }
    if (unknown_waits && at == text.length)
        add_symbol(word, bpe->unknown);
    *reader = (character_reader){text, at, unknown_waits};
}

static bool merge_all(const sb_bpe *bpe, sb_bpe_scratch *word) {
    rank_tree tree;
    if (word->symbol_count < 2)
        return true;
    if (!build_tree(&tree, bpe, word))
        return false;
    for (uint32_t position; find_lowest_rank(&tree, &position);)
        merge_at(bpe, word, &tree, position);
    return true;
}

/* Leaves the characters from `first` on, unmerged. */
static void slide_window(sb_bpe_scratch *word, size_t first) {
    size_t count = word->symbol_count;
    word->symbol_count = 0;
    for (size_t i = first; i < count; i++)
        add_symbol(word, word->symbols[i].character);
}

typedef enum { MERGED, WINDOW_TOO_NARROW, NO_MEMORY } outcome;

static outcome merge_by_windows(const sb_bpe *bpe, sb_string text, size_t window,
                                sb_bpe_scratch *word, sb_token_list *tokens) {
    if (!SB_RESERVE(word->symbols, word->symbol_capacity,
                    SB_MIN(text.length, window) + SYMBOLS_PER_CHARACTER))
        return NO_MEMORY;
    character_reader reader = {.text = text};
    word->symbol_count = 0;
    for (uint32_t overlap = 0, last = 0;;) {
        add_characters(bpe, word, &reader, window);
        if (!merge_all(bpe, word))
            return NO_MEMORY;
        if (overlap && word->symbols[0].next != overlap)
            return WINDOW_TOO_NARROW;
        bool is_last = reader.at == text.length;
        size_t settled = is_last ? word->symbol_count : window / 4 * 3;
        for (uint32_t i = overlap; i < settled; last = i, i = word->symbols[i].next)
            sb_token_list_add(tokens, word->symbols[i].token);
        if (is_last || tokens->count > word->limit)
            return MERGED;
        overlap = word->symbols[last].next - last;
        slide_window(word, last);
    }
}

static sb_token find_whole_word(const sb_bpe *bpe, sb_string word, sb_buffer *spelling) {
    if (bpe->byte_level && word.length <= SB_TOKEN_LENGTH_LIMIT) {
        sb_buffer_truncate(spelling, 0);
        for (size_t i = 0; i < word.length; i++)
            sb_utf8_append(spelling, sb_alphabet_character((uint8_t)word.bytes[i]));
        word = sb_string_of_buffer(spelling);
    }
    return sb_piece_table_find(bpe->pieces, word);
}

sb_status sb_bpe_encode_word(const sb_bpe *bpe, sb_string word, sb_bpe_scratch *scratch,
                             sb_token_list *tokens, sb_error *error) {
    if (word.length > WORD_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "a word has more than %d bytes", WORD_LIMIT);
    sb_token whole =
        bpe->ignore_merges ? find_whole_word(bpe, word, &scratch->spelling) : SB_NO_TOKEN;
    if (scratch->spelling.failed)
        return SB_FAIL_NOMEM(error);
    if (whole != SB_NO_TOKEN && !is_banned(scratch, whole)) {
        sb_token_list_add(tokens, whole);
        return SB_OK;
    }

    size_t count_before = tokens->count;
    for (size_t window = FIRST_WINDOW;; window *= 4) {
        outcome result = merge_by_windows(bpe, word, window, scratch, tokens);
        if (result != WINDOW_TOO_NARROW)
            return result == MERGED ? SB_OK : SB_FAIL_NOMEM(error);
        tokens->count = count_before;
    }
}

void sb_bpe_scratch_free(sb_bpe_scratch *scratch) {
    sb_free(scratch->symbols);
    sb_free(scratch->ranks);
    sb_buffer_free(&scratch->spelling);
    *scratch = (sb_bpe_scratch){0};
}
