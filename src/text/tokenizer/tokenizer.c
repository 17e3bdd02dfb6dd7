#include "text/tokenizer/tokenizer.h"

#include "base/alloc.h"
#include "base/util.h"

typedef struct {
    const sb_tokenizer *tokenizer;
    const char *input;
    const char *normalized_input; /* where `input` lies once normalised, while it does */
    sb_buffer normalized[2];
    const sb_encoding_rules *rules;
    sb_spans moved; /* the literal spans of one piece, as they lie once it is normalised */
    sb_bpe_scratch scratch;
    sb_token_list *tokens;
    sb_error *error;
} encoding;

sb_token sb_tokenizer_find(const sb_tokenizer *tokenizer, sb_string content) {
    sb_token id = sb_added_tokens_find(&tokenizer->added, content);
    return id != SB_NO_TOKEN ? id : sb_piece_table_find(&tokenizer->bpe.pieces, content);
}

static sb_status check_ids(const sb_token_list *list, uint32_t count, sb_error *error) {
    for (size_t i = 0; i < list->count; i++)
        if ((uint32_t)list->items[i] >= count)
            return SB_FAIL(error, SB_ERR_FORMAT,
                           "the token %d, which goes around a text, is not in the vocabulary",
                           list->items[i]);
    return list->failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

sb_status sb_tokenizer_finish(sb_tokenizer *tokenizer, sb_error *error) {
    if (tokenizer->bpe.pieces.count == 0)
        return SB_FAIL(error, SB_ERR_FORMAT, "the vocabulary is empty");
    if (tokenizer->bpe.byte_level && tokenizer->bpe.byte_fallback)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "byte_fallback with ByteLevel is not supported");
    SB_TRY(sb_added_tokens_finish(&tokenizer->added, &tokenizer->normalizer, error));
    SB_TRY(sb_bpe_finish(&tokenizer->bpe, error));
    SB_TRY(sb_decoder_finish(&tokenizer->decoder, &tokenizer->bpe, &tokenizer->added, error));
    SB_TRY(check_ids(&tokenizer->before, tokenizer->decoder.count, error));
    return check_ids(&tokenizer->after, tokenizer->decoder.count, error);
}

static sb_status check_limit(const encoding *job) {
    if (job->tokens->count > job->rules->limit)
        return SB_FAIL(job->error, SB_ERR_LIMIT, "the text has more than %zu tokens",
                       job->rules->limit);
    return SB_OK;
}

static sb_status encode_word(void *context, sb_string word) {
    encoding *job = context;
    SB_TRY(sb_bpe_encode_word(&job->tokenizer->bpe, word, &job->scratch, job->tokens, job->error));
    return check_limit(job);
}

static sb_status encode_normalized(void *context, sb_string text) {
    encoding *job = context;
    return sb_pretokenizer_split(&job->tokenizer->pretokenizer, text,
                                 text.bytes == job->normalized_input, encode_word, job, job->error);
}

/* Lists the literal spans in `text` by their offsets from its start. */
static sb_status gather_spans(encoding *job, sb_string text) {
    const sb_spans *all = &job->rules->spans;
    sb_spans *moved = &job->moved;
    size_t start = (size_t)(text.bytes - job->rules->base), end = start + text.length;
    moved->count = 0;
    for (size_t i = sb_spans_search(all, start); i < all->count && all->items[i].start < end; i++) {
        sb_span span = all->items[i];
        if (!span.literal)
            continue;
        if (!SB_RESERVE(moved->items, moved->capacity, moved->count + 1))
            return SB_FAIL_NOMEM(job->error);
        span.start = SB_MAX(span.start, start) - start;
        span.end = SB_MIN(span.end, end) - start;
        moved->items[moved->count++] = span;
    }
    return SB_OK;
}

static sb_status encode_raw(void *context, sb_string text) {
    encoding *job = context;
    const sb_tokenizer *tokenizer = job->tokenizer;
    bool is_first = text.bytes == job->input;
    if (tokenizer->has_normalized_markers)
        SB_TRY(gather_spans(job, text));
    SB_TRY(sb_normalizer_apply(&tokenizer->normalizer, &text, &job->moved, job->normalized,
                               job->error));
    job->normalized_input = is_first ? text.bytes : NULL;
    sb_added_guard guard = {tokenizer->markers, &job->moved, text.bytes};
    return sb_added_tokens_split(&tokenizer->added.normalized, text, &guard, job->tokens,
                                 encode_normalized, job);
}

sb_status sb_tokenizer_encode(const sb_tokenizer *tokenizer, sb_string text,
                              const sb_encoding_rules *rules, sb_token_list *tokens,
                              sb_error *error) {
    encoding job = {.tokenizer = tokenizer,
                    .input = text.bytes,
                    .rules = rules,
                    .tokens = tokens,
                    .error = error};
    const sb_spans *spans = &rules->spans;
    job.scratch.limit = rules->limit;
    /* Some vocabularies have merges that spell a control token. */
    if (sb_spans_touch_literal(spans, 0, UINTPTR_MAX))
        job.scratch.banned = tokenizer->markers;
    sb_added_guard guard = {tokenizer->markers, spans, rules->base};
    sb_status status =
        sb_added_tokens_split(&tokenizer->added.raw, text, &guard, tokens, encode_raw, &job);
    sb_buffer_free(&job.normalized[0]);
    sb_buffer_free(&job.normalized[1]);
    sb_free(job.moved.items);
    sb_bpe_scratch_free(&job.scratch);
    SB_TRY(status);
    return tokens->failed ? SB_FAIL_NOMEM(error) : check_limit(&job);
}

void sb_tokenizer_hash(const sb_tokenizer *tokenizer, sb_hasher *hasher) {
    sb_added_tokens_hash(&tokenizer->added, hasher);
    sb_normalizer_hash(&tokenizer->normalizer, hasher);
    sb_pretokenizer_hash(&tokenizer->pretokenizer, hasher);
    sb_bpe_hash(&tokenizer->bpe, hasher);
    sb_token_list_hash(&tokenizer->before, hasher);
    sb_token_list_hash(&tokenizer->after, hasher);
    sb_decoder_hash(&tokenizer->decoder, hasher);
}

void sb_tokenizer_free(sb_tokenizer *tokenizer) {
    sb_added_tokens_free(&tokenizer->added);
    sb_bpe_free(&tokenizer->bpe);
    sb_free(tokenizer->before.items);
    sb_free(tokenizer->after.items);
    sb_decoder_free(&tokenizer->decoder);
    sb_free(tokenizer->markers);
    *tokenizer = (sb_tokenizer){0};
}
