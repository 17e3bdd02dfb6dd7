#include "text/tokenizer/tokenizer.h"

#include "base/alloc.h"
#include "base/fpenv.h"
#include "base/util.h"

typedef struct {
    const sb_tokenizer *tokenizer;
    const char *input;
    const char *normalized_input; /* where `input` lies once normalised, while it does */
    sb_buffer lowered[2], normalized[2];
    const sb_encoding_rules *rules;
    sb_spans moved;     /* the literal spans of one piece, as they lie once it is normalised */
    const bool *banned; /* by id, what the model must not make; may be NULL */
    sb_bpe_scratch scratch;
    sb_unigram_scratch paths;
    sb_token_list *tokens;
    sb_error *error;
} encoding;

void sb_tokenizer_start(sb_tokenizer *tokenizer) {
    *tokenizer = (sb_tokenizer){.bpe.pieces = &tokenizer->pieces};
    sb_frames_set(&tokenizer->frames, SB_BERT_FRAMES(SB_NO_TOKEN, SB_NO_TOKEN));
}

sb_token sb_tokenizer_find(const sb_tokenizer *tokenizer, sb_string content) {
    sb_token id = sb_added_tokens_find(&tokenizer->added, content);
    return id != SB_NO_TOKEN ? id : sb_piece_table_find(&tokenizer->pieces, content);
}

static sb_status check_ids(const sb_frame *frame, uint32_t count, sb_error *error) {
    for (size_t i = 0; i < frame->tokens.count; i++) {
        sb_token id = frame->tokens.items[i];
        if (id != SB_FIRST_TEXT && id != SB_SECOND_TEXT && (uint32_t)id >= count)
            return SB_FAIL(error, SB_ERR_FORMAT,
                           "the token %d, which goes around a text, is not in the vocabulary", id);
    }
    return SB_OK;
}

static sb_status finish_frames(sb_tokenizer *tokenizer, sb_error *error) {
    sb_frames *frames = &tokenizer->frames;
    SB_TRY(check_ids(&frames->single, tokenizer->decoder.count, error));
    /* Most models never see a pair, so a fault there fails only pairs. */
    if (check_ids(&frames->pair, tokenizer->decoder.count, NULL) != SB_OK)
        sb_frame_clear(&frames->pair);
    sb_token_list *side = &tokenizer->before;
    for (size_t i = 0; i < frames->single.tokens.count; i++) {
        if (frames->single.tokens.items[i] == SB_FIRST_TEXT)
            side = &tokenizer->after;
        else
            sb_token_list_add(side, frames->single.tokens.items[i]);
    }
    bool failed = sb_frames_failed(frames) || tokenizer->before.failed || tokenizer->after.failed;
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

static sb_status finish_model(sb_tokenizer *tokenizer, sb_error *error) {
    if (tokenizer->model == SB_PIECES_BPE)
        return sb_bpe_finish(&tokenizer->bpe, error);
    if (tokenizer->bpe.byte_level)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "ByteLevel is supported only with BPE");
    return tokenizer->model == SB_PIECES_WORDPIECE
               ? sb_wordpiece_finish(&tokenizer->wordpiece, &tokenizer->pieces, error)
               : sb_unigram_finish(&tokenizer->unigram, &tokenizer->pieces, error);
}

sb_status sb_tokenizer_finish(sb_tokenizer *tokenizer, sb_error *error) {
    if (tokenizer->pieces.count == 0)
        return SB_FAIL(error, SB_ERR_FORMAT, "the vocabulary is empty");
    SB_TRY(sb_added_tokens_finish(&tokenizer->added, &tokenizer->normalizer, error));
    SB_TRY(finish_model(tokenizer, error));
    SB_TRY(sb_decoder_finish(&tokenizer->decoder, &tokenizer->pieces, &tokenizer->added, error));
    return finish_frames(tokenizer, error);
}

