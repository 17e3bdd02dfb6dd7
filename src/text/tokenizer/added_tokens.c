#include "text/tokenizer/added_tokens.h"

#include "base/alloc.h"
#include "base/util.h"
#include "text/unicode/unicode.h"

#include <stdlib.h>

enum { SPELLING_BYTES_LIMIT = 8 << 20 };

/* Matches are listed for this many bytes at a time, since each takes more memory than its text. */
enum { BLOCK_BYTES = 1 << 17 };

sb_status sb_added_tokens_add(sb_added_tokens *added, sb_string content, sb_token id,
                              unsigned flags, sb_error *error) {
    if (content.length == 0)
        return SB_OK;
    if (sb_utf8_valid_prefix(content.bytes, content.length) < content.length)
        return SB_FAIL(error, SB_ERR_FORMAT, "token %d is not UTF-8", id);
    sb_token index = sb_piece_table_find(&added->contents, content);
    if (index == SB_NO_TOKEN) {
        index = (sb_token)added->count;
        if (!SB_RESERVE(added->items, added->capacity, added->count + 1))
            return SB_FAIL_NOMEM(error);
        SB_TRY(sb_piece_table_set(&added->contents, index, content, error));
        added->count++;
    }
    added->items[index] = (sb_added_token){.id = id, .flags = flags};
    added->id_limit = SB_MAX(added->id_limit, id + 1);
    return SB_OK;
}

sb_token sb_added_tokens_find(const sb_added_tokens *added, sb_string content) {
    sb_token index = sb_piece_table_find(&added->contents, content);
    return index == SB_NO_TOKEN ? SB_NO_TOKEN : added->items[index].id;
}

static sb_status normalize_spelling(sb_string *spelling, const sb_normalizer *normalizer,
                                    sb_arena *arena, sb_error *error) {
    sb_buffer scratch[2] = {{0}};
    sb_status status = sb_normalizer_apply(normalizer, spelling, &(sb_spans){0}, scratch, error);
    spelling->bytes =
        status == SB_OK ? sb_arena_strndup(arena, spelling->bytes, spelling->length) : NULL;
    sb_buffer_free(&scratch[0]);
    sb_buffer_free(&scratch[1]);
    return status == SB_OK && !spelling->bytes ? SB_FAIL_NOMEM(error) : status;
}

