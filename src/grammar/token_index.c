#include "grammar/token_index.h"

#include "base/error.h"
#include "base/utf8.h"
#include "base/util.h"

#include <stdlib.h>
#include <string.h>

enum { LOWER_CASE, LETTERS, WORDS, SPACE, PUNCTUATION };
enum { TOKEN_LENGTH_LIMIT = 1 << 16 };

static const char *const lower_case[] = {"az", NULL};
static const char *const letters[] = {"AZ", "az", NULL};
/* Without the blocks that have spaces or line ends, which "." and "\S" would tell from the rest. */
static const char *const word_characters[] = {"AZ",
                                              "az",
                                              "\xC3\xDF\x80\xBF",
                                              "\xE0\xE0\xA0\xBF\x80\xBF",
                                              "\xE1\xE1\x80\x99\x80\xBF",
                                              "\xE1\xE1\x9B\xBF\x80\xBF",
                                              "\xE3\xE3\x81\xBF\x80\xBF",
                                              "\xE4\xEC\x80\xBF\x80\xBF",
                                              "\xED\xED\x80\x9F\x80\xBF",
                                              "\xF0\xF0\x90\xBF\x80\xBF\x80\xBF",
                                              NULL};
static const char *const space[] = {"  ", NULL};
/* Without what is special in strings, and the "<" with which markers start. */
static const char *const punctuation[] = {"!!", "#/", ":;", "=@", "[[", "]`", "{~", NULL};

const sb_alphabet sb_alphabets[SB_ALPHABET_COUNT] = {
    [LOWER_CASE] = lower_case, [LETTERS] = letters,         [WORDS] = word_characters,
    [SPACE] = space,           [PUNCTUATION] = punctuation,
};

/* A token belongs to the first slice that it fits. */
static const unsigned slice_alphabets[SB_SLICE_COUNT][2] = {
    {LOWER_CASE, LOWER_CASE}, {LETTERS, LETTERS}, {WORDS, WORDS},         {SPACE, LOWER_CASE},
    {SPACE, LETTERS},         {SPACE, WORDS},     {PUNCTUATION, LETTERS},
};

typedef struct {
    sb_string word;
    uint32_t token;
    uint32_t slice; /* SB_SLICE_COUNT: none */
} entry;

sb_token_role sb_token_role_of(const sb_vocabulary *vocabulary, sb_token token) {
    if (token < 0 || (uint32_t)token >= vocabulary->count)
        return SB_ROLE_NONE;
    for (uint32_t i = 0; i < vocabulary->end_token_count; i++)
        if (vocabulary->end_tokens[i] == token)
            return SB_ROLE_END;
    if (vocabulary->flags[token] & SB_TOKEN_SPECIAL)
        return SB_ROLE_SPECIAL;
    size_t length = sb_token_bytes(vocabulary, token).length;
    return length > 0 && length <= TOKEN_LENGTH_LIMIT ? SB_ROLE_TEXT : SB_ROLE_NONE;
}

static bool is_of_kind(sb_string character, const char *ranges) {
    for (size_t i = 0; i < character.length; i++, ranges += 2) {
        uint8_t byte = (uint8_t)character.bytes[i];
        if (!*ranges || byte < (uint8_t)ranges[0] || byte > (uint8_t)ranges[1])
            return false;
    }
    return !*ranges;
}

/* A bit for each alphabet that holds the character. */
static unsigned alphabets_of(sb_string character) {
    unsigned found = 0;
    for (unsigned i = 0; i < SB_ALPHABET_COUNT; i++)
        for (sb_alphabet kind = sb_alphabets[i]; *kind && !(found >> i & 1); kind++)
            found |= (unsigned)is_of_kind(character, *kind) << i;
    return found;
}

static uint32_t choose_slice(sb_string word) {
    unsigned fits[2] = {~0u, ~0u};
    size_t length = 0;
    for (size_t offset = 0; offset < word.length; length++) {
        size_t size = sb_utf8_decode(word.bytes + offset, word.length - offset, &(int32_t){0});
        fits[length > 0] &= alphabets_of((sb_string){word.bytes + offset, size});
        offset += size;
    }
    for (uint32_t slice = 0; slice < SB_SLICE_COUNT && length <= SB_SLICE_LENGTH; slice++)
        if (fits[0] >> slice_alphabets[slice][0] & fits[1] >> slice_alphabets[slice][1] & 1)
            return slice;
    return SB_SLICE_COUNT;
}