static sb_status check_limit(const encoding *job) {
    if (job->tokens->count > job->rules->limit)
        return SB_FAIL(job->error, SB_ERR_LIMIT, "the text has more than %zu tokens",
                       job->rules->limit);
    return SB_OK;
}

static sb_status encode_word(void *context, sb_string word) {
    encoding *job = context;
    const sb_tokenizer *tokenizer = job->tokenizer;
    switch (tokenizer->model) {
    case SB_PIECES_BPE:
        SB_TRY(sb_bpe_encode_word(&tokenizer->bpe, word, &job->scratch, job->tokens, job->error));
        break;
    case SB_PIECES_WORDPIECE:
        sb_wordpiece_encode_word(&tokenizer->wordpiece, word, job->banned, job->tokens);
        break;
    case SB_PIECES_UNIGRAM:
        sb_unigram_encode_word(&tokenizer->unigram, word, job->banned, &job->paths, job->tokens);
        break;
    }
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
    static const sb_normalizer lower_case = {.steps = {{.kind = SB_NORMALIZE_LOWER_CASE}},
                                             .count = 1};
    if (job->rules->lowercase)
        SB_TRY(sb_normalizer_apply(&lower_case, &text, &job->moved, job->lowered, job->error));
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
        job.banned = job.scratch.banned = tokenizer->markers;
    sb_added_guard guard = {tokenizer->markers, spans, rules->base};
    sb_fpenv saved = sb_fpenv_enter();
    sb_status status =
        sb_added_tokens_split(&tokenizer->added.raw, text, &guard, tokens, encode_raw, &job);
    sb_fpenv_leave(saved);
    sb_buffer_free(&job.lowered[0]);
    sb_free(job.paths.paths);
    sb_buffer_free(&job.normalized[0]);
    sb_buffer_free(&job.normalized[1]);
    sb_free(job.moved.items);
    sb_bpe_scratch_free(&job.scratch);
    SB_TRY(status);
    return tokens->failed ? SB_FAIL_NOMEM(error) : check_limit(&job);
}

static void hash_model(const sb_tokenizer *tokenizer, sb_hasher *hasher) {
    if (tokenizer->model == SB_PIECES_BPE) {
        sb_bpe_hash(&tokenizer->bpe, hasher);
        return;
    }
    /* BPE's fields start with 0 or 1. */
    sb_hasher_add_u32(hasher, tokenizer->model + 1);
    sb_piece_table_hash(&tokenizer->pieces, hasher);
    if (tokenizer->model == SB_PIECES_WORDPIECE)
        sb_wordpiece_hash(&tokenizer->wordpiece, hasher);
    else
        sb_unigram_hash(&tokenizer->unigram, hasher);
}

void sb_tokenizer_hash(const sb_tokenizer *tokenizer, sb_hasher *hasher) {
    sb_added_tokens_hash(&tokenizer->added, hasher);
    sb_normalizer_hash(&tokenizer->normalizer, hasher);
    sb_pretokenizer_hash(&tokenizer->pretokenizer, hasher);
    hash_model(tokenizer, hasher);
    sb_token_list_hash(&tokenizer->before, hasher);
    sb_token_list_hash(&tokenizer->after, hasher);
    sb_decoder_hash(&tokenizer->decoder, hasher);
}

void sb_tokenizer_free(sb_tokenizer *tokenizer) {
    sb_added_tokens_free(&tokenizer->added);
    sb_normalizer_free(&tokenizer->normalizer);
    sb_piece_table_free(&tokenizer->pieces);
    sb_bpe_free(&tokenizer->bpe);
    sb_trie_free(&tokenizer->wordpiece.trie);
    sb_unigram_free(&tokenizer->unigram);
    sb_frames_free(&tokenizer->frames);
    sb_free(tokenizer->before.items);
    sb_free(tokenizer->after.items);
    sb_decoder_free(&tokenizer->decoder);
    sb_free(tokenizer->markers);
    *tokenizer = (sb_tokenizer){0};
}