static int compare_tokens(const void *first, const void *second) {
    const sb_added_token *a = first, *b = second;
    size_t shared = SB_MIN(a->spelling.length, b->spelling.length);
    int order = memcmp(a->spelling.bytes, b->spelling.bytes, shared);
    if (order == 0 && a->spelling.length != b->spelling.length)
        return a->spelling.length == shared ? -1 : 1;
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

static sb_status build_finder(sb_added_matcher *matcher, size_t total_length, sb_error *error) {
    char *reversed = sb_alloc(total_length + 1, 1);
    matcher->backwards = reversed ? sb_string_finder_create(total_length) : NULL;
    for (size_t i = 0; matcher->backwards && i < matcher->count; i++) {
        sb_string spelling = matcher->items[i].spelling;
        for (size_t j = 0; j < spelling.length; j++)
            reversed[j] = spelling.bytes[spelling.length - 1 - j];
        sb_string_finder_add(matcher->backwards, reversed, spelling.length);
        matcher->last_bytes[(uint8_t)spelling.bytes[spelling.length - 1]] = true;
    }
    sb_free(reversed);
    if (!matcher->backwards)
        return SB_FAIL_NOMEM(error);
    sb_string_finder_finish(matcher->backwards);
    return SB_OK;
}

static sb_status build_matcher(sb_added_tokens *added, bool normalized, sb_error *error) {
    sb_added_matcher *matcher = normalized ? &added->normalized : &added->raw;
    matcher->items = sb_arena_alloc(&added->arena, added->count, sizeof *matcher->items);
    if (!matcher->items)
        return SB_FAIL_NOMEM(error);
    size_t total_length = 0;
    for (size_t i = 0; i < added->count; i++) {
        const sb_added_token *token = &added->items[i];
        /* A normaliser may leave nothing to look for. */
        if ((bool)(token->flags & SB_ADDED_NORMALIZED) == normalized && token->spelling.length) {
            matcher->items[matcher->count++] = *token;
            total_length += token->spelling.length;
            matcher->longest = SB_MAX(matcher->longest, token->spelling.length);
        }
    }
    qsort(matcher->items, matcher->count, sizeof *matcher->items, compare_tokens);
    return build_finder(matcher, total_length, error);
}

sb_status sb_added_tokens_finish(sb_added_tokens *added, const sb_normalizer *normalizer,
                                 sb_error *error) {
    for (size_t i = 0, total_length = 0; i < added->count; i++) {
        sb_added_token *token = &added->items[i];
        token->spelling = sb_piece_table_get(&added->contents, (sb_token)i);
        if (token->flags & SB_ADDED_NORMALIZED)
            SB_TRY(normalize_spelling(&token->spelling, normalizer, &added->arena, error));
        total_length += token->spelling.length;
        if (total_length > SPELLING_BYTES_LIMIT)
            return SB_FAIL(error, SB_ERR_LIMIT, "the added tokens have more than %d bytes in all",
                           SPELLING_BYTES_LIMIT);
    }
    SB_TRY(build_matcher(added, false, error));
    return build_matcher(added, true, error);
}

typedef struct {
    const char *start;
    const sb_added_token *token;
} match;

typedef struct {
    match *items;
    size_t count, capacity;
} match_list;

/* The longest token at each place in `block` that has one, the last place first. The finder tells
 * what ends at a byte, so it reads the text backwards to tell what starts there. */
static bool list_matches(const sb_added_matcher *matcher, sb_string block, const char *text_end,
                         match_list *list) {
    const char *block_end = block.bytes + block.length;
    const char *at = block_end + SB_MIN(matcher->longest, (size_t)(text_end - block_end));
    list->count = 0;
    for (sb_finder_state state = {0}; at > block.bytes;) {
        char byte = *--at;
        if (!state.open_length && !matcher->last_bytes[(uint8_t)byte])
            continue;
        state = sb_string_finder_advance(matcher->backwards, state, byte);
        if (!state.match_length || at >= block_end)
            continue;
        if (!SB_RESERVE(list->items, list->capacity, list->count + 1))
            return false;
        list->items[list->count++] = (match){at, &matcher->items[state.match_index]};
    }
    return true;
}

static bool touches_word(sb_string text, const char *start, const char *stop) {
    const char *end = text.bytes + text.length;
    if (stop < end && sb_character_at(stop, end).classes & SB_CLASS_WORD)
        return true;
    return start > text.bytes &&
           sb_character_at(sb_character_before(start), end).classes & SB_CLASS_WORD;
}

static bool is_guarded(const sb_added_guard *guard, match found) {
    size_t start = (size_t)(found.start - guard->base);
    return guard->spans->count && guard->markers[found.token->id] &&
           sb_spans_touch_literal(guard->spans, start, start + found.token->spelling.length);
}

typedef struct {
    sb_string text;
    const char *taken;      /* what lies before this has been passed on */
    const char *spaces_end; /* kept, so that no run of spaces is walked twice */
    const char *free;       /* no match may start before this */
    sb_token_list *tokens;
    sb_piece_sink *take_text;
    void *context;
} splitting;

static sb_status split_at_match(splitting *job, match found) {
    const char *start = found.start, *stop = start + found.token->spelling.length;
    unsigned flags = found.token->flags;
    job->free = stop;
    if (flags & SB_ADDED_SINGLE_WORD && touches_word(job->text, start, stop))
        return SB_OK;

    /* As in `tokenizers`, the search goes on inside any spaces that are swallowed. */
    if (flags & SB_ADDED_LEFT_STRIP)
        start = SB_MAX(job->taken, sb_skip_classes_backwards(start, job->taken, SB_CLASS_SPACE));
    if (flags & SB_ADDED_RIGHT_STRIP)
        stop = job->spaces_end = sb_skip_classes(
            SB_MAX(stop, job->spaces_end), job->text.bytes + job->text.length, SB_CLASS_SPACE);
    if (job->taken < start)
        SB_TRY(job->take_text(job->context, sb_piece_between(job->taken, start)));
    if (start < stop)
        sb_token_list_add(job->tokens, found.token->id);
    job->taken = stop;
    return SB_OK;
}

sb_status sb_added_tokens_split(const sb_added_matcher *matcher, sb_string text,
                                const sb_added_guard *guard, sb_token_list *tokens,
                                sb_piece_sink *take_text, void *context) {
    const char *end = text.bytes + text.length;
    splitting job = {text, text.bytes, text.bytes, text.bytes, tokens, take_text, context};
    match_list matches = {0};
    sb_status status = SB_OK;
    for (size_t at = 0; matcher->count && at < text.length && status == SB_OK; at += BLOCK_BYTES) {
        sb_string block = {text.bytes + at, SB_MIN(text.length - at, (size_t)BLOCK_BYTES)};
        tokens->failed |= !list_matches(matcher, block, end, &matches);
        for (size_t i = matches.count; status == SB_OK && i-- > 0;)
            if (matches.items[i].start >= job.free && !is_guarded(guard, matches.items[i]))
                status = split_at_match(&job, matches.items[i]);
    }
    sb_free(matches.items);
    if (status != SB_OK || job.taken >= end)
        return status;
    return take_text(context, sb_piece_between(job.taken, end));
}

static void hash_matcher(const sb_added_matcher *matcher, sb_hasher *hasher) {
    sb_hasher_add_u64(hasher, matcher->count);
    for (size_t i = 0; i < matcher->count; i++) {
        const sb_added_token *token = &matcher->items[i];
        sb_hasher_add_field(hasher, token->spelling.bytes, token->spelling.length);
        sb_hasher_add_u32(hasher, (uint32_t)token->id);
        sb_hasher_add_u32(hasher, token->flags);
    }
}

void sb_added_tokens_hash(const sb_added_tokens *added, sb_hasher *hasher) {
    hash_matcher(&added->raw, hasher);
    hash_matcher(&added->normalized, hasher);
}

void sb_added_tokens_free(sb_added_tokens *added) {
    sb_piece_table_free(&added->contents);
    sb_free(added->items);
    sb_free(added->raw.backwards);
    sb_free(added->normalized.backwards);
    sb_arena_free(&added->arena);
    *added = (sb_added_tokens){0};
}