static int compare_entries(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->slice != b->slice ? SB_ORDER(a->slice, b->slice)
                                : sb_word_compare(&a->word, &b->word);
}

/* `open` has room for the nodes on the way to the longest token. */
static void build_trie(sb_effort *effort, const sb_token_index *index, sb_trie *trie,
                       const entry *entries, size_t count, uint32_t *open) {
    size_t depth = 0;
    for (size_t i = 0; i <= count && sb_effort_ok(effort); i++) {
        sb_string word = i < count ? entries[i].word : (sb_string){"", 0};
        size_t shared = 0;
        while (shared < depth && shared + 1 < word.length &&
               word.bytes[shared] == entries[i - 1].word.bytes[shared])
            shared++;
        while (depth > shared)
            trie->items[open[--depth]].after_subtree = (uint32_t)trie->count;
        for (; depth < word.length; depth++) {
            uint32_t token =
                depth + 1 == word.length ? entries[i].token : (uint32_t)index->mask_words * 32;
            open[depth] = (uint32_t)trie->count;
            (void)SB_PUSH(effort, *trie,
                          (sb_trie_node){token, 0, (uint32_t)depth, (uint8_t)word.bytes[depth]});
        }
    }
}

static void build_masks(sb_effort *effort, size_t words, sb_slice *slice, const entry *entries,
                        size_t count) {
    slice->masks = sb_alloc_zeroed(SB_SLICE_LENGTH * words, sizeof *slice->masks);
    if (!slice->masks) {
        sb_effort_out_of_memory(effort);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        size_t length = sb_utf8_count(entries[i].word.bytes, entries[i].word.length);
        sb_mask_set(slice->masks + (length - 1) * words, entries[i].token);
    }
    for (size_t word = words; word < SB_SLICE_LENGTH * words; word++)
        slice->masks[word] |= slice->masks[word - words];
}

static bool build_slices(sb_token_index *index, const entry *entries, size_t count) {
    sb_effort effort = {.work = SIZE_MAX};
    uint32_t *open = sb_alloc(index->longest_token + 1, sizeof *open);
    size_t first = 0;
    for (uint32_t i = 0; open && i < SB_SLICE_COUNT; i++) {
        sb_slice *slice = &index->slices[i];
        size_t end = first;
        while (end < count && entries[end].slice == i)
            end++;
        slice->first = slice_alphabets[i][0];
        slice->others = slice_alphabets[i][1];
        build_trie(&effort, index, &slice->trie, entries + first, end - first, open);
        build_masks(&effort, index->mask_words, slice, entries + first, end - first);
        first = end;
    }
    if (open)
        build_trie(&effort, index, &index->rest, entries + first, count - first, open);
    bool built = open && sb_effort_ok(&effort);
    sb_free(open);
    return built;
}

static bool fill_index(sb_token_index *index, const sb_vocabulary *vocabulary) {
    index->vocabulary = vocabulary;
    index->mask_words = sb_divide_up(vocabulary->count, 32);
    entry *entries = sb_alloc(vocabulary->count, sizeof *entries);
    if (!entries)
        return false;
    size_t count = 0;
    for (uint32_t token = 0; token < vocabulary->count; token++)
        if (sb_token_role_of(vocabulary, (sb_token)token) == SB_ROLE_TEXT) {
            sb_string word = sb_token_bytes(vocabulary, (sb_token)token);
            entries[count++] = (entry){word, token, choose_slice(word)};
            index->longest_token = SB_MAX(index->longest_token, word.length);
        }
    qsort(entries, count, sizeof *entries, compare_entries);
    bool built = build_slices(index, entries, count);
    sb_free(entries);
    return built;
}

sb_status sb_token_index_create(const sb_vocabulary *vocabulary, sb_token_index **out,
                                sb_error *error) {
    *out = SB_NEW(sb_token_index);
    if (*out && fill_index(*out, vocabulary))
        return SB_OK;
    sb_token_index_free(*out);
    *out = NULL;
    return SB_FAIL_NOMEM(error);
}

void sb_token_index_free(sb_token_index *index) {
    if (!index)
        return;
    for (size_t i = 0; i < SB_SLICE_COUNT; i++) {
        sb_free(index->slices[i].trie.items);
        sb_free(index->slices[i].masks);
    }
    sb_free(index->rest.items);
    sb_free(index);
}
